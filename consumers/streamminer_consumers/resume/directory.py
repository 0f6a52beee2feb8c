"""A state directory: the records of the state topic, in one SQLite database."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from streamminer.core.state import (
    StateChangelog,
    StateEntries,
    translate_state_errors,
)
from streamminer.errors import StateError

DATABASE_NAME = "state.sqlite3"
_REPLAY_PREFIX = "replay:"


class StateDirectory:
    """Stores a pipeline's records and the replay's own entries, and commits both atomically.

    A writer holds an exclusive lock until it closes or its process ends. Readers share a lock.
    """

    def __init__(self, path: str, *, is_writer: bool) -> None:
        self.path, self._changelog = Path(path), StateChangelog()
        if is_writer:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (self.path / DATABASE_NAME).is_file():
            raise StateError(f"{path} has no {DATABASE_NAME}: create it with replay --state-dir")
        with self.translate_errors():
            self._database = sqlite3.connect(self.path / DATABASE_NAME, timeout=0.5)
            try:
                if is_writer:
                    self._database.executescript(
                        "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                        "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB);"
                        "COMMIT;"
                    )
            except BaseException:
                self.close()
                raise

    def read_state(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """Return the pipeline's records and the replay's entries. Both are empty if it is new."""
        with self.translate_errors():
            records = dict(self._database.execute("SELECT key, value FROM records"))
            if not records:
                return {}, {}
            replay_keys = [key for key in records if key.startswith(_REPLAY_PREFIX)]
            own = {key.removeprefix(_REPLAY_PREFIX): records.pop(key) for key in replay_keys}
            with translate_state_errors():
                return records, self._changelog.load_records(own)

    def commit_state(self, changes: Mapping[str, bytes | None], entries: StateEntries) -> None:
        """Store the pipeline's `changes` and all the replay's `entries` in one transaction."""
        own = self._changelog.compute_changes(entries)
        changes = {**changes, **{_REPLAY_PREFIX + key: record for key, record in own.items()}}
        with self.translate_errors(), self._database:
            for key, record in changes.items():
                if record is None:
                    self._database.execute("DELETE FROM records WHERE key = ?", (key,))
                else:
                    self._database.execute("REPLACE INTO records VALUES (?, ?)", (key, record))

    def close(self) -> None:
        """Release the lock."""
        self._database.close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise database and state errors as a `StateError` that names the directory."""
        try:
            yield
        except (sqlite3.Error, StateError) as error:
            is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            reason = "another process is using it" if is_locked else error
            raise StateError(f"state directory {self.path}: {reason}") from None
