"""`rank_segments` on planted faults, on invalid input, and against a naive twin."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logsumexp
from scipy.stats import betabinom

from streamminer.alerts import segment_scores
from streamminer.alerts.localisation import rank_segments
from streamminer.alerts.segment_scores import TrialCounts, score_segments
from streamminer.errors import InputError, OptionError
from tests.benchmarks.localisation import measure_accuracy, rank_incidents
from tests.streams import get_shared_path

FIELDS = {
    "browser": ["chrome", "safari", "firefox", "edge"],
    "country": ["us", "de", "fr", "jp", "br"],
    "version": [1, 2, 3],
}
LEAVES = pl.DataFrame(list(product(*FIELDS.values())), schema=list(FIELDS), orient="row")
CAUSES = [{}, {"browser": "safari"}, {"version": 3}, {"browser": "edge", "country": "de"}]


def match_leaves(segment):
    matches = [(LEAVES[field] == value).to_numpy() for field, value in segment.items()]
    return np.all([np.ones(LEAVES.height, bool), *matches], axis=0)


def draw_counts(rng, mean_trials, rates):
    trials = rng.poisson(mean_trials, LEAVES.height)
    return LEAVES.with_columns(trials=trials, failures=rng.binomial(trials, rates))


def draw_incident(seed=0):
    rng = np.random.default_rng(seed)
    rates = np.where(match_leaves({"browser": "safari"}), 0.5, 0.1)
    return draw_counts(rng, 500, 0.1), draw_counts(rng, 50, rates)


@pytest.mark.parametrize("cause", CAUSES, ids=str)
@pytest.mark.parametrize(
    ("mean_trials", "normal_rate", "faulty_rate"),
    [(8, 0.15, 1.0), (60, 0.15, 0.55), (200, 0.9, 1.0), (5_000, 0.002, 0.01), (1e6, 0.1, 0.11)],
)
def test_planted_cause_ranks_first(cause, mean_trials, normal_rate, faulty_rate):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        traffic = mean_trials * rng.lognormal(0, 0.5, LEAVES.height)
        baseline = draw_counts(rng, 10 * traffic, normal_rate)
        current = draw_counts(rng, traffic, np.where(match_leaves(cause), faulty_rate, normal_rate))
        assert rank_segments(baseline, current)[0] == cause


@pytest.mark.parametrize("cause", CAUSES, ids=str)
def test_planted_cause_ranks_first_despite_overdispersion(cause):
    rng = np.random.default_rng(1)
    traffic, rates = rng.lognormal(8, 1.5, LEAVES.height), rng.lognormal(-4, 0.5, LEAVES.height)
    current_rates = rates * rng.lognormal(0, 0.2, LEAVES.height) * (1 + 4 * match_leaves(cause))
    frames = draw_counts(rng, 5 * traffic, rates), draw_counts(rng, traffic, current_rates)
    assert rank_segments(*frames)[0] == cause


@pytest.mark.parametrize("cause", [{"version": 3}, {"browser": "edge", "version": 3}, *CAUSES[:2]])
def test_new_value_is_compared_with_other_values(cause):
    rng = np.random.default_rng(2)
    rates = np.where(match_leaves({"country": "jp"}), 0.6, 0.1)
    baseline = draw_counts(rng, 1_000, rates).filter(pl.col("version") != 3)
    current = draw_counts(rng, 100, rates + (1 - rates) * 0.7 * match_leaves(cause))
    assert rank_segments(baseline, current)[0] == cause


def test_traffic_shift_and_improvement_are_not_causes():
    rng = np.random.default_rng(3)
    in_japan, in_germany = match_leaves({"country": "jp"}), match_leaves({"country": "de"})
    rates = np.where(in_japan, 0.6, 0.2)
    current_rates = rates * np.where(in_germany, 0.5, 1) + 0.3 * match_leaves({"browser": "edge"})
    frames = draw_counts(rng, 1_000, rates), draw_counts(rng, 100 + 900 * in_japan, current_rates)
    assert rank_segments(*frames)[0] == {"browser": "edge"}


def test_ranking_ignores_row_order_and_row_splits():
    baseline, current = draw_incident()
    halves = current.with_columns(pl.col("trials", "failures") / 2)
    shuffled = baseline.sample(fraction=1, shuffle=True, seed=1).select(baseline.columns[::-1])
    expected = rank_segments(baseline, current, top=30)
    assert rank_segments(shuffled, pl.concat([halves, halves.reverse()]), top=30) == expected
    assert len(expected) == 30


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().groupby(list(FIELDS)).sum(),
        lambda frame: frame.to_pandas().astype({"browser": "category"}),
        lambda frame: frame.cast({"browser": pl.Enum(FIELDS["browser"]), "version": pl.UInt8}),
    ],
)
def test_frame_types_give_equal_rankings(convert):
    baseline, current = draw_incident()
    assert rank_segments(convert(baseline), current) == rank_segments(baseline, current)


@pytest.mark.parametrize("values", [["a", None], [1, None], [False, True], [None, "a"]])
def test_segment_keeps_value_type(values):
    baseline = pl.DataFrame({"field": values, "trials": 500, "failures": 50})
    current = baseline.with_columns(failures=pl.Series([50, 300]))
    assert rank_segments(baseline, current, top=1) == [{"field": values[1]}]


def test_degenerate_frames():
    baseline, current = draw_incident()
    assert rank_segments(baseline, current.clear()) == []
    assert rank_segments(baseline.clear(), current.clear()) == []
    assert rank_segments(pd.DataFrame(columns=current.columns), current)[0] == {"browser": "safari"}
    assert rank_segments(baseline.drop(*FIELDS), current.drop(*FIELDS)) == [{}]
    assert rank_segments(baseline, current, max_fields=0) == [{}]
    total_failure = current.with_columns(failures="trials")
    assert rank_segments(baseline.with_columns(failures=0), total_failure)[0] == {}


def test_redundant_field_ranks_after_simpler_segment():
    baseline, current = (frame.with_columns(site=pl.lit("shop")) for frame in draw_incident())
    expected = [{"browser": "safari"}, {"browser": "safari", "site": "shop"}]
    assert rank_segments(baseline, current, top=2) == expected


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame.to_dicts(), "current must be a Polars or pandas frame, got list"),
        (lambda frame: frame.rename({"trials": "trial"}), "column 'trials'.*mean 'trial'"),
        (lambda frame: frame.drop("country"), "must have the same columns"),
        (lambda frame: frame.cast({"trials": pl.String}), "must be numeric, got String"),
        (lambda frame: frame.cast({"version": pl.String}), "same type.*Int64 and String"),
        (lambda frame: frame.with_columns(version=[1]), "must hold scalar values"),
        (lambda frame: frame.with_columns(failures=-1), "got failures=-1.0 and .* in row 0"),
        (lambda frame: frame.with_columns(failures=999), "got failures=999.0"),
        (lambda frame: frame.with_columns(trials=math.nan), "trials=nan"),
        (lambda frame: frame.with_columns(trials=pl.lit(None, pl.Int64)), "trials=None"),
        (lambda frame: frame.to_pandas().assign(version=[1, "a"] * 30), "one type each"),
    ],
)
def test_invalid_frame_is_rejected(corrupt, message):
    baseline, current = draw_incident()
    with pytest.raises(InputError, match=message):
        rank_segments(baseline, corrupt(current))


@pytest.mark.parametrize("option", [{"top": 0}, {"top": 1.5}, {"top": True}, {"max_fields": -1}])
def test_invalid_option_is_rejected(option):
    with pytest.raises(OptionError, match=f"{next(iter(option))} must be an integer"):
        rank_segments(*draw_incident(), **option)


def test_too_many_field_combinations_are_rejected():
    frame = pl.DataFrame(np.eye(200, dtype=int)).with_columns(trials=1, failures=0)
    with pytest.raises(InputError, match="lower max_fields=3"):
        rank_segments(frame, frame)


def score_naively(leaves, is_member):
    """Return one segment's log Bayes factor from SciPy's distribution."""

    def marginalise(mask, effects, deviations):
        sums = []
        for (odds, variances), deviation in product(effects, deviations):
            alphas = (1 + odds) / np.maximum(variances + deviation**2, 1e-6)
            terms = betabinom.logpmf(leaves.failures, leaves.trials, alphas, alphas / odds)
            sums.append(terms[mask].sum())
        return logsumexp(sums) - math.log(len(sums))

    unchanged = [(leaves.rates / (1 - leaves.rates), leaves.variances)]
    effects = list(segment_scores._generate_effects(leaves))
    return (
        marginalise(is_member, effects, segment_scores._AFFECTED_DEVIATIONS)
        + marginalise(~is_member, unchanged, segment_scores._UNAFFECTED_DEVIATIONS)
        - marginalise(slice(None), unchanged, segment_scores._UNAFFECTED_DEVIATIONS)
    )


def test_scores_equal_naive_twin():
    rng = np.random.default_rng(4)
    ranks = rng.integers(2, size=(12, 3))
    baseline, current = (
        TrialCounts(trials, rng.binomial(trials, 0.3)) for trials in rng.integers(50, size=(2, 12))
    )
    first_rows, leaves = segment_scores._build_leaves(ranks, baseline, current)
    codes = 1_000 * ranks - 7
    expected = {}
    for fields in (subset for size in range(3) for subset in combinations(range(3), size)):
        keys = [tuple(row) for row in codes[first_rows][:, fields].tolist()]
        for key in set(keys):
            log_factor = score_naively(leaves, np.array([leaf_key == key for leaf_key in keys]))
            expected[fields, key] = log_factor - math.log(7 * len(set(keys)))
    ranking = score_segments(codes, baseline, current, top=100, max_fields=2)
    scores = {(segment.fields, segment.codes): segment.score for segment in ranking}
    assert scores == pytest.approx(expected, abs=1e-5)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


def test_public_incidents_meet_accuracy_target():
    f1, top_five_rate = measure_accuracy(
        rank_incidents(get_shared_path("incidents/labels.jsonl").parent)
    )
    assert f1 >= 0.65
    assert top_five_rate >= 0.97
