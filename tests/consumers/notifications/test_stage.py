"""Notifications from the Kafka stage, across kills and takeovers."""

import signal
from datetime import timedelta

import pytest

from tests.consumers.kafka.brokers import wait_until
from tests.consumers.notifications.support import OPTIONS, SECRET, generate_fault_log

LIVE_OPTIONS = [*OPTIONS, "--idle-timeout", "1h", "--takeover-after", "3s"]


@pytest.mark.parametrize("crash_point", ["before", "after"])
def test_kill_around_the_commit_loses_no_notification(new_stage, webhook, crash_point):
    stage, (during, after) = (
        new_stage([*LIVE_OPTIONS, "--notify", webhook.url]),
        generate_fault_log(),
    )
    stage.produce_values(during)
    module = "tests.consumers.notifications.crash_injection"
    process = stage.start(main_module=module, CRASH_AT=crash_point)
    assert process.wait(300) == -signal.SIGKILL, process.read_log()
    assert webhook.paths == []
    assert stage.run_to_end() == 0
    assert webhook.get_statuses() == ["firing"]
    stage.produce_values(after)
    assert stage.run_to_end() == 0
    assert webhook.get_statuses() == ["firing", "resolved"]
    assert len({payload["incident_id"] for payload in webhook.payloads}) == 1


def test_standby_delivers_the_backlog_of_a_killed_leader(new_stage, webhook):
    stage, (during, after) = (
        new_stage([*LIVE_OPTIONS, "--notify", webhook.url]),
        generate_fault_log(),
    )
    webhook.status_code = 503
    stage.produce_values(during + after)
    leader = stage.start()
    leader.wait_for_commit(len(during + after) - 100)
    standby = stage.start()
    standby.wait_for_log("Standing by")
    wait_until(lambda: leader.read_metric("notifications_total", outcome="failed"))
    assert leader.read_metric("pending_notifications", target="webhook") == 2
    assert SECRET not in leader.get_http("/metrics")[1] + leader.read_log()
    leader.kill()
    leader.wait()
    webhook.status_code = 200
    wait_until(lambda: standby.read_metric("notifications_total", outcome="delivered") == 2)
    standby.stop()
    assert stage.run_to_end() == 0
    assert webhook.get_statuses() == ["firing", "resolved"]
    stored = [message.value or b"" for message in stage.broker.read_messages(stage.names.state)]
    assert any(b"is failing" in value for value in stored)
    assert not any(SECRET.encode() in value for value in stored)


def test_backfill_sends_an_old_incident_only_if_it_is_open_when_caught_up(new_stage, webhook):
    stage = new_stage([*LIVE_OPTIONS, "--notify", webhook.url, "--notify-max-age", "1d"])
    during, after = generate_fault_log(timedelta(days=7))
    stage.produce_values(during)
    assert stage.run_to_end() == 0
    assert webhook.paths == []
    process = stage.start()
    wait_until(lambda: webhook.payloads)
    stage.produce_values(after)
    wait_until(lambda: len(webhook.payloads) == 2)
    process.stop()
    assert webhook.get_statuses() == ["firing", "resolved"]
