"""The state topic: the pipeline's records, and the stage's committed offsets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from streamminer.core.state import (
    MANIFEST_KEY,
    StaleRecordsError,
    StateChangelog,
    StateEntries,
    pack_json,
    translate_state_errors,
    unpack_json,
)
from streamminer.errors import StateError
from streamminer.pipeline import Pipeline
from streamminer_consumers.kafka.admin import ClusterAdmin, Offsets, TopicInfo
from streamminer_consumers.kafka.errors import RESET_HINT, BrokerError
from streamminer_consumers.kafka.scan import restore_topic
from streamminer_consumers.kafka.stage.publisher import Message

_STAGE_PREFIX = "stage:"


@dataclass
class CommittedOffsets:
    """The stage's position in its input topic.

    The offsets are kept here, because a consumer group's offsets expire, and can be moved
    independently of the window.
    """

    topic: str
    topic_id: str | None
    offsets: Offsets
    final_snapshot_counts: dict[str, int] = field(default_factory=dict)
    """By group, how many snapshots `until_end` has published beyond the stored state."""
    final_dead_letters: list[list[int]] = field(default_factory=list)
    """The partition and offset of each record that `until_end` has rejected beyond that state."""
    finished_with: str | None = None
    """The mining options of the last final snapshot, if no input has been read since."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the JSON form of `to_dict`."""
        return cls(
            topic=stored["topic"],
            topic_id=stored["identity"],
            offsets={int(key): int(offset) for key, offset in stored["offsets"].items()},
            final_snapshot_counts=stored.get("finals", {}),
            final_dead_letters=stored.get("final_letters", []),
            finished_with=stored.get("finished_with"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "topic": self.topic,
            "identity": self.topic_id,
            "offsets": self.offsets,
            "finals": self.final_snapshot_counts,
            "final_letters": self.final_dead_letters,
            "finished_with": self.finished_with,
        }


class StateStore:
    """Converts pipeline state and committed offsets to and from the records of `topic`.

    The offsets are stored with a copy of the pipeline's manifest. A topic truncated or copied in
    mid-transaction could otherwise pair one commit's window with another's offsets.
    """

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._changelog, self._manifest = StateChangelog(), b""
        self.restored_entries: Mapping[str, bytes] = {}
        """The stage's own entries, as `restore_state` found them."""

    def read_records(
        self, cluster: ClusterAdmin, on_wait: Callable[[], object]
    ) -> dict[str, bytes]:
        """Return the latest value of each key. Earlier writers must have been fenced.

        `on_wait` is called repeatedly while an open transaction blocks the read, and may raise.
        """
        values = restore_topic(cluster, self._topic, on_wait)
        records = {key.decode(errors="replace"): value for key, value in values.items()}
        if records and not any(key.startswith(_STAGE_PREFIX) for key in records):
            raise BrokerError(
                f"{self._topic} contains records of another program: choose another state_topic"
            )
        return records

    def restore_state(
        self, records: Mapping[str, bytes], pipeline: Pipeline, topic: str, topic_info: TopicInfo
    ) -> CommittedOffsets:
        """Restore `records` into a new `pipeline` that will read `topic`. Raises `StateError`."""
        stage_records = {
            k.removeprefix(_STAGE_PREFIX): v
            for k, v in records.items()
            if k.startswith(_STAGE_PREFIX)
        }
        try:
            with translate_state_errors():
                entries = self.restored_entries = self._changelog.load_records(stage_records)
                offsets = CommittedOffsets.from_dict(unpack_json(entries["bookmark"]))
            if offsets.topic != topic:
                raise StateError(f"the stored state is for topic {offsets.topic}, got {topic}")
            if offsets.topic_id and topic_info.topic_id not in (None, offsets.topic_id):
                raise StateError(f"topic {topic} was recreated since the state was stored")
            pipeline.restore_state(
                {k: v for k, v in records.items() if not k.startswith(_STAGE_PREFIX)}
            )
            self._manifest = records[MANIFEST_KEY]
            if entries.get("beside", self._manifest) != self._manifest:
                raise StateError("the stored offsets and window are from different commits")
        except StaleRecordsError as error:
            raise StateError(
                f"{self._topic}: {error}. The leader replica probably missed tombstones, so the "
                "state may be intact: make another replica the leader, and start again."
            ) from None
        except StateError as error:
            raise StateError(f"{self._topic}: {error}. {RESET_HINT}") from None
        return offsets

    def compute_changes(
        self,
        state: Mapping[str, bytes | None],
        offsets: CommittedOffsets,
        notifications: StateEntries | None = None,
    ) -> dict[str, bytes | None]:
        """Return the pipeline's changed records `state`, plus those of the other arguments."""
        self._manifest = state.get(MANIFEST_KEY) or self._manifest
        stage_records: StateEntries = {
            "bookmark": pack_json(offsets.to_dict()),
            "beside": self._manifest,
            **(notifications or {}),
        }
        return {
            **state,
            **{
                _STAGE_PREFIX + k: v
                for k, v in self._changelog.compute_changes(stage_records).items()
            },
        }

    def build_messages(self, changes: Mapping[str, bytes | None]) -> Iterator[Message]:
        """Return `changes` as messages for partition 0, however many partitions there are."""
        return (Message(self._topic, key.encode(), value, 0) for key, value in changes.items())
