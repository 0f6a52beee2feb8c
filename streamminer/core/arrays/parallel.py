"""Parallel execution of kernels, which release the GIL, on one background thread.

Tasks take a few hundred microseconds, so a thread pool's futures would add significant overhead.
"""

import os
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

import polars as pl


class _Task:
    """A function that runs exactly once, on the first thread that calls `run_once`."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function: Callable[[], Any] | None = function
        self._lock = Lock()
        self.result: Any = None
        self.error: BaseException | None = None

    def run_once(self) -> None:
        with self._lock:
            function, self._function = self._function, None
            try:
                if function is not None:
                    self.result = function()
            except BaseException as error:
                self.error = error


def run_parallel[T](*functions: Callable[[], T], is_worthwhile: bool = True) -> list[T]:
    """Return the results of `functions`, which must not write to shared data.

    The calling thread starts from the first function and the worker from the last. The caller runs
    every function that the worker has not started, so it never waits for a descheduled idle worker.
    The first error is re-raised. Unless `is_worthwhile`, the caller simply runs them in order.
    """
    if not is_worthwhile:
        return [function() for function in functions]
    tasks = [*map(_Task, functions)]
    if (queue := _get_worker_queue(os.getpid())) is not None:
        queue.put(tasks[:0:-1])
    for task in tasks:
        task.run_once()
    for task in tasks:
        if task.error is not None:
            raise task.error
    return [task.result for task in tasks]


@cache
def _get_worker_queue(_process_id: int) -> SimpleQueue[list[_Task]] | None:
    """Return the queue of this process's worker thread, or None if there is no worker.

    The cache is keyed by process id because threads do not survive a fork. Polars' pool size is
    used as the core count because it respects a container's CPU limit.
    """
    if pl.thread_pool_size() == 1:
        return None
    queue = SimpleQueue[list[_Task]]()
    try:
        Thread(target=_run_worker, args=(queue,), name="streamminer", daemon=True).start()
    except RuntimeError:  # The main thread has ended.
        return None
    return queue


def _run_worker(queue: SimpleQueue[list[_Task]]) -> None:
    while True:
        for task in queue.get():
            task.run_once()
            del task  # Its result may be large.
