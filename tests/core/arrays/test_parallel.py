"""`run_parallel` runs each function exactly once, on either thread."""

import os
import subprocess
import sys
import threading
from functools import partial

import pytest

from streamminer.core.arrays.parallel import run_parallel


def test_each_task_runs_once_when_callers_share_the_worker():
    logs = [[] for _ in range(4)]

    def submit_tasks(log):
        for iteration in range(300):
            run_parallel(*(partial(log.append, 3 * iteration + task) for task in range(3)))
            log.append(-len(log))

    threads = [threading.Thread(target=submit_tasks, args=(log,)) for log in logs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for log in logs:
        assert sorted(n for n in log if n >= 0) == list(range(900))
        assert log[3::4] == [-n for n in range(3, 1_200, 4)]


@pytest.mark.parametrize("failing", range(3))
def test_task_error_is_raised_in_calling_thread(failing):
    tasks = [lambda: None] * 3
    tasks[failing] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        run_parallel(*tasks)


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), run_both())).start()",
        pytest.param(
            "os.wait() if os.fork() else (run_both(), os._exit(0))",
            marks=pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
        ),
    ],
)
def test_tasks_run_after_main_thread_exit_and_after_fork(start):
    script = (
        "import os, threading; from streamminer.core.arrays.parallel import run_parallel;"
        "run_parallel(int, int);"
        "run_both = lambda: run_parallel(lambda: os.write(1, b'a'), lambda: os.write(1, b'b'));"
    )
    output = subprocess.check_output([sys.executable, "-c", script + start], timeout=60)
    assert sorted(output) == sorted(b"ab")
