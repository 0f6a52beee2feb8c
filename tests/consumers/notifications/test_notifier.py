"""Commits, order, retries, bounds and the stored backlog, with targets in this process."""

import threading
import time
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from streamminer.core.state import StateChangelog
from streamminer_consumers.notifications import Notifier, backlog, worker
from streamminer_consumers.notifications.targets import DeliveryError, Target
from tests.consumers.kafka.brokers import wait_until
from tests.consumers.notifications.support import make_alert

WEEK, DAY_S = timedelta(days=7), 86_400


class Receiver:
    """Records `+id` for an opening and `-id` for a resolution, unless the id is in `refused_ids`."""

    def __init__(self, name="webhook", refused_ids="", **settings):
        self.received, self.attempt_times, self.refused_ids = [], [], refused_ids
        self.target = Target(name, self._receive_alert, **settings)

    def _receive_alert(self, alert):
        self.attempt_times.append(time.monotonic())
        if alert.incident_id in self.refused_ids:
            raise DeliveryError("HTTP status 503")
        self.received.append("+-"[alert.kind == "resolved"] + alert.incident_id)


@pytest.fixture
def outcomes():
    return Counter()


@pytest.fixture
def new_notifier(monkeypatch, outcomes):
    monkeypatch.setattr(worker, "MIN_BACKOFF_S", 0.01)
    notifiers = []

    def create_notifier(*targets):
        notifiers.append(Notifier(targets, lambda _, outcome: outcomes.update([outcome])))
        return notifiers[-1]

    yield create_notifier
    for notifier in notifiers:
        notifier.close()


def commit_alerts(notifier, names="", **fields):
    """Add and commit alerts in `Receiver`'s notation. Return the stored entries."""
    notifier.add_alerts(make_alert(n[1:], resolved=n[0] == "-", **fields) for n in names.split())
    records = StateChangelog().compute_changes(notifier.save_state())
    notifier.commit_sequence(notifier.sequence)
    return StateChangelog().load_records(records)


def test_only_committed_breaks_are_sent(new_notifier):
    receiver = Receiver()
    notifier = new_notifier(receiver.target)
    notifier.add_alerts([make_alert("a"), make_alert("c", severity="change")])
    sequence = notifier.sequence
    notifier.add_alerts([make_alert("b")])
    assert not notifier.wait_for_delivery(0.1) and receiver.received == []
    notifier.commit_sequence(sequence)
    wait_until(lambda: receiver.received)
    assert not notifier.wait_for_delivery(0.1) and receiver.received == ["+a"]


def test_refused_opening_delays_its_resolution_but_no_other_incident(new_notifier):
    receiver = Receiver(refused_ids="a")
    notifier = new_notifier(receiver.target)
    commit_alerts(notifier, "+a -a +b -b")
    wait_until(lambda: receiver.received == ["+b", "-b"])
    receiver.refused_ids = ""
    assert notifier.wait_for_delivery(30) and receiver.received == ["+b", "-b", "+a", "-a"]


def test_backoff_doubles(new_notifier):
    receiver = Receiver(refused_ids="a")
    commit_alerts(new_notifier(receiver.target), "+a")
    wait_until(lambda: len(receiver.attempt_times) >= 6)
    intervals_s = [later - earlier for earlier, later in pairwise(receiver.attempt_times)]
    assert all(interval_s >= 0.01 * 2**index for index, interval_s in enumerate(intervals_s))


def test_hanging_target_blocks_neither_the_caller_nor_another_target(new_notifier):
    unblock, receiver = threading.Event(), Receiver()
    notifier = new_notifier(Target("slack", lambda _: unblock.wait()), receiver.target)
    commit_alerts(notifier, "+a -a")
    wait_until(lambda: notifier.get_pending_counts() == {"slack": 2, "webhook": 0})
    unblock.set()
    assert notifier.wait_for_delivery(30) and receiver.received == ["+a", "-a"]


def test_full_backlog_drops_resolved_incidents_first(new_notifier, outcomes, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BACKLOG_SIZE", 4)
    receiver = Receiver()
    notifier = new_notifier(receiver.target)
    commit_alerts(notifier, "+a +b -b +c +d")
    assert notifier.wait_for_delivery(30) and receiver.received == ["+a", "+c", "+d"]
    commit_alerts(notifier, "+e +f +g +h +i")
    assert notifier.wait_for_delivery(30) and receiver.received[3:] == ["+f", "+g", "+h", "+i"]
    assert outcomes == {"delivered": 7, "dropped": 3}


def test_restored_backlog_reaches_only_the_target_that_missed_it(new_notifier):
    notifier = new_notifier(Receiver("slack").target, Receiver(refused_ids="a").target)
    commit_alerts(notifier, "+a -a")
    wait_until(lambda: notifier.get_pending_counts()["slack"] == 0)
    assert notifier.has_unsaved_changes
    slack, webhook = Receiver("slack"), Receiver()
    restored = new_notifier(webhook.target, slack.target)
    restored.restore_state(commit_alerts(notifier), [])
    assert restored.wait_for_delivery(30)
    assert (slack.received, webhook.received) == ([], ["+a", "-a"])


def test_changed_targets_inherit_backlogs_and_open_incidents(new_notifier, outcomes):
    receivers = Receiver(), Receiver("webhook-2", "a"), Receiver("slack", "a")
    notifier = new_notifier(*(receiver.target for receiver in receivers))
    commit_alerts(notifier, "+a -a")
    wait_until(lambda: notifier.get_pending_counts()["webhook"] == 0)
    webhook, discord = Receiver(), Receiver("discord")
    restored = new_notifier(webhook.target, discord.target)
    open_incidents = [make_alert("b"), make_alert("c", severity="change")]
    restored.restore_state(commit_alerts(notifier), open_incidents)
    commit_alerts(restored)
    assert restored.wait_for_delivery(30) and outcomes["dropped"] == 2
    assert (webhook.received, discord.received) == (["+a", "-a"], ["+b"])


@pytest.mark.parametrize("is_caught_up", [False, True])
def test_old_incident_is_sent_only_if_it_lasts_into_the_present(
    new_notifier, outcomes, is_caught_up
):
    receiver, week_ago_us = Receiver(max_age_s=DAY_S), (time.time() - 7 * DAY_S) * 1e6
    entries = commit_alerts(new_notifier(receiver.target), "+a +b +c +d -d", age=WEEK)
    notifier = new_notifier(receiver.target)
    notifier.restore_state(entries, [])
    notifier.release_held(week_ago_us)
    commit_alerts(notifier, "-a", age=WEEK)
    commit_alerts(notifier, "-b")
    assert notifier.wait_for_delivery(30) and receiver.received == ["+b", "-b"]
    clock_us = week_ago_us if is_caught_up else time.time() * 1e6
    notifier.release_held(clock_us, is_caught_up=is_caught_up)
    assert notifier.has_unsaved_alerts and not notifier.wait_for_delivery(0.05)
    commit_alerts(notifier, "-c", age=WEEK)
    assert notifier.wait_for_delivery(30) and receiver.received[2:] == ["+c", "-c"]
    assert outcomes == {"delivered": 4, "skipped": 4}
