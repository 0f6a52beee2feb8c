"""Interning of item names as small integer ids, which are reused once they are freed."""

import secrets
from typing import NamedTuple

import numpy as np

from streamminer.core.arrays.arrow import StringArray
from streamminer.core.arrays.growth import ensure_capacity
from streamminer.core.arrays.intrinsics import load_word, prefetch, wrapping_multiply
from streamminer.core.arrays.jit import (
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    inline_kernel,
    kernel,
    to_int64,
    to_uint64,
)
from streamminer.core.arrays.ragged import RaggedArray, compute_offsets
from streamminer.core.baskets.batch import Baskets

_SLOT = np.dtype([("key", np.int64), ("length", np.int32), ("id", np.int32)], align=True)
_PREFETCH_BATCH_SIZE = 128
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class _NameHeap(NamedTuple):
    """The name of id `i` is `heap[starts[i]:starts[i] + lengths[i]]`. A free id has length 0."""

    starts: Int64Array
    lengths: Int32Array
    heap: ByteArray


class Vocabulary:
    """Maps UTF-8 names to ids with an open-addressing hash table.

    A name of up to eight bytes is its own key, so a lookup takes one memory access. A longer name's
    key is a hash, and a match is confirmed by comparing the bytes.
    """

    def __init__(self) -> None:
        self.size = 0
        """The number of names."""
        self._seed = secrets.randbits(62)  # Names are untrusted, so prevent hash flooding.
        self._table = np.zeros(0, _SLOT)
        self._heap = _NameHeap(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.uint8))
        self._heap_end = 0
        self._free_ids: Int64Array = np.zeros(0, np.int64)
        self._rebuild_table(256)

    @property
    def capacity(self) -> int:
        """The exclusive upper bound of the ids."""
        return len(self._heap.starts)

    def intern_names(self, names: StringArray) -> Int32Array:
        """Return the id of each of `names`, assigning free ids to new ones. No name may be empty."""
        ids, interned_count = np.empty(names.size, np.int32), 0
        while True:
            interned_count, used_id_count, self._heap_end = _intern_names(
                names,
                ids,
                interned_count,
                self._table,
                self._seed,
                self._heap,
                self._heap_end,
                self._free_ids,
            )
            self._free_ids = self._free_ids[used_id_count:]
            self.size += used_id_count
            if interned_count == names.size:
                return ids
            if not len(self._free_ids):
                self._rebuild_table(2 * self.capacity)
            required_bytes = (
                self._heap_end
                + int(names.offsets[interned_count + 1] - names.offsets[interned_count])
                + 8
            )
            self._heap = self._heap._replace(heap=ensure_capacity(self._heap.heap, required_bytes))

    def intern_baskets(self, baskets: Baskets) -> RaggedArray:
        """Return `baskets` as rows of ids, each followed by the ids of its context items."""
        offsets, context = baskets.offsets - baskets.offsets[0], baskets.context
        rows = RaggedArray(offsets, self.intern_names(baskets.get_items()))
        return rows if context is None else rows.concatenate_rowwise(self.intern_baskets(context))

    def get_baskets(self, offsets: Int64Array, ids: Int32Array) -> Baskets:
        """Return the rows of `ids` as baskets of names. `offsets` need not start at 0."""
        names = self.get_names(ids[offsets[0] : offsets[-1]].astype(np.int64))
        return Baskets(offsets - offsets[0], names)

    def get_names(self, ids: Int64Array) -> StringArray:
        """Return the name of each of `ids`."""
        offsets = compute_offsets(self._heap.lengths[ids])
        data = np.zeros(offsets[-1] + 8, np.uint8)
        _copy_names(self._heap, ids, StringArray(offsets, data))
        return StringArray(offsets, data)

    def keep_only(self, mask: BoolArray) -> None:
        """Remove the names of the ids where `mask` is false, and free those ids."""
        starts, lengths, _ = self._heap
        lengths[~mask] = 0
        offsets, heap = self.get_names(np.arange(self.capacity))
        starts[:] = offsets[:-1]
        self._heap, self._heap_end = _NameHeap(starts, lengths, heap), int(offsets[-1])
        self.size = int(np.count_nonzero(lengths))
        self._rebuild_table(self.capacity)

    def _rebuild_table(self, capacity: int) -> None:
        starts, lengths, heap = self._heap
        padding = (0, capacity - self.capacity)
        self._heap = _NameHeap(np.pad(starts, padding), np.pad(lengths, padding), heap)
        self._free_ids = np.flatnonzero(self._heap.lengths == 0)
        old_table, self._table = self._table, np.zeros(2 * capacity, _SLOT)
        _rehash_table(old_table, self._table, self._seed, self._heap.lengths)


@inline_kernel
def _mix_hash(word: int, seed: int) -> int:
    word = wrapping_multiply(word ^ seed, _HASH_MULTIPLIER)
    return wrapping_multiply(word ^ (word >> 32), _HASH_MULTIPLIER)


@inline_kernel
def _compute_slot(key: int, seed: int, slot_count: int) -> int:
    return (_mix_hash(key ^ (key >> 32), seed) >> 32) & (slot_count - 1)


@kernel
def _prefetch_slots(
    names: StringArray,
    first: int,
    table: np.ndarray,
    seed: int,
    keys: Int64Array,
    slots: Int64Array,
) -> None:
    """Fill `keys` and `slots` for the names from `first` on, and prefetch those table slots."""
    offsets, data = names
    for batch_index in range(min(len(keys), len(offsets) - 1 - first)):
        start = offsets[to_uint64(first + batch_index)]
        length = offsets[to_uint64(first + batch_index + 1)] - start
        if length > 8:
            key = _mix_hash(load_word(data, start + length - 8), seed)
            for position in range(start, start + length - 8, 8):
                key = _mix_hash(load_word(data, position), key ^ (key >> 29))
        elif start + 8 <= len(data):
            key = load_word(data, start) << (64 - 8 * length)
        else:
            key = 0
            for position in range(length):
                key |= to_int64(data[start + position]) << (8 * (8 - length + position))
        keys[batch_index], slots[batch_index] = key, _compute_slot(key, seed, len(table))
        prefetch(table, slots[batch_index])


@kernel
def _intern_names(
    names: StringArray,
    ids: Int32Array,
    first: int,
    table: np.ndarray,
    seed: int,
    name_heap: _NameHeap,
    heap_end: int,
    free_ids: Int64Array,
) -> tuple[int, int, int]:
    """Fill `ids` from index `first` on, until the names, `free_ids` or the heap are exhausted.

    Returns the next index, the number of `free_ids` used, and the new `heap_end`. The table uses
    linear probing and is at most half full. An empty slot has length 0.
    """
    offsets, data = names
    starts, lengths, heap = name_heap
    mask, used_id_count = len(table) - 1, 0
    keys, slots = np.empty(_PREFETCH_BATCH_SIZE, np.int64), np.empty(_PREFETCH_BATCH_SIZE, np.int64)
    for index in range(first, len(ids)):
        batch_index = to_uint64((index - first) & (_PREFETCH_BATCH_SIZE - 1))
        if batch_index == 0:
            _prefetch_slots(names, index, table, seed, keys, slots)
        start, key, slot = (
            offsets[to_uint64(index)],
            keys[batch_index],
            to_uint64(slots[batch_index]),
        )
        length = offsets[to_uint64(index + 1)] - start
        while table[slot]["length"]:
            if table[slot]["key"] == key and table[slot]["length"] == length:
                if length <= 8:
                    break
                heap_start, difference = starts[table[slot]["id"]], 0
                for position in range(0, length - 8, 8):
                    difference |= load_word(data, start + position) ^ load_word(
                        heap, heap_start + position
                    )
                difference |= load_word(data, start + length - 8) ^ load_word(
                    heap, heap_start + length - 8
                )
                if not difference:
                    break
            slot = to_uint64((to_int64(slot) + 1) & mask)
        else:
            if used_id_count == len(free_ids) or heap_end + length > len(heap):
                return index, used_id_count, heap_end
            new_id = free_ids[used_id_count]
            table[slot]["key"], table[slot]["length"], table[slot]["id"] = key, length, new_id
            starts[new_id], lengths[new_id] = heap_end, length
            for position in range(length):
                heap[heap_end + position] = data[start + position]
            heap_end, used_id_count = heap_end + length, used_id_count + 1
        ids[to_uint64(index)] = table[slot]["id"]
    return len(ids), used_id_count, heap_end


@kernel
def _rehash_table(old_table: np.ndarray, table: np.ndarray, seed: int, lengths: Int32Array) -> None:
    """Insert into `table` the entries of `old_table` whose ids have nonzero `lengths`."""
    mask = len(table) - 1
    for entry in old_table:
        if entry["length"] and lengths[entry["id"]]:
            slot = _compute_slot(entry["key"], seed, len(table))
            while table[slot]["length"]:
                slot = (slot + 1) & mask
            table[slot] = entry


@kernel
def _copy_names(name_heap: _NameHeap, ids: Int64Array, names: StringArray) -> None:
    """Copy the names of `ids` into `names.data`, at the precomputed `names.offsets`."""
    starts, lengths, heap = name_heap
    offsets, data = names
    for index, item_id in enumerate(ids):
        for position in range(lengths[item_id]):
            data[offsets[index] + position] = heap[starts[item_id] + position]
