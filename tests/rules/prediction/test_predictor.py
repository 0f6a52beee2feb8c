"""`NextItemPredictor` against a naive twin, across restarts and threads, and on planted patterns."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamminer.core.arrays import StringArray
from streamminer.errors import OptionError
from streamminer.rules.prediction import context_counts, features
from streamminer.rules.prediction import predictor as predictor_module
from streamminer.rules.prediction.mixture_weights import select_training_block
from streamminer.rules.prediction.occurrence_index import hash_names
from streamminer.rules.prediction.predictor import NextItemPredictor
from tests.benchmarks.prediction import build_predictor, to_baskets
from tests.rules.prediction import naive

both_modes = pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "unordered"])


def draw_transactions(rng, count, item_count=30):
    """Return skewed transactions with repeats and empty rows, over a catalogue that drifts."""
    return [
        [
            f"/é/{int(item_count * rng.random() ** 3) + index // 100 * 5}"
            for _ in range(rng.choice([0, 1, 2, 3, 5, 8, 25]))
        ]
        for index in range(count)
    ]


def get_items(predictor, query, k=5, **options):
    return [each.item for each in predictor.recommend(query, k, **options)]


def slide_window(predictor, transactions, window_size, batch_size):
    """Yield the window after each batch."""
    for start in range(0, len(transactions), batch_size):
        stop = min(start + batch_size, len(transactions))
        predictor.append(to_baskets(transactions[: stop + 1]).slice(start, stop))
        predictor.evict_oldest(max(stop - window_size, 0) - max(start - window_size, 0))
        yield transactions[max(stop - window_size, 0) : stop]


@both_modes
@pytest.mark.parametrize(("item_count", "window_size"), [(4, 150), (30, 20), (900, 200)])
def test_scores_equal_naive_twin(ordered, item_count, window_size, monkeypatch):
    monkeypatch.setattr(
        predictor_module, "_MIN_SWEEP_SIZE", -(10**6)
    )  # Recycle ids at every append.
    rng, predictor = random.Random(item_count), NextItemPredictor(ordered=ordered)
    transactions = draw_transactions(rng, 600, item_count)
    names = sorted({item for row in transactions for item in row})
    name_hashes = dict(
        zip(names, hash_names(*StringArray.from_strings(names)).tolist(), strict=True)
    )
    for window in slide_window(predictor, transactions, window_size, 67):
        for query in [[], [names[0], "unknown"], rng.choice(transactions), *rng.sample(window, 3)]:
            exclude_seen = rng.random() < 0.3
            ranking = predictor.recommend(query, 10**9, exclude_seen=exclude_seen)
            weights = predictor._weights
            expected = naive.score_items(window, query, weights, name_hashes, ordered, exclude_seen)
            assert dict(ranking) == pytest.approx(expected, rel=1e-4)
            assert ranking == sorted(ranking, key=lambda each: -each.score)
            assert predictor.recommend(query, 3, exclude_seen=exclude_seen) == ranking[:3]


@both_modes
@pytest.mark.parametrize("batch_size", [7, 450])
def test_results_depend_only_on_window(ordered, batch_size):
    rng, predictor = random.Random(1), NextItemPredictor(ordered=ordered)
    transactions = draw_transactions(rng, 1_200, 400)
    queries = transactions[-40:]
    for window in slide_window(predictor, transactions, 500, batch_size):
        predictor.recommend(window[-1])
    rebuilt = build_predictor(window if ordered else [sorted(set(row)) for row in window], ordered)
    for query in queries:
        expected = predictor.recommend(query, 20)
        assert rebuilt.recommend(query if ordered else 2 * query[::-1], 20) == expected


@pytest.mark.parametrize("revisit_probability", [0.0, 0.8])
def test_revisit_probability_is_learned(revisit_probability):
    rng, visits = random.Random(2), []
    for _ in range(8_000):
        first, second, third = map(str, rng.sample(range(40), 3))
        visits.append([first, second, first if rng.random() < revisit_probability else third])
    predictor = build_predictor(visits, ordered=True)
    score = dict(predictor.recommend(["7", "9"], 40))["7"]
    assert score == pytest.approx(revisit_probability, abs=0.2 if revisit_probability else 0.005)
    assert "7" not in get_items(predictor, ["7", "9"], 40, exclude_seen=True)


def test_previous_click_disambiguates_next_click():
    visits = [["a", "hub", "x"], ["b", "hub", "y"], ["b", "hub", "y"], ["a", "side", "y"]]
    predictor = build_predictor(visits * 100, ordered=True)
    assert get_items(predictor, ["a", "hub"], 1) == ["x"]
    assert get_items(predictor, ["b", "hub"], 1) == ["y"]


def test_basket_pair_predicts_third_item():
    baskets = [["a", "b", "x"]] + 2 * [["a", "y"], ["b", "y"]]
    predictor = build_predictor(baskets * 100, ordered=False)
    assert get_items(predictor, ["a", "b"]) == ["x", "y"]
    assert get_items(predictor, ["a"], 1) == ["y"]


@both_modes
def test_unknown_query_falls_back_to_popular_items(ordered):
    predictor = build_predictor([[str(n)] for n in range(300) for _ in range(n + 1)], ordered)
    expected = [str(n) for n in range(299, 99, -1)]
    assert get_items(predictor, [], 2) == expected[:2]
    assert get_items(predictor, ["unknown"], 200) == expected


@both_modes
def test_empty_window_gives_no_items(ordered):
    predictor = NextItemPredictor(ordered=ordered)
    assert predictor.recommend(["a"]) == []
    predictor.append(to_baskets([["a", "b"]] + 200 * [[]]))
    assert predictor.recommend(["a"], 0) == []
    assert predictor.recommend(["a", "b"], exclude_seen=True) == []
    predictor.evict_oldest(1)
    assert predictor.recommend(["a"]) == []
    with pytest.raises(ValueError, match="count must be from 0 to 200, got 201"):
        predictor.evict_oldest(201)


@pytest.mark.parametrize("k", [-1, 1.5, True, "3", None])
def test_invalid_k_is_rejected(k):
    with pytest.raises(OptionError, match="k must be an integer of at least 0"):
        NextItemPredictor(ordered=True).recommend([], k)


@both_modes
def test_distribution_counts_only_latest_occurrences(ordered):
    limit = context_counts.MAX_OCCURRENCES
    predictor = build_predictor(3 * limit * [["a", "old"]] + limit * [["a", "new"]], ordered)
    predictor._weights[: features.STATE_COUNT] = 1e-9  # Disregard popularity.
    assert get_items(predictor, ["a"], 1) == ["new"]


@both_modes
def test_long_transactions_are_predicted(ordered):
    items = [str(n) for n in range(10_000)]
    predictor = build_predictor(70 * [items], ordered)
    assert get_items(predictor, items[:-1], exclude_seen=True) == ["9999"]


@both_modes
def test_memory_is_bounded_with_ever_new_items(ordered):
    predictor = NextItemPredictor(ordered=ordered)
    for batch in range(60):
        predictor.append(to_baskets([[f"{batch}/{n}", f"{batch}/{n + 1}"] for n in range(1_000)]))
        predictor.evict_oldest(1_000 if batch else 0)
    assert len(predictor._names) <= 16_384
    assert len(predictor._index.occurrences.items) < 10_000
    assert get_items(predictor, ["59/0"], 1) == ["59/1"]


def test_training_block_moves_rarely():
    fingerprints = np.random.default_rng(3).integers(2**63, size=22_000)
    stops = {
        start + select_training_block(fingerprints[start : start + 2_000]).stop
        for start in range(20_000)
    }
    assert 20 <= len(stops) <= 60  # The window is replaced 10 times.


def test_fit_blocks_neither_slides_nor_requests(monkeypatch):
    predictor, fit_weights = NextItemPredictor(ordered=True), predictor_module.fit_weights
    started, released = threading.Event(), threading.Event()

    def fit_after_release(*arguments, **options):
        started.set()
        assert released.wait(timeout=120)
        return fit_weights(*arguments, **options)

    monkeypatch.setattr(predictor_module, "fit_weights", fit_after_release)
    window = 100 * [["a", "b"]] + 300 * [["a", "c"]]
    predictor.append(to_baskets(window[:100]))
    with ThreadPoolExecutor(1) as executor:
        fit = executor.submit(predictor.update_weights)
        assert started.wait(timeout=120)
        predictor.append(to_baskets(window[100:]))
        assert get_items(predictor, ["a"], 1, refit=False) == ["c"]
        released.set()
        fit.result()
    assert predictor.recommend(["a"]) == build_predictor(window, True).recommend(["a"])


@both_modes
def test_concurrent_requests_see_consistent_windows(ordered):
    predictor, finished = NextItemPredictor(ordered=ordered), threading.Event()
    transactions = draw_transactions(random.Random(4), 2_000, 600)
    queries = transactions[-20:]

    def send_requests():
        while not finished.is_set():
            for query in queries:
                ranking = predictor.recommend(query, 10_000)
                assert not ranking or sum(dict(ranking).values()) == pytest.approx(1)

    with ThreadPoolExecutor(2) as executor:
        requests = [executor.submit(send_requests) for _ in range(2)]
        try:
            *_, window = slide_window(predictor, transactions, 300, 50)
        finally:
            finished.set()
    for request in requests:
        request.result()
    rebuilt = build_predictor(window, ordered)
    assert [*map(predictor.recommend, queries)] == [*map(rebuilt.recommend, queries)]
