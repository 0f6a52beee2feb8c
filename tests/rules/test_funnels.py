import random
from collections import deque

import pytest

from streamminer import RuleMiner
from streamminer.core.arrays import RaggedArray
from streamminer.errors import OptionError
from streamminer.options.answers import parse_funnel
from streamminer.rules.funnels import MAX_SEGMENTS
from tests.rules.naive_funnels import FunnelWindow, count_funnel

PATTERNS = ["/a", "/b", "/p/*", "/p/?", "*", "/é[1]", "/absent", "*1"]
FIELDS = ["device", "country"]


def generate_transactions(rng, count, epoch=0):
    pages = ["/a", "/b", "/é[1]", f"/p/{epoch}", f"/p/{epoch + 9}", f"/other{epoch}"]
    segments = [f"device={epoch}", "device=a=b", f"country=é{epoch}", "country=de", "unknown=1"]
    return [
        (rng.choices(pages, k=rng.randrange(7)), rng.sample(segments, rng.randrange(4)))
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_counts_equal_recount_while_ids_are_recycled(seed):
    rng = random.Random(seed)
    funnels = [rng.choices(PATTERNS, k=rng.randint(2, 4)) for _ in range(rng.randint(1, 3))]
    window, batches = FunnelWindow(funnels, FIELDS), deque()
    for epoch in range(12):
        batches.append(generate_transactions(rng, rng.randrange(10), epoch))
        window.append_batch(batches[-1])
        while batches and rng.random() < 0.45:
            batches.popleft()
            window.evict_batch()
        if rng.random() < 0.6:
            window.recycle_ids()
        transactions, limit = [t for batch in batches for t in batch], rng.choice([1, 2, None])
        expected = [count_funnel(steps, transactions, FIELDS, limit) for steps in funnels]
        assert window.counter.get_funnels(limit) == expected


def test_one_click_satisfies_one_step_and_offsets_need_not_start_at_zero():
    window = FunnelWindow([["/p/*", "/p/*", "/cart"]])
    rows = window.encode_rows([["/p/0"], ["/p/1", "/cart"], ["/p/1", "/p/1", "/x", "/cart"]])
    window.counter.add_rows(RaggedArray(rows.offsets[1:], rows.values))
    assert window.counter.get_funnels()[0].counts == (2, 1, 1)


def test_segments_of_high_cardinality_field_are_bounded():
    window = FunnelWindow([["/a", "/b"]], ["user"])
    users = [*range(50_000), 777, 777]
    window.append_batch([(["/a"], [f"user={user}"]) for user in users])
    (funnel,) = window.counter.get_funnels()
    assert funnel.counts == (50_002, 0)
    assert len(funnel.segments) == MAX_SEGMENTS
    assert [(s.value, s.counts) for s in funnel.segments[:2]] == [("777", (3, 0)), ("0", (1, 0))]


def test_segment_rows_must_match_click_rows():
    window = FunnelWindow([["/a", "/b"]], ["user"])
    with pytest.raises(ValueError, match="segments must have 1 rows, got 0"):
        window.counter.add_rows(window.encode_rows([["/a"]]), window.encode_rows([]))


@pytest.mark.parametrize("text", ["a b -> c-d -> *", "a b->c-d->*", " a b → c-d\t→ * "])
def test_parser_ignores_whitespace_around_steps(text):
    assert parse_funnel(text) == ("a b", "c-d", "*")


@pytest.mark.parametrize("text", [" ", "/a", "/a, /b", "/a ->", "-> /a", "/a -> -> /b"])
def test_parser_rejects_missing_steps(text):
    with pytest.raises(OptionError, match="two or more non-empty steps"):
        RuleMiner(funnel=text)
