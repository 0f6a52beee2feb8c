"""Answers `/api/recommend` on the event loop, outside the dashboard's CPU throttle."""

import asyncio
import math
import sys
import threading
import time
from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

from streamminer.errors import InputError
from streamminer.rules import Predictor
from streamminer_consumers.dashboard.api import Json, NotFoundError
from streamminer_consumers.dashboard.state import DashboardState

PARAMETERS = ("item", "k", "group", "exclude_seen")
MAX_ITEMS = 1_000
_REFIT_INTERVAL_S, _REFIT_CPU_SHARE = 1.0, 0.05
_IDLE_ITERATION_S, _MAX_YIELD_S = 1e-3, 0.05
_GIL_SWITCH_INTERVAL_S = 2e-4
"""A request reacquires the GIL about five times, and Python's default lets each wait 5 ms."""
_CREATION_TIMEOUT_S = 30.0
"""How long the first requests wait for the mining thread to create the predictors."""


class Recommender:
    """Queries the predictors. Weights are fitted on worker threads, and only while in demand."""

    def __init__(self, state: DashboardState) -> None:
        self._state = state
        self._first_fits: WeakKeyDictionary[Predictor, asyncio.Future[object]] = WeakKeyDictionary()
        self._refitted_at_s: WeakKeyDictionary[Predictor, float] = WeakKeyDictionary()
        self._next_refit_s = 0.0  # For all predictors. It is infinite during a refit.

    async def recommend_items(
        self,
        item: Sequence[str] = (),
        k: int = 5,
        group: str | None = None,
        exclude_seen: bool = False,
    ) -> Json:
        """Return the `k` most probable next items after the clicks in `item`, oldest first."""
        if len(item) > MAX_ITEMS:
            raise InputError(f"item must be given at most {MAX_ITEMS:,} times, got {len(item):,}")
        predictor = await self._get_predictor(group)
        await self._schedule_fit(predictor)
        items = predictor.recommend(item, k, exclude_seen=exclude_seen, refit=False)
        return {"recommendations": [{"item": name, "score": score} for name, score in items]}

    async def _get_predictor(self, group: str | None) -> Predictor:
        state, deadline_s = self._state, time.monotonic() + _CREATION_TIMEOUT_S
        state.needs_predictors = True
        if (health := state.get_health()) in ("standby", "restoring"):
            raise NotFoundError(f"there is no window to recommend from: this instance is {health}")
        while state.predictors is None and time.monotonic() < deadline_s:
            await asyncio.sleep(0.02)
        if not (predictors := state.predictors):
            raise NotFoundError("there is no window to recommend from yet")
        if (predictor := predictors.get(group)) is not None:
            return predictor
        if group is None:
            raise InputError("group is required, because the stream is mined with --group-by")
        raise NotFoundError(f"there is no window of the group {group!r}")

    def _schedule_fit(self, predictor: Predictor) -> asyncio.Future[object]:
        """Start a fit if one is due. Return the first fit, which also compiles the kernels."""
        loop, now_s = asyncio.get_running_loop(), time.monotonic()
        if (first_fit := self._first_fits.get(predictor)) is None:
            sys.setswitchinterval(min(sys.getswitchinterval(), _GIL_SWITCH_INTERVAL_S))
            self._state.yield_to_requests = partial(_wait_for_idle_loop, loop)
            first_fit = loop.run_in_executor(None, predictor.recommend, [], 1)
            self._first_fits[predictor], self._refitted_at_s[predictor] = first_fit, now_s
        elif now_s >= max(self._next_refit_s, self._refitted_at_s[predictor] + _REFIT_INTERVAL_S):
            self._next_refit_s, self._refitted_at_s[predictor] = math.inf, now_s
            loop.run_in_executor(None, self._refit_weights, predictor)
        return first_fit

    def _refit_weights(self, predictor: Predictor) -> None:
        start_s = time.thread_time()
        try:
            predictor.update_weights()
        finally:
            cpu_time_s = time.thread_time() - start_s
            self._next_refit_s = time.monotonic() + cpu_time_s / _REFIT_CPU_SHARE


def _wait_for_idle_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Block until `loop` has no backlog, or for `_MAX_YIELD_S`, so that it has the GIL to itself."""
    deadline_s = time.monotonic() + _MAX_YIELD_S
    while (start_s := time.monotonic()) < deadline_s and not loop.is_closed():
        is_done = threading.Event()
        # A request takes two iterations of the loop: one to be read, and one to be answered.
        loop.call_soon_threadsafe(loop.call_soon, is_done.set)
        is_done.wait(deadline_s - start_s)
        if time.monotonic() - start_s < _IDLE_ITERATION_S:
            return
