"""Bulk reading and writing, with either client library. kafka-python does everything else."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol, cast

from streamminer.errors import OptionError
from streamminer.sources import MessageBatch
from streamminer_consumers.kafka.admin import Offsets
from streamminer_consumers.kafka.settings import ClientSettings


class Reader(Protocol):
    """Reads a topic's committed records, with their header `header_name`. Raises `BrokerError`."""

    def assign_offsets(self, offsets: Offsets) -> None:
        """Read only the partitions in `offsets` from now on, starting at those offsets."""

    def read_batch(self, max_count: int, timeout_s: float) -> tuple[MessageBatch | None, Offsets]:
        """Return up to `max_count` messages, and the next offset of each partition that advanced.

        It waits up to `timeout_s` for the first message. An offset also advances
        past transaction markers and aborted records.
        """

    def close(self) -> None:
        """Close the connection."""


class Writer(Protocol):
    """Writes records to a topic, in order and exactly once. Raises `BrokerError`."""

    def write_batch(self, values: list[bytes], partition: int, timestamp_ms: int) -> None:
        """Send `values` to `partition`, all with the timestamp `timestamp_ms`."""

    def flush(self) -> None:
        """Wait until the brokers have acknowledged every record."""

    def close(self) -> None:
        """Close the connection."""


class Client(Protocol):
    """The interface of the modules `python` and `confluent`."""

    NAME: str

    def Reader(
        self,
        settings: ClientSettings,
        topic: str,
        with_timestamps: bool,
        group: str,
        header_name: str | None = None,
    ) -> Reader: ...

    def Writer(self, settings: ClientSettings, topic: str) -> Writer: ...


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which otherwise doubles the cost of each message object."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def extract_header(header_lists: Iterable[Any], name: str | None) -> list[bytes | None] | None:
    """Return the last value of the header `name` in each of `header_lists`, if a name is given."""
    if name is None:
        return None
    return [dict(headers).get(name) if headers else None for headers in header_lists]


def choose_client(settings: ClientSettings) -> Client:
    """Return the client that `settings` names or, for `auto`, the fastest usable one."""
    is_installed = find_spec("confluent_kafka") is not None
    if settings.client == "confluent-kafka" and not is_installed:
        raise OptionError(
            "confluent-kafka is not installed: install streamminer with the extra [fast]"
        )
    use_confluent = settings.client == "confluent-kafka" or (
        settings.client == "auto" and is_installed and settings.supports_confluent
    )
    return cast(Client, import_module(f"{__name__}.{'confluent' if use_confluent else 'python'}"))
