"""The stored form of a state: versioned, checksummed records that are written only on change.

A record's key is an entry's key, `#` and a chunk index. Its value is `SMST`, the format version
(2 bytes), the CRC-32 of the key and the chunk (4 bytes), both big-endian, and the chunk. The record
`manifest` holds the number of live records and the sum of their checksums, so that a missing or
outdated record is detected.

Since format 2, the manifest's `index` has the chunk count of each of the entries `manifest/0`,
`manifest/1` and so on, which map every other live entry to its chunk count. A record that they do
not list is not state: a replica that missed a tombstone still serves the deleted key.
"""

import struct
import zlib
from collections import Counter
from collections.abc import Mapping

from streamminer.core.state.entries import StateEntries, pack_json, unpack_json
from streamminer.errors import StateError

FORMAT_VERSION = 2
MAX_CHUNK_BYTES = 900_000
"""The maximum payload of a record, which is within the default message limit of brokers."""

MANIFEST_KEY = "manifest"
"""The key of the record that changes whenever any other does."""

_HEADER = struct.Struct(">4sHI")
_MAGIC = b"SMST"
_NAMES_PER_BUCKET = 128


class StaleRecordsError(StateError):
    """A state of format 1 has more records than its manifest counts, and may be intact."""


class StateChangelog:
    """Tracks the stored checksums, and converts a complete state to the changed records."""

    def __init__(self) -> None:
        self._checksums: dict[str, list[int]] = {}
        self._stale_keys: list[str] = []

    def compute_changes(self, entries: StateEntries) -> dict[str, bytes | None]:
        """Return the records to write for `entries`; None deletes one. Store them atomically."""
        records: dict[str, bytes | None] = dict.fromkeys(self._stale_keys)
        previous_checksums, self._checksums, self._stale_keys = self._checksums, {}, []
        records |= self._encode_changed_entries(entries, previous_checksums)
        index = _build_index({name: len(sums) for name, sums in self._checksums.items()})
        records |= self._encode_changed_entries(index, previous_checksums)
        for name, stored in previous_checksums.items():
            for chunk_index in range(len(self._checksums.get(name, [])), len(stored)):
                records[f"{name}#{chunk_index}"] = None
        if records:
            manifest = self._build_manifest() | {
                "index": [len(self._checksums[name]) for name in index]
            }
            records[MANIFEST_KEY] = _encode_record(MANIFEST_KEY, pack_json(manifest))[1]
        return records

    def load_records(self, records: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return the entries that the manifest lists; raise `StateError` if any is invalid.

        Other `records` are ignored. The next `compute_changes` deletes those that are state records.
        """
        self._checksums, manifest = {}, unpack_json(_read_record(records, MANIFEST_KEY)[1])
        if "index" in manifest:
            chunk_counts: dict[str, int] = {}
            for bucket, chunk_count in enumerate(manifest["index"]):
                packed = self._read_entry(records, f"{MANIFEST_KEY}/{bucket}", chunk_count)
                chunk_counts |= unpack_json(packed)
        else:
            chunk_counts = _count_format_1_chunks(records, manifest["records"])
        entries = {name: self._read_entry(records, name, n) for name, n in chunk_counts.items()}
        if any(manifest[name] != found for name, found in self._build_manifest().items()):
            raise StateError("the state manifest and the records are of different commits")
        live_keys = {
            f"{name}#{n}" for name, sums in self._checksums.items() for n in range(len(sums))
        }
        unlisted_keys = sorted(records.keys() - live_keys - {MANIFEST_KEY})
        self._stale_keys = [key for key in unlisted_keys if records[key].startswith(_MAGIC)]
        return entries

    def _encode_changed_entries(
        self, entries: StateEntries, previous_checksums: Mapping[str, list[int]]
    ) -> dict[str, bytes]:
        """Record the checksums of `entries`, and return the records whose checksums are new."""
        records = {}
        for name, entry in entries.items():
            stored = previous_checksums.get(name, [])
            if callable(entry) and stored:
                self._checksums[name] = stored
                continue
            data = entry() if callable(entry) else entry
            checksums = self._checksums[name] = []
            for chunk_index, start in enumerate(range(0, len(data) or 1, MAX_CHUNK_BYTES)):
                checksum, record = _encode_record(
                    f"{name}#{chunk_index}", data[start : start + MAX_CHUNK_BYTES]
                )
                checksums.append(checksum)
                if stored[chunk_index : chunk_index + 1] != [checksum]:
                    records[f"{name}#{chunk_index}"] = record
        return records

    def _read_entry(self, records: Mapping[str, bytes], name: str, chunk_count: int) -> bytes:
        """Join the chunks of the entry `name`, and record their checksums."""
        chunks = [
            _read_record(records, f"{name}#{chunk_index}") for chunk_index in range(chunk_count)
        ]
        self._checksums[name] = [checksum for checksum, _ in chunks]
        return b"".join(chunk for _, chunk in chunks)

    def _build_manifest(self) -> dict[str, int]:
        checksums = self._checksums.values()
        return {"records": sum(map(len, checksums)), "checksum": sum(map(sum, checksums))}


def _build_index(chunk_counts: Mapping[str, int]) -> StateEntries:
    """Hash the entry names into buckets, so that a new name rewrites only one bucket."""
    bucket_count = 1 << (len(chunk_counts) // _NAMES_PER_BUCKET).bit_length()
    buckets: list[dict[str, int]] = [{} for _ in range(bucket_count)]
    for name in sorted(chunk_counts):
        buckets[_compute_checksum(name, b"") % bucket_count][name] = chunk_counts[name]
    return {
        f"{MANIFEST_KEY}/{chunk_index}": pack_json(bucket)
        for chunk_index, bucket in enumerate(buckets)
    }


def _count_format_1_chunks(records: Mapping[str, bytes], expected_count: int) -> Counter[str]:
    """Count each entry's chunks. Format 1 has no index, so every record counts as live."""
    chunk_counts = Counter(
        key.rpartition("#")[0]
        for key, record in records.items()
        if key != MANIFEST_KEY and record.startswith(_MAGIC)
    )
    if (found_count := chunk_counts.total()) != expected_count:
        error = StaleRecordsError if found_count > expected_count else StateError
        raise error(f"the state manifest lists {expected_count:,} records, found {found_count:,}")
    return chunk_counts


def _read_record(records: Mapping[str, bytes], key: str) -> tuple[int, bytes]:
    if key not in records:
        raise StateError(f"the stored state is incomplete: the record {key!r:.80} is missing")
    return _decode_record(key, records[key])


def _compute_checksum(key: str, chunk: bytes) -> int:
    return zlib.crc32(chunk, zlib.crc32(key.encode(errors="replace")))


def _encode_record(key: str, chunk: bytes) -> tuple[int, bytes]:
    checksum = _compute_checksum(key, chunk)
    return checksum, _HEADER.pack(_MAGIC, FORMAT_VERSION, checksum) + chunk


def _decode_record(key: str, record: bytes) -> tuple[int, bytes]:
    if len(record) < _HEADER.size or not record.startswith(_MAGIC):
        raise StateError(f"the stored record {key!r:.80} is not streamminer's state")
    _, version, checksum = _HEADER.unpack_from(record)
    if not 1 <= version <= FORMAT_VERSION:
        raise StateError(
            f"the state has format {version}, and this release reads 1 to {FORMAT_VERSION}"
        )
    if _compute_checksum(key, record[_HEADER.size :]) != checksum:
        raise StateError(f"the stored record {key!r:.80} is damaged: its checksum does not match")
    return checksum, record[_HEADER.size :]
