"""The leader's main loop: fence, restore, then read, mine and commit."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing

from streamminer.errors import InputError
from streamminer.options import MinerOptions, StreamOptions, parse_duration_us
from streamminer_consumers.kafka.admin import ClusterAdmin
from streamminer_consumers.kafka.errors import FencedError, RetriableError
from streamminer_consumers.kafka.rules_topic import RulesTable
from streamminer_consumers.kafka.scan import restore_topic
from streamminer_consumers.kafka.stage.batches import MAX_BATCH_SIZE, BatchPrefetcher
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.kafka.stage.lease import Lease
from streamminer_consumers.kafka.stage.outbox import Outbox
from streamminer_consumers.kafka.stage.publisher import TransactionalPublisher
from streamminer_consumers.kafka.stage.source import TopicSource, resolve_start_offsets
from streamminer_consumers.kafka.stage.store import CommittedOffsets, StateStore
from streamminer_consumers.kafka.stage.timers import CommitTimer, IdleTimer
from streamminer_consumers.notifications import STOP_TIMEOUT_S
from streamminer_consumers.options.notifications import NotificationOptions
from streamminer_consumers.resume import load_initial_state

_log = logging.getLogger("streamminer")

MAX_WAITING_EVENTS = 1_000_000
"""With more events waiting for the watermark, only the slowest partition is read."""

_REFRESH_INTERVAL_S, _CATCH_UP_REFRESH_INTERVAL_S = 0.5, 2.0


class LeaderTask:
    """One period of leadership. Only committed work outlives it; `stack` owns its resources."""

    def __init__(
        self, instance: StageInstance, cluster: ClusterAdmin, lease: Lease, stack: ExitStack
    ) -> None:
        self._instance, self._lease = instance, lease
        names, options, started_at = instance.names, instance.options, time.monotonic()
        publisher = TransactionalPublisher(cluster.settings, names, self._check_liveness)
        store = StateStore(names.state)
        self._outbox = Outbox(stack.enter_context(closing(publisher)), store, instance)
        self._notifier = stack.enter_context(closing(self._outbox.notifier))
        runtime = stack.enter_context(closing(instance.create_runtime()))
        self._pipeline = runtime.create_pipeline(self._outbox.dead_letters.add_rejection)
        records = store.read_records(cluster, self._check_restore)
        instance.metrics.record_restore(records)
        is_new = instance.must_reset or not records
        initial_records = {}
        if is_new and options.initial_state:
            start = instance.config.explicit_values.get("start")
            initial_records = load_initial_state(options.initial_state, self._pipeline, start)
        self._offsets = self._restore_offsets(cluster, store, {} if is_new else records)
        self._notifier.restore_state(store.restored_entries, self._pipeline.get_status().incidents)
        on_lost = instance.metrics.lost_offsets.inc if options.skip_lost else None
        self._source = TopicSource(cluster, names.input, self._offsets.offsets, runtime, on_lost)
        self._batches = stack.enter_context(closing(BatchPrefetcher(self._source)))
        self._pipeline.expect_partitions(self._source.offsets)
        self._stop_offsets = cluster.get_offset_ranges(names.input)[1] if options.until_end else {}
        idle_timeout_us = parse_duration_us(instance.config[StreamOptions].idle_timeout)
        self._idle_timer = IdleTimer(self._pipeline, self._source, idle_timeout_us)
        self._commit_timer = CommitTimer(parse_duration_us(options.commit_interval) / 1e6)
        if names.rules:
            self._restore_rules_table(cluster, names.rules, is_new)
        if is_new:
            self._initialize_state(records, initial_records)
        self._report_status()  # The open incidents must be exported before the phase changes.
        _log.info(
            "Leading after %.1f s, with %s transactions mined and %s offsets to read.",
            time.monotonic() - started_at,
            f"{self._pipeline.get_status().transactions:,}",
            f"{self._source.get_lag():,}",
        )

    def run(self) -> bool:
        """Run until the stop event. Return whether the end of `until_end` was reached."""
        source, outbox, ticked_at = self._source, self._outbox, 0.0
        try:
            while not self._instance.stop_event.is_set():
                if self._has_reached_end():
                    self._finish_stream()
                    return True
                self._check_liveness()
                if ticked_at != source.refreshed_at:
                    ticked_at = source.refreshed_at
                    self._tick_pipeline()
                is_caught_up = not self._process_batches() or not source.get_lag()
                outbox.complete_commit()
                is_due = self._commit_timer.is_due(
                    is_caught_up=is_caught_up, has_output=outbox.has_pending_output
                )
                if is_due and not outbox.is_committing and not self._has_reached_end():
                    self._commit_changes()
            self._commit_changes()
            outbox.complete_commit(wait=True)
            self._drain_notifications(0)
            return False
        finally:
            self._report_status()

    def _restore_offsets(
        self, cluster: ClusterAdmin, store: StateStore, records: Mapping[str, bytes]
    ) -> CommittedOffsets:
        """Restore the pipeline from `records`, if there are any, and return the input offsets."""
        topic = self._instance.names.input
        topic_info = cluster.get_topic(topic)
        if records:
            return store.restore_state(records, self._pipeline, topic, topic_info)
        offsets = resolve_start_offsets(cluster, topic, self._instance.options.start)
        return CommittedOffsets(topic, topic_info.topic_id, offsets)

    def _restore_rules_table(self, cluster: ClusterAdmin, topic: str, is_new: bool) -> None:
        """Read the rules `topic`, and keep the groups that are live or have a final snapshot."""
        rules = RulesTable(topic, restore_topic(cluster, topic, self._check_restore))
        groups = {*self._pipeline.miners, *self._offsets.final_snapshot_counts}
        self._outbox.attach_rules_table(rules, () if is_new else groups)
        self._pipeline.on_retire = self._outbox.delete_rules

    def _initialize_state(
        self, stale_keys: Iterable[str], initial_records: dict[str, bytes]
    ) -> None:
        """Commit the start offsets at once, or `latest` would move with each restart."""
        records = dict.fromkeys(stale_keys) | initial_records
        self._commit_state(records | self._pipeline.collect_state_changes())
        if self._instance.must_reset:
            self._outbox.complete_commit(wait=True)
            self._instance.must_reset = False
            _log.info("Deleted the stored state.")

    def _check_lease(self) -> None:
        self._instance.health.record_heartbeat()
        if not self._lease.is_leader:
            raise FencedError("another instance has taken over")

    def _check_restore(self) -> None:
        """End a blocked restore on a stop signal or a lost lease."""
        self._check_lease()
        if self._instance.stop_event.is_set():
            raise RetriableError("a stop signal arrived during the restore")

    def _check_liveness(self) -> None:
        """Raise on a lost lease or an outage. The publisher also calls this while it blocks."""
        self._check_lease()
        is_catching_up = self._source.get_lag() > MAX_BATCH_SIZE
        interval_s = _CATCH_UP_REFRESH_INTERVAL_S if is_catching_up else _REFRESH_INTERVAL_S
        if time.monotonic() - self._source.refreshed_at >= interval_s:
            self._source.refresh_end_offsets()

    def _tick_pipeline(self) -> None:
        self._pipeline.expect_partitions(self._source.offsets)
        if not self._stop_offsets:
            self._outbox.add_outputs(self._idle_timer.tick_live(), self._offsets)
        is_caught_up = not self._stop_offsets and not self._source.get_lag()
        self._notifier.release_held(self._pipeline.get_status().clock, is_caught_up=is_caught_up)
        self._report_status()

    def _process_batches(self) -> bool:
        """Mine one burst of batches. Return False if there was no input."""
        pipeline, outbox, has_input = self._pipeline, self._outbox, False
        is_full = pipeline.get_status().waiting > MAX_WAITING_EVENTS
        if is_full and self._stop_offsets:
            outbox.add_outputs(self._idle_timer.tick_bounded(self._stop_offsets), self._offsets)
        timeout_s = 0.002 if outbox.is_committing and outbox.has_pending_output else 0.05
        only_partition = pipeline.get_slowest_partition() if is_full else None
        for messages, events, read_at in self._batches.iter_batches(timeout_s, only_partition):
            pipeline.expect_partitions(self._source.offsets)
            outbox.dead_letters.retain_batch(messages)
            self._offsets.finished_with, has_input = None, True
            outputs = pipeline.push_batch(events, time.time_ns() // 1000)
            outbox.add_outputs(outputs, self._offsets, read_at)
        return has_input

    def _has_reached_end(self) -> bool:
        caught_up = self._source.get_caught_up_partitions(self._stop_offsets)
        return 0 < len(caught_up) == len(self._stop_offsets)

    def _commit_changes(self) -> None:
        """Begin a commit if there is new output or input, or a notification was delivered."""
        has_input = self._source.offsets != self._offsets.offsets
        if has_input or self._outbox.has_pending_output or self._notifier.has_unsaved_changes:
            started_at = time.monotonic()
            changes = self._pipeline.collect_state_changes()
            self._commit_timer.save_duration_s = time.monotonic() - started_at
            self._commit_state(changes)

    def _commit_state(self, changes: dict[str, bytes | None]) -> None:
        self._offsets.offsets = dict(self._source.offsets)
        self._outbox.begin_commit(changes, self._offsets, self._pipeline.get_status())
        self._commit_timer.committed_at = time.monotonic()

    def _finish_stream(self) -> None:
        """Publish the output of a replay's end, but store the state from before it."""
        changes = self._pipeline.collect_state_changes()
        options = repr(self._instance.config[MinerOptions].to_dict())
        if self._offsets.finished_with == options:
            _log.info("There is no new input since the last final snapshot.")
        else:
            self._outbox.add_final_outputs(self._pipeline.finish(), self._offsets)
            self._offsets.finished_with = options
        self._notifier.release_held(self._pipeline.get_status().clock)
        self._commit_state(changes)
        self._outbox.complete_commit(wait=True)
        timeout = self._instance.config[NotificationOptions].notify_timeout
        self._drain_notifications(parse_duration_us(timeout) / 1e6)
        status = self._pipeline.get_status()
        _log.info("%s", status.tally)
        if status.tally.rejected.total() and not status.tally.used and not status.transactions:
            raise InputError(
                f"no record is usable: topic {self._instance.names.dead_letters} has the reasons. "
                "To read the records again with other options, run once with --reset."
            )

    def _drain_notifications(self, timeout_s: float) -> None:
        """Wait for pending notifications, and commit the deliveries, so that none is repeated."""
        deadline = time.monotonic() + timeout_s
        while not self._notifier.wait_for_delivery(STOP_TIMEOUT_S):
            self._check_lease()
            if time.monotonic() >= deadline or self._instance.stop_event.is_set():
                break
        self._notifier.close()
        if self._notifier.has_unsaved_changes:
            self._commit_state({})
            self._outbox.complete_commit(wait=True)
        self._notifier.log_summary(is_stored=True)

    def _report_status(self) -> None:
        status, lag = self._pipeline.get_status(), self._source.get_lag()
        self._instance.metrics.report_status(status, lag)
        self._instance.metrics.report_backlogs(self._notifier.get_pending_counts())
        for sink in self._instance.sinks:
            sink.report_status(status, lag)
