"""Search for the lowest `min_count` at which the patterns of a window are within a limit."""

from collections.abc import Callable

from streamminer.errors import PatternLimitError

_STEP_FACTOR = 4


class ThresholdSearch:
    """Exponential search that starts near the previous result, then bisection.

    The limit must be monotone: a window that fits at one `min_count` fits at every higher one.
    The result then depends on the window alone, and the previous result affects only the cost.
    While the threshold is stable, a search takes one failed attempt and one successful attempt.
    """

    def __init__(self) -> None:
        self._hint = 0  # The previous result, or 0 if that search did not raise the threshold.
        self._margin = 1

    def get_first_candidate(self, min_count: int) -> int:
        """Return the threshold that `find_lowest` tries first for this `min_count`.

        It is just below the previous result, because a failure there reports a tight lower
        bound, whereas a success does not rule out a lower threshold.
        """
        return max(min_count, self._hint - self._margin)

    def find_lowest[T](
        self,
        min_count: int,
        transaction_count: int,
        attempt: Callable[[int], T],
        *,
        is_auto: bool = False,
    ) -> T:
        """Return `attempt(t)` for the lowest `t >= min_count` at which it does not raise.

        `attempt` raises `PatternLimitError` if the patterns at `t` exceed the limit. It must succeed
        for `t > transaction_count`, where nothing is frequent. `is_auto` means that `min_count` is
        expected to fail, so a search without a previous result descends from the top instead.
        """
        candidate = self.get_first_candidate(min_count)
        step = self._margin if self._hint else min_count
        if is_auto and not self._hint:
            candidate, step = max(min_count, transaction_count // 4), max(transaction_count, 1)
        # Invariant: every threshold below `low` fails, and `high` succeeds.
        low, high = min_count, max(candidate, transaction_count + 1)
        result: tuple[T] | None = None
        while result is None or low < high:
            try:
                result, high = (attempt(candidate),), candidate
                candidate = max(high - step, (low + high) // 2)
            except PatternLimitError as error:
                if candidate == high:
                    raise
                low = max(candidate + 1, error.lower_bound)
                candidate = low if error.is_tight else min(low + step, (low + high) // 2)
                if low <= self._hint:  # The previous result is the most probable one.
                    candidate = min(candidate, self._hint)
            step *= _STEP_FACTOR
        drift = abs(high - self._hint) if self._hint else 0
        self._margin = 1 + min(max(2 * drift, self._margin // 2), high // 32)
        self._hint = high if high > min_count or is_auto else 0
        return result[0]
