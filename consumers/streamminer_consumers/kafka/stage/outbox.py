"""The assembly of snapshots, alerts, dead letters, state and offsets into Kafka transactions."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace

from streamminer.core.state import pack_json
from streamminer.pipeline import PipelineOutput, PipelineStatus
from streamminer.snapshot import Alert, Snapshot
from streamminer_consumers.kafka.rules_topic import RuleMessage, RulesTable
from streamminer_consumers.kafka.snapshot_messages import MAX_MESSAGE_BYTES, split_snapshot
from streamminer_consumers.kafka.stage.dead_letters import DeadLetterQueue
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.kafka.stage.publisher import Message, TransactionalPublisher
from streamminer_consumers.kafka.stage.store import CommittedOffsets, StateStore
from streamminer_consumers.monitoring import SnapshotMetrics
from streamminer_consumers.notifications import Notifier
from streamminer_consumers.options.kafka import StageNames
from streamminer_consumers.sinks import publish_output

_MAX_TEXT_LENGTH = 1_000
"""The characters of its summary and of each segment value that a truncated alert keeps."""


@dataclass
class _Transaction:
    snapshot_metrics: list[SnapshotMetrics] = field(default_factory=list)
    alert_count: int = 0
    """The number of alerts raised between checkpoints."""
    outputs: list[PipelineOutput] = field(default_factory=list)
    """Kept only if there are sinks."""
    has_other_output: bool = False
    """Whether there are dead letters or rule messages."""
    committed: threading.Event = field(default_factory=threading.Event)


class Outbox:
    """Fills one transaction while the previous one commits. Sinks get only committed output."""

    def __init__(
        self, publisher: TransactionalPublisher, store: StateStore, instance: StageInstance
    ) -> None:
        self._publisher, self._store, self._names = publisher, store, instance.names
        self._metrics, self._sinks = instance.metrics, instance.sinks
        self.dead_letters = DeadLetterQueue(
            instance.names, copy_values=instance.options.dead_letter_values
        )
        self._rules: RulesTable | None = None  # Only the publisher's thread updates it.
        self.notifier = Notifier(instance.targets, instance.metrics.record_notification)
        self._open = _Transaction()
        self._committing: _Transaction | None = None

    @property
    def has_pending_output(self) -> bool:
        """Whether the open transaction has output that consumers are waiting for."""
        return self.notifier.has_unsaved_alerts or bool(
            self._open.snapshot_metrics or self._open.alert_count or self._open.has_other_output
        )

    @property
    def is_committing(self) -> bool:
        """Whether a commit was in progress at the last call of `complete_commit`."""
        return self._committing is not None

    def attach_rules_table(self, rules: RulesTable, groups: Collection[str | None]) -> None:
        """Maintain `rules` from now on, and delete the rules that are in none of `groups`."""
        self._rules = rules
        self._send_rules(rules.retain_groups(groups))

    def delete_rules(self, group: str) -> None:
        """Delete the rules of the retired `group` from the rules topic, if there is one."""
        if self._rules:
            self._send_rules(self._rules.delete_group(group))

    def add_outputs(
        self,
        outputs: Iterable[PipelineOutput],
        offsets: CommittedOffsets,
        read_at: float | None = None,
    ) -> None:
        """Send the pipeline's `outputs` as they are mined, and then the pending dead letters.

        `read_at` is the monotonic time at which their input was read; by default, now.
        """
        read_at = read_at or time.monotonic()
        for output in outputs:
            if final_count := offsets.final_snapshot_counts.get(output.group or ""):
                output = _renumber_output(output, output.sequence + final_count)
            self._publisher.send_messages(_build_messages(output, self._names))
            self.notifier.add_alerts([output] if isinstance(output, Alert) else output.alerts)
            if isinstance(output, Alert):
                self._open.alert_count += 1
            else:
                self._open.snapshot_metrics.append(SnapshotMetrics.from_snapshot(output, read_at))
                if self._rules:
                    self._send_rules(self._rules.apply_snapshot(output))
            self._open.outputs += [output] if self._sinks else []
        queue = self.dead_letters
        if queue.rejections and offsets.final_dead_letters:
            published = set(map(tuple, offsets.final_dead_letters))
            queue.rejections = [r for r in queue.rejections if r[:2] not in published]
        if queue.rejections:
            self._publisher.send_messages(queue.drain_messages())
            self._open.has_other_output = True

    def add_final_outputs(
        self, outputs: Iterable[PipelineOutput], offsets: CommittedOffsets
    ) -> None:
        """Send `outputs` that lie beyond the stored state, and record them in `offsets`.

        A later run then repeats neither their sequence numbers nor their dead letters.
        """
        snapshot_counts = Counter(offsets.final_snapshot_counts)
        rejected: list[list[int]] = []

        def count_outputs() -> Iterator[PipelineOutput]:
            for output in outputs:
                snapshot_counts[output.group or ""] += isinstance(output, Snapshot)
                yield output
            rejected.extend([r.partition, r.offset] for r in self.dead_letters.rejections)

        self.add_outputs(count_outputs(), offsets)
        offsets.final_snapshot_counts, offsets.final_dead_letters = +snapshot_counts, rejected

    def begin_commit(
        self, state: Mapping[str, bytes | None], offsets: CommittedOffsets, status: PipelineStatus
    ) -> None:
        """Begin to commit the open transaction, with the changed `state` records and `offsets`."""
        self.complete_commit(wait=True)
        transaction, tally = self._open, deepcopy(status.tally)
        changes = self._store.compute_changes(state, offsets, self.notifier.save_state())
        notification_sequence = self.notifier.sequence
        self._committing, self._open = transaction, _Transaction()

        def on_commit() -> None:
            self._metrics.record_commit(tally, transaction.snapshot_metrics, changes)
            self._metrics.record_alerts(transaction.alert_count)
            self.notifier.commit_sequence(notification_sequence)
            transaction.committed.set()

        self._publisher.send_messages(self._store.build_messages(changes))
        self._publisher.commit_transaction(dict(offsets.offsets), on_commit)

    def complete_commit(self, *, wait: bool = False) -> None:
        """Pass a finished commit's output to the sinks. Raises if the publisher has failed."""
        self._publisher.raise_if_failed()
        if (transaction := self._committing) is None:
            return
        if wait:
            self._publisher.wait_for(transaction.committed)
        if transaction.committed.is_set():
            self._committing = None
            for output in transaction.outputs:
                publish_output(output, self._sinks)

    def _send_rules(self, messages: Iterable[RuleMessage]) -> None:
        topic = str(self._names.rules)
        self._publisher.send_messages(Message(topic, key, value) for key, value in messages)
        self._open.has_other_output = True


def _renumber_output(output: PipelineOutput, sequence: int) -> PipelineOutput:
    if isinstance(output, Alert):
        return replace(output, sequence=sequence)
    alerts = tuple(replace(alert, sequence=sequence) for alert in output.alerts)
    return replace(output, sequence=sequence, alerts=alerts)


def _build_messages(output: PipelineOutput, names: StageNames) -> Iterator[Message]:
    key = (output.group or "").encode()
    for part in split_snapshot(output) if isinstance(output, Snapshot) else ():
        yield Message(names.output, key, part)
    alerts = output.alerts if isinstance(output, Snapshot) else (output,)
    for alert in alerts if names.alerts else ():
        yield Message(str(names.alerts), key, _encode_alert(alert))


def _encode_alert(alert: Alert) -> bytes:
    """Serialize `alert`, without its items if it would exceed `MAX_MESSAGE_BYTES`."""
    if len(message := alert.to_json().encode()) <= MAX_MESSAGE_BYTES:
        return message
    logging.getLogger("streamminer").warning(
        "An alert of %d bytes exceeds the message size limit, and is sent without its items.",
        len(message),
    )
    segment = {name: value[:_MAX_TEXT_LENGTH] for name, value in alert.segment.items()}
    alert = replace(alert, antecedent=(), consequent=(), related=(), segment=segment)
    changes = {"summary": alert.summary[:_MAX_TEXT_LENGTH], "truncated": True}
    return pack_json(alert.to_dict() | changes)
