"""One partition's watermark, and the time at which each of its events is processed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from streamminer.core import compute_outlier_distance
from streamminer.core.arrays import ByteArray, Int64Array, inline_kernel, kernel
from streamminer.options import parse_duration_us
from streamminer.transactions.sessions.table import NEVER

SAMPLE_VISITORS = 8
"""The partition's time is estimated from the last events of at most this many visitors."""

SAMPLE_EVENTS = 100
"""A visitor leaves the sample after this many events of others, so a single visitor suffices."""

MAX_HELD_EVENTS = 10_000
"""The number of initial events after which times ahead of the wall clock are accepted."""

WALL_CLOCK_TOLERANCE_US = parse_duration_us("1m")

_NO_VISITOR = -1

ACCEPTED, LATE, OUTLIER = range(3)
WAIT, IDLE, END = range(3)


class WatermarkPolicy(NamedTuple):
    """The parameters of the watermark."""

    grace_us: int
    max_step_us: int
    """A time at most this far ahead of the sample's estimate advances the watermark."""
    max_lateness_us: int
    clamp: bool
    """Times only merge partitions: no event is rejected, and each keeps its order of offset."""


class ClockContext(NamedTuple):
    """The state of the stream when a batch arrives."""

    watermark: int
    """The stream's watermark. Events before it have been released."""
    now_us: int
    """The wall clock."""
    input_state: int
    """`WAIT` if more events are expected, `IDLE` if none are, `END` at the end of the input."""


class VisitorSample(NamedTuple):
    """Parallel arrays with one slot per recent visitor."""

    visitors: Int64Array
    times: Int64Array
    """The time of the visitor's last event."""
    ages: Int64Array
    """The number of events since then. A slot is free from `SAMPLE_EVENTS` on."""


def _create_sample(
    visitors: Sequence[int] | Int64Array = (), times: Sequence[int] | Int64Array = ()
) -> VisitorSample:
    sample, count = VisitorSample(*np.zeros((3, SAMPLE_VISITORS), np.int64)), len(times)
    sample.visitors[:count], sample.times[:count] = visitors, times
    sample.ages[count:] = SAMPLE_EVENTS
    return sample


@dataclass
class PartitionWatermark:
    """Processes a partition's times in order of offset, so batch sizes make no difference."""

    start_time: int | None = None
    """The time at which the partition started."""
    max_time: int | None = None
    """The time that the partition has reached. Its watermark is `max_time - grace_us`."""
    sample: VisitorSample = field(default_factory=_create_sample)

    def classify_events(
        self,
        times: Int64Array,
        visitors: Int64Array,
        policy: WatermarkPolicy,
        context: ClockContext,
    ) -> ByteArray | None:
        """Return each event's verdict, and raise the `times` of late events to the watermark.

        Returns None if the partition's starting time needs more events.
        """
        if self.start_time is None or self.max_time is None:
            if (rows := _select_initial_rows(times, visitors, context)) is None:
                return None
            self.start_time = self.max_time = _estimate_start_time(times[rows])
            self.sample = _create_sample(visitors[rows], times[rows])
        elif self.sample.ages.min() >= SAMPLE_EVENTS:  # An event must not confirm itself.
            self.sample = _create_sample([_NO_VISITOR], [self.max_time])
        verdicts = np.empty(len(times), np.uint8)
        bounds = self.start_time, self.max_time, compute_outlier_distance(0)
        self.max_time = int(
            _classify_events(times, visitors, self.sample, *bounds, policy, context, verdicts)
        )
        return verdicts

    def estimate_idle_time(self, now_us: int) -> int | None:
        """Return the time reached if no event follows: the latest that two visitors confirm."""
        times = np.sort(self.sample.times[self.sample.ages < SAMPLE_EVENTS])
        if self.max_time is None or len(times) < 2:
            return self.max_time
        return max(self.max_time, min(int(times[-2]), now_us))

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        visitors, times, ages = self.sample
        sample = [visitors.tolist(), times.tolist(), ages.tolist()]
        return {"first": self.start_time, "high": self.max_time, "sample": sample}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Invert `to_dict`. Release 0.2.0 stored no sample."""
        columns = np.array(stored.get("sample", _create_sample()), np.int64)
        return cls(
            stored["first"], stored["high"], VisitorSample(*columns.reshape(3, SAMPLE_VISITORS))
        )


def _select_initial_rows(
    times: Int64Array, visitors: Int64Array, context: ClockContext
) -> Int64Array | None:
    """Return the first event of each of the first visitors, or None if more events are needed.

    Fewer than `SAMPLE_VISITORS` suffice, unless all of them are ahead of the wall clock.
    """
    for event_count in (SAMPLE_EVENTS, MAX_HELD_EVENTS):
        rows = np.sort(np.unique(visitors[:event_count], return_index=True)[1])[:SAMPLE_VISITORS]
        is_complete = len(times) >= event_count or context.input_state != WAIT
        is_past = times[rows].min() <= context.now_us + WALL_CLOCK_TOLERANCE_US
        if len(rows) == SAMPLE_VISITORS or (is_complete and is_past):
            return rows
    return rows if len(times) >= MAX_HELD_EVENTS or context.input_state == END else None


def _estimate_start_time(times: Int64Array) -> int:
    """The earliest of the first visitors' times, unless it is far before most of them."""
    sorted_times = sorted(times.tolist())
    middle = (len(sorted_times) - 1) // 2
    max_distance_us = compute_outlier_distance(
        SAMPLE_VISITORS
        * (sorted_times[min(middle + 1, len(sorted_times) - 1)] - sorted_times[middle])
    )
    return int(
        next(time for time in sorted_times if sorted_times[middle] - time <= max_distance_us)
    )


@inline_kernel
def _add_to_sample(sample: VisitorSample, visitor: int, time: int) -> None:
    """Store `time` in the visitor's slot, or else in the least recently used one."""
    visitors, times, ages = sample
    own_slot, oldest_slot = -1, 0
    for slot in range(SAMPLE_VISITORS):
        if visitors[slot] == visitor and ages[slot] < SAMPLE_EVENTS:
            own_slot = slot
        ages[slot] += 1
        if ages[slot] > ages[oldest_slot]:
            oldest_slot = slot
    slot = oldest_slot if own_slot < 0 else own_slot
    visitors[slot], times[slot], ages[slot] = visitor, time, 0


@inline_kernel
def _is_confirmed(sample: VisitorSample, time: int) -> bool:
    """Whether more than two thirds of the sampled visitors have reached `time`."""
    sampled_count = reached_count = 0
    for slot in range(SAMPLE_VISITORS):
        if sample.ages[slot] < SAMPLE_EVENTS:
            sampled_count += 1
            reached_count += sample.times[slot] >= time
    return 3 * reached_count > 2 * sampled_count


@inline_kernel
def _estimate_time(sample: VisitorSample) -> int:
    """Return the latest confirmed time. The sample must not be empty."""
    estimate = -NEVER
    for slot in range(SAMPLE_VISITORS):
        if sample.ages[slot] < SAMPLE_EVENTS and _is_confirmed(sample, sample.times[slot]):
            estimate = max(estimate, sample.times[slot])
    return estimate


@kernel
def _classify_events(
    times: Int64Array,
    visitors: Int64Array,
    sample: VisitorSample,
    start_time: int,
    max_time: int,
    outlier_distance_us: int,
    policy: WatermarkPolicy,
    context: ClockContext,
    verdicts: ByteArray,
) -> int:
    """Fill `verdicts`, raise late `times` to the watermark, and return the new `max_time`.

    `max_time` never decreases, and never exceeds the latest time seen. It stays within the tolerance
    of the wall clock, unless the partition started ahead of that, as simulated traffic may.
    """
    ceiling = context.now_us + WALL_CLOCK_TOLERANCE_US
    for event, time in enumerate(times):
        watermark = max(max_time - policy.grace_us, context.watermark)
        is_bounded = max_time <= ceiling + WALL_CLOCK_TOLERANCE_US
        verdicts[event] = ACCEPTED
        if is_bounded and time > context.now_us + outlier_distance_us:
            verdicts[event] = OUTLIER
        elif time < min(watermark, context.now_us) - policy.max_lateness_us:
            verdicts[event] = (
                OUTLIER
                if max_time - time > max(outlier_distance_us, max_time - start_time)
                else LATE
            )
        else:
            _add_to_sample(sample, visitors[event], time)
            is_plausible = _is_confirmed(sample, time - policy.max_step_us)
            new_time = time if is_plausible else _estimate_time(sample)
            max_time = max(max_time, min(new_time, ceiling) if is_bounded else new_time)
            times[event] = max(time, watermark)
        if policy.clamp:
            times[event], verdicts[event] = max(max_time, context.watermark), ACCEPTED
    return max_time
