"""Learning each row's rate, overdispersion, volume and hourly history, one block at a time."""

import math

import numpy as np

from streamminer.alerts.steps.kernels.layout import (
    ALL_VISITORS,
    ANY_PAGE_ROW,
    BLOCK,
    DAY,
    DELAY_BINS,
    FREE,
    HISTORY_HOURS,
    HOUR,
    MAX_WINDOW,
    NONE,
    ONWARD,
    PAGE,
    RING_LENGTH,
    STEP,
    Records,
    State,
)
from streamminer.alerts.steps.kernels.linking import borrowing_subroutine, subroutine
from streamminer.alerts.steps.kernels.seasons import (
    MIN_HOUR_BLOCKS,
    UNKNOWN,
    compute_shortfall_score,
    estimate_usual_level,
)
from streamminer.core.arrays import FloatArray, inline_kernel, to_int64

LEARNING_LAG = 10
"""A block is learned so many buckets after its end, when most of its visitors have clicked."""
MAX_RATE = 0.98
_MIN_TRIALS, _MIN_SUCCESSES = 15.0, 5.0
_MIN_WATCHED_SUCCESSES = 100.0
_FAST_DECAY, _SLOW_DECAY = 1 - BLOCK / (5 * HOUR), 1 - BLOCK / DAY
_PEAK_DECAY = 0.5 ** (BLOCK / (12 * HOUR))
_PRIOR_DISPERSION, _PRIOR_BLOCKS = 1.5, 3.0


@inline_kernel
def get_dispersion(row: Records) -> float:
    """Return the variance of the row's counts as a multiple of the binomial variance."""
    residual_sum = row["residual_sum"] + _PRIOR_BLOCKS * _PRIOR_DISPERSION
    return float(max(1.0, residual_sum / (row["residual_count"] + _PRIOR_BLOCKS)))


@inline_kernel
def set_reference(row: Records) -> None:
    """Make the row's current baseline the one that its tests compare with."""
    row["reference_rate"], row["reference_trials"] = row["rate"], row["baseline_trials"]
    row["reference_dispersion"] = get_dispersion(row)


@inline_kernel
def compute_maturity(completed: float, total: float, age: int) -> float:
    """Return the fraction of a cohort's completions that have come after `age` buckets."""
    return (completed + 3 * min(age + 1, DELAY_BINS) / DELAY_BINS) / (total + 3)


@subroutine
def _sum_block(state: State, start: int) -> FloatArray:
    counts, sums = state.counts, np.zeros(len(state.rows))
    for bucket in range(start, start + BLOCK):
        slot = bucket & (RING_LENGTH - 1)
        for row in range(len(sums)):
            sums[row] += counts[slot, row]
    return sums


@subroutine
def _compute_block_maturities(state: State) -> FloatArray:
    """Return the maturity of the block being learned, by subject, and age the delay histograms."""
    delays, age, maturities = state.delays, LEARNING_LAG + BLOCK // 2, np.ones(len(state.rows))
    for index, row in enumerate(state.rows):
        if row["kind"] > PAGE and row["segment"] == ALL_VISITORS:
            completed = total = 0.0
            for delay in range(DELAY_BINS):
                total += delays[index, delay]
                completed = total if delay <= age else completed
            maturities[index] = compute_maturity(completed, total, age)
            for delay in range(DELAY_BINS if total > 2000 else 0):
                delays[index, delay] *= 0.9
    return maturities


@inline_kernel
def _update_slow_score(row: Records, start: int, trials: float, successes: float) -> None:
    """Accumulate the evidence that a watched step has failed, over any length of time."""
    if row["slow_score"] == 0:
        row["slow_start"], row["slow_rate"] = start, row["rate"]
        row["slow_trials"] = row["slow_successes"] = 0
    normal, failed = 0.8 * row["slow_rate"], 0.1 * row["slow_rate"]
    evidence = successes * math.log(failed / normal)
    evidence += max(trials - successes, 0.0) * math.log((1 - failed) / (1 - normal))
    row["slow_score"] = max(0.0, row["slow_score"] + evidence / get_dispersion(row))
    row["slow_trials"] += trials
    row["slow_successes"] += successes


@inline_kernel
def _update_baseline(row: Records, trials: float, successes: float) -> None:
    """Add a block. A baseline covers about five hours, or up to a day if it has few counts.

    That of a watched step covers as many days as it needs for `_MIN_WATCHED_SUCCESSES`.
    """
    is_large = row["baseline_successes"] > 200 or row["baseline_trials"] > 2000
    decay = _FAST_DECAY if is_large else _SLOW_DECAY
    if row["is_watched"] and row["baseline_successes"] < _MIN_WATCHED_SUCCESSES:
        decay = 1.0
    row["baseline_trials"] = decay * row["baseline_trials"] + trials
    row["baseline_successes"] = decay * row["baseline_successes"] + successes


@inline_kernel
def _update_dispersion(row: Records, trials: float, successes: float) -> None:
    expected = trials * row["rate"]
    variance = expected * (1 - 0.95 * row["rate"]) * (1 + trials / (row["baseline_trials"] + 1))
    if variance >= 1:
        # A drift of a few percent is within the test's tolerance, so it is not counted as noise.
        residual = (successes - expected) ** 2 / (variance + (0.05 * expected) ** 2)
        row["residual_sum"] = 0.99 * row["residual_sum"] + min(residual, 9 * get_dispersion(row))
        row["residual_count"] = 0.99 * row["residual_count"] + 1


@subroutine
def learn_block(state: State) -> None:
    """Update the volumes with the latest block, and the baselines with the latest mature one."""
    header, rows, history = state.header[0], state.rows, state.history
    now = header["bucket"]
    start = now - LEARNING_LAG - BLOCK
    hour = start // HOUR
    if hour != header["history_hour"]:
        header["history_hour"] = hour
        for entry in history[hour % HISTORY_HOURS]:
            entry["count"] = entry["trials"] = entry["block_count"] = 0
    latest, sums = _sum_block(state, now - BLOCK), _sum_block(state, start)
    maturities = _compute_block_maturities(state)
    is_excluded = np.zeros(len(state.segments), np.bool_)
    for segment in range(len(state.segments)):
        for bucket in range(start, start + BLOCK):
            is_excluded[segment] |= (
                state.traffic[segment, bucket & (RING_LENGTH - 1)]["is_excluded"] != 0
            )
        is_excluded[segment] |= state.segments[segment]["lag"] > LEARNING_LAG

    for index, row in enumerate(rows):
        if row["kind"] == FREE:
            continue
        weight = max(BLOCK / HOUR, BLOCK / (now - row["created_at"] + BLOCK))
        row["total_count"] += latest[index]
        row["volume"] += weight * (latest[index] * HOUR / BLOCK - row["volume"])
        row["peak_volume"] = max(row["volume"], _PEAK_DECAY * row["peak_volume"])
        if start <= row["created_at"] or (
            is_excluded[row["segment"]] and row["subject"] != ANY_PAGE_ROW
        ):
            continue
        # An incident stays out of the history, unless yesterday is unknown or had one too.
        is_affected = row["is_frozen"] or start < row["valid_from"]
        if (
            is_affected
            and history[(hour - 24) % HISTORY_HOURS, index]["block_count"] >= MIN_HOUR_BLOCKS
        ):
            continue
        maturity, successes, rate = maturities[row["subject"]], sums[index], row["rate"]
        trials, is_flood = sums[row["source"]] * maturity, False
        if (
            row["kind"] != PAGE
            and compute_shortfall_score(successes, 0.8 * rate * trials, math.inf) > 1
        ):
            usual = estimate_usual_level(
                history, hour, to_int64(row["source"]), start, start + BLOCK // 2
            )
            usual *= BLOCK if usual != UNKNOWN else 1
            is_flood = usual != UNKNOWN and trials > 1.5 * usual + 3 * math.sqrt(usual + 1)
            if is_flood:
                trials = min(trials, 1.2 * max(usual, successes / rate))
        entry = history[hour % HISTORY_HOURS, index]
        entry["count"] += successes
        entry["trials"] += trials
        entry["block_count"] += 1
        if row["kind"] != PAGE and not is_affected:
            if row["is_watched"] and row["is_testable"]:
                _update_slow_score(row, start, trials, successes)
            if not (is_flood or row["is_new"]):
                _update_dispersion(row, trials, successes)
            _update_baseline(row, trials, successes)


@borrowing_subroutine
def update_rates(state: State) -> None:
    """Derive each step's rate from its baseline, and decide whether it can be tested."""
    rows, segments, now = state.rows, state.segments, state.header[0]["bucket"]
    for row in rows:
        if row["kind"] > PAGE:
            trials, successes = row["baseline_trials"], row["baseline_successes"]
            row["rate"] = min(successes / (trials + 1), MAX_RATE)
            row["is_testable"] = trials >= _MIN_TRIALS and successes >= _MIN_SUCCESSES
            # A step that appeared while its source was busy may be temporary, or have opening hours.
            is_young = now - row["created_at"] < DAY and not row["is_watched"]
            is_temporary = is_young and row["rate"] > row["max_steady_rate"]
            row["is_testable"] &= not (is_temporary or row["is_redundant"] or row["kind"] == ONWARD)
    for row in rows:
        if row["kind"] == STEP and row["segment"] == ALL_VISITORS and now - row["created_at"] < DAY:
            source = rows[row["source"]]
            if row["peak_volume"] > max(row["max_steady_rate"], 0.1) * source["peak_volume"]:
                rows[source["outflow"]]["is_testable"] = False  # It contains a temporary step.
    for row in rows:
        if row["kind"] <= PAGE or row["segment"] == ALL_VISITORS:
            continue
        segment, parent = segments[row["segment"]], to_int64(row["subject"])
        row["is_new"] = segment["is_new"]
        if segment["first"] != NONE:
            first, second = segment["first"], segment["second"]
            row["is_new"] = segments[first]["is_new"] or segments[second]["is_new"]
            other = second if segments[first]["is_new"] else first
            if not segments[other]["is_new"] and state.children[parent, other] != NONE:
                parent = to_int64(state.children[parent, other])
        if row["is_new"]:
            row["rate"], row["is_testable"] = rows[parent]["rate"], rows[parent]["is_testable"]
            row["residual_sum"] = rows[parent]["residual_sum"]
            row["residual_count"] = rows[parent]["residual_count"]
        row["is_testable"] &= rows[row["subject"]]["is_testable"]
    for row in rows:
        is_stale = now - row["deficit_start"] > MAX_WINDOW and not row["is_frozen"]
        if row["deficit"] == 0 or is_stale:
            set_reference(row)
