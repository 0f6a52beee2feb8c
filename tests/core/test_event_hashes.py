"""The hashes of events, which stored state contains."""

import polars as pl

from streamminer.core import hash_events


def hash_naively(time, *columns):
    def mix_word(word):
        word = word * 0x2545F4914F6CDD1D % 2**64
        return word ^ word >> 32

    state = time
    for strings in columns:
        state = mix_word(state ^ 0x200)
        for word in (word for string in strings for word in [*string.encode(), 0x100]):
            state = mix_word(state ^ word)
    return (state + 2**63) % 2**64 - 2**63


def test_hashes_match_their_definition_for_strings_and_lists():
    events = pl.DataFrame({"time": [5, 6], "items": ["é", None], "session": ["ann", "bob"]})
    expected = [hash_naively(5, ["é"], ["ann"]), hash_naively(6, [], ["bob"])]
    assert hash_events(events).tolist() == expected
    assert hash_events(events.with_columns(items=pl.Series([["é"], []]))).tolist() == expected
