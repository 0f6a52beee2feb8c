"""Recognizing an input by its content: it is a known input if it starts with the same events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from streamminer.core import hash_events

DIGEST_INTERVAL = 2**16
"""A digest is kept at each multiple of this event count, and at the powers of two below it."""

MIN_DISTINCTIVE_EVENTS = 32
"""Fewer equal events without times may be a coincidence, unless they are a complete input."""


class Cutoff(NamedTuple):
    """The progress of an interrupted run through an input that it sorted by time.

    Of the first `event_count` events, it consumed those whose time and index are at most these.
    """

    event_count: int
    time_us: int
    event_index: int


@dataclass
class InputRecord:
    """An input that has been read, and the part of it that the state contains."""

    key: int
    event_count: int
    digests: dict[int, int]
    """The digests of some prefixes, by their event count."""
    consumed_count: int = 0
    """The length of the prefix that is consumed completely."""
    cutoffs: list[Cutoff] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "events": self.event_count,
            "digests": self.digests,
            "consumed": self.consumed_count,
            "cutoffs": self.cutoffs,
        }

    @classmethod
    def from_dict(cls, key: int, stored: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        digests = {int(count): digest for count, digest in stored["digests"].items()}
        cutoffs = [Cutoff(*cutoff) for cutoff in stored["cutoffs"]]
        return cls(key, stored["events"], digests, stored["consumed"], cutoffs)


class KnownInput(NamedTuple):
    """A record, and the length of the prefix to skip in an input that matches it."""

    record: InputRecord
    skip_count: int


class PrefixMatcher:
    """Compares the events of one input, in order, with the known inputs."""

    def __init__(self, known_inputs: Mapping[int, Iterable[KnownInput]]) -> None:
        """Create a matcher. The keys of `known_inputs` are the digests of their first events."""
        self._known_inputs = known_inputs
        self._candidates: list[KnownInput] = []
        self._digests: dict[int, int] = {}
        self._last_digests = [0]
        self.event_count = 0
        self.skip_count = 0
        """The number of leading events that are known to be consumed."""
        self.match: InputRecord | None = None
        """The longest known input that this one starts with, or is the start of."""

    @property
    def is_decided(self) -> bool:
        """Whether further events cannot raise `skip_count`."""
        return all(candidate.skip_count <= self.skip_count for candidate in self._candidates)

    def add_events(self, events: pl.DataFrame) -> None:
        """Compare the next `events`, which must not be empty."""
        start, stop = self.event_count, self.event_count + len(events)
        weighted_hashes = hash_events(events) * (2 * np.arange(start, stop) + 1)
        digests = weighted_hashes.cumsum() + self._last_digests[-1]
        if not start:
            self._candidates = list(self._known_inputs.get(int(digests[0]), ()))
        small_counts = [1 << power for power in range(DIGEST_INTERVAL.bit_length() - 1)]
        for count in [*small_counts, *range(0, stop + 1, DIGEST_INTERVAL)]:
            if start < count <= stop:
                self._digests[count] = int(digests[count - start - 1])
        self._last_digests = [*self._last_digests, *digests[-2:].tolist()][-2:]
        self.event_count = stop
        for candidate in self._candidates[:]:
            for count, digest in candidate.record.digests.items():
                if not start < count <= stop:
                    continue
                if digest != digests[count - start - 1]:
                    self._candidates.remove(candidate)
                    break
                if count == max(candidate.record.digests):
                    self._candidates.remove(candidate)
                    self._accept_candidate(candidate)
                elif count >= DIGEST_INTERVAL:
                    self.skip_count = max(self.skip_count, min(count, candidate.skip_count))

    def end_input(self, *, has_times: bool) -> None:
        """Decide for an input that has ended within a longer known input, as an old copy does."""
        if has_times or self.event_count >= MIN_DISTINCTIVE_EVENTS:
            for candidate in self._candidates:
                self._accept_candidate(candidate)
        self._candidates = []

    def get_digests(self) -> dict[int, int]:
        """Return the digests that identify the events so far, in order of their event count.

        They leave out the last event, whose line may still have been incomplete.
        """
        count, digest = self.event_count, self._last_digests[-1]
        if count > MIN_DISTINCTIVE_EVENTS:
            count, digest = count - 1, self._last_digests[-2]
        return {n: value for n, value in self._digests.items() if n < count} | {count: digest}

    def _accept_candidate(self, candidate: KnownInput) -> None:
        self.skip_count = max(self.skip_count, candidate.skip_count)
        if self.match is None or candidate.record.event_count >= self.match.event_count:
            self.match = candidate.record
