"""A stage that kills itself with SIGKILL at its first commit of a notification.

The variable `CRASH_AT` is `before` or `after` the commit. In both cases nothing has been sent.
"""

import os
import signal
import sys
import time

from kafka import KafkaProducer

from streamminer_consumers.cli import main


def inject_crash(crash_point):
    send, commit, keys = KafkaProducer.send, KafkaProducer.commit_transaction, []

    def record_key(producer, topic, value, key, **keywords):
        keys.append(key)
        return send(producer, topic, value, key, **keywords)

    def commit_with_crash(producer):
        is_due = any(b"notifications/alerts/" in key for key in keys)
        if not is_due or crash_point == "after":
            commit(producer)
        if is_due:
            time.sleep(1)  # A premature request would arrive in this time.
            os.kill(os.getpid(), signal.SIGKILL)

    KafkaProducer.send, KafkaProducer.commit_transaction = record_key, commit_with_crash


if __name__ == "__main__":
    inject_crash(os.environ["CRASH_AT"])
    sys.exit(main())
