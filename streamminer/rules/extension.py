"""The interface for results that a window provides in addition to its itemsets and rules."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from streamminer.core import RowLog
from streamminer.core.baskets import Baskets
from streamminer.core.patterns import EquivalenceClasses, SnapshotBudget
from streamminer.core.state import StateEntries
from streamminer.options import MinerOptions
from streamminer.snapshot import ScoredItem
from streamminer.transactions import Taxonomy


class WindowContext(NamedTuple):
    """What the extensions of one window share.

    The logs receive a batch before the extensions do, and evict it after they have.
    """

    options: MinerOptions
    taxonomy: Taxonomy | None
    segment_fields: Sequence[str]
    is_sliding: bool
    """False for a whole log, from which nothing is evicted."""
    clicks: RowLog | None
    """Each transaction's items in order, if the options need their order."""
    segments: RowLog | None
    """Each transaction's `field=value` names, if there are `segment_fields`."""


class WindowExtension(Protocol):
    """Counters that slide with the window, and the `Snapshot` fields that they produce.

    A subclass must implement `append` and `evict_oldest`. The other methods have defaults.
    """

    def append(self, baskets: Baskets) -> None:
        """Count `baskets`, which enter the window."""

    def evict_oldest(self, count: int) -> None:
        """Stop counting the oldest `count` transactions."""

    def select_fields(
        self, classes: EquivalenceClasses, budget: SnapshotBudget
    ) -> Mapping[str, Any]:
        """Return the fields that depend on `classes.min_count`, and charge their size to `budget`.

        A checkpoint calls this once for each threshold that it tries.
        """
        return {}

    def compute_fields(self, *, is_checkpoint: bool) -> Mapping[str, Any]:
        """Return the other fields. Only a checkpoint may change what `save_state` returns."""
        return {}

    def save_state(self) -> StateEntries:
        """Return the state that does not follow from the window's transactions."""
        return {}

    def restore_state(self, stored: Mapping[str, bytes]) -> None:
        """Restore the entries of `save_state`. They are absent if the extension was disabled."""
        return


class Predictor(WindowExtension, Protocol):
    """Thread-safe recommendations from a window. `NextItemPredictor` documents the methods."""

    def recommend(
        self, items: Sequence[str], k: int = 5, *, exclude_seen: bool = False, refit: bool = True
    ) -> list[ScoredItem]:
        """Return the `k` most probable next items after `items`, best first."""

    def update_weights(self) -> None:
        """Refit the model if the window has moved enough. Other calls proceed meanwhile."""

    def synchronize_window(self) -> None:
        """Catch up with the window, and from now on follow it only at calls of this method."""
