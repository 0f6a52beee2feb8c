"""A stage that kills itself with SIGKILL. Run it with `python -m`, as the `streamminer` command.

The variable `CRASH_AT` holds one of `CRASH_POINTS`, a commit number and a delay in seconds.
"""

import os
import signal
import sys
import threading

from kafka import KafkaProducer

from streamminer_consumers.cli import main

CRASH_POINTS = ("sending", "before", "during", "after")


def inject_crash(crash_point, commit_number, delay_s):
    send, commit, commits = KafkaProducer.send, KafkaProducer.commit_transaction, []

    def crash_if_due(current_point):
        if current_point == crash_point and len(commits) + 1 == commit_number:
            timer = threading.Timer(delay_s, os.kill, (os.getpid(), signal.SIGKILL))
            timer.start()
            if crash_point != "during":
                timer.join()

    def send_with_crash(*arguments, **keywords):
        future = send(*arguments, **keywords)
        crash_if_due("sending")
        return future

    def commit_with_crash(producer):
        crash_if_due("before")
        crash_if_due("during")
        commit(producer)
        crash_if_due("after")
        commits.append(True)

    KafkaProducer.send, KafkaProducer.commit_transaction = send_with_crash, commit_with_crash


if __name__ == "__main__":
    crash_point, commit_number, delay_s = os.environ["CRASH_AT"].split()
    inject_crash(crash_point, int(commit_number), float(delay_s))
    sys.exit(main())
