"""The state codec: checksummed key-value records that are written only when they change."""

from streamminer.core.state.changelog import MANIFEST_KEY, StaleRecordsError, StateChangelog
from streamminer.core.state.entries import (
    StateEntries,
    add_prefix,
    hash_json,
    iter_segments,
    pack_frame,
    pack_json,
    select_prefix,
    translate_state_errors,
    unpack_frame,
    unpack_json,
)

__all__ = [
    "MANIFEST_KEY",
    "StaleRecordsError",
    "StateChangelog",
    "StateEntries",
    "add_prefix",
    "hash_json",
    "iter_segments",
    "pack_frame",
    "pack_json",
    "select_prefix",
    "translate_state_errors",
    "unpack_frame",
    "unpack_json",
]
