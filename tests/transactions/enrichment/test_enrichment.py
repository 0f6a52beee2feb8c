"""Taxonomies, dimensions and bins."""

import pickle
import random
from dataclasses import replace

import pytest

import streamminer
from streamminer import EventMiner, OptionError, RuleMiner
from streamminer.core.baskets import as_baskets
from streamminer.options.pipeline import PipelineOptions
from streamminer.pipeline.window_miner import WindowMiner
from streamminer.transactions.enrichment.taxonomy import Taxonomy
from tests import naive
from tests.streams import split_randomly


def collect_items(snapshot):
    return {item for itemset in snapshot.itemsets for item in itemset.items}


def test_rule_is_found_between_ancestors_of_infrequent_items():
    """No single camera or printer reaches `min_count`."""
    baskets = [[f"camera {n}", f"printer {n % 2}"] for n in range(4)] + [["book"]] * 4
    taxonomy = {item: item.split()[0] for basket in baskets[:4] for item in basket}
    miner = RuleMiner(min_count=3, taxonomy=taxonomy, every=8)
    (snapshot,) = miner.mine(baskets)
    assert [(*r.antecedent, *r.consequent) for r in snapshot.rules] == [
        ("camera", "printer"),
        ("printer", "camera"),
    ]
    assert miner.transform_one(["camera 2"]) == {"printer": 1.0}


@pytest.mark.parametrize(
    ("item", "ancestors"),
    [
        ("/shop/shoes/red", ("/shop/shoes/*", "/shop/*")),
        ("/shop/?next=/a/b", ("/shop/*",)),
        ("/about", ()),
        ("https://example.org/a/b", ("https://example.org/a/*", "https://example.org/*")),
    ],
)
def test_url_ancestors_follow_path_segments(item, ancestors):
    assert Taxonomy({}, max_segments=32).get_ancestors(item) == ancestors


@pytest.mark.parametrize(
    "content",
    [
        "boots,shoes\nshoes,clothes\n",
        '\ufeffOur shop\r\n Child ; Parent \r\n"boots"; shoes\r\n;\r\n\r\nshoes;clothes;\r\nclothes\r\n',
        "Parent,Note,Child\nshoes,new,boots\nclothes,,shoes\n",
        "child\tparent\nboots\tshoes\nshoes\tclothes",
    ],
)
def test_taxonomy_file_variants_give_the_same_ancestors(content, tmp_path):
    (tmp_path / "t.csv").write_bytes(content.encode())
    miner = RuleMiner(min_count=1, taxonomy=tmp_path / "t.csv")
    (tmp_path / "t.csv").unlink()
    (snapshot,) = pickle.loads(pickle.dumps(miner)).mine([["boots"]])
    assert collect_items(snapshot) == {"boots", "shoes", "clothes"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\nb,c\nc,a\n", "cycle: a → b → c → a"),
        (b"a,a\n", "cycle: a → a"),
        (b"a,b\nc,d,e\n", "line 2"),
        (b"caf\xe9,b\n", "not UTF-8"),
        (b"", "no child,parent rows"),
    ],
)
def test_invalid_taxonomy_file_is_rejected(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(OptionError, match=message):
        RuleMiner(taxonomy=tmp_path / "t.csv")


@pytest.mark.parametrize("seed", range(10))
def test_bins_match_naive_binning_across_pickling(seed):
    rng = random.Random(seed)
    rows = [
        {
            "age": rng.randint(10, 70),
            "income": rng.choice([n + rng.randint(0, 9), None, "n/a"]),
            "laptop": n % 2 == 0,
        }
        for n in range(120)
    ]
    sample = sorted(row["income"] for row in rows[10:40] if isinstance(row["income"], int))
    learned = sorted({sample[len(sample) // 3], sample[2 * len(sample) // 3]} - {sample[0]})

    def format_item(field, value, edges):
        if not isinstance(value, int):
            return value and f"{field}={value}"
        low = max((edge for edge in edges if edge <= value), default="-inf")
        return f"{field}=[{low},{min((edge for edge in edges if edge > value), default='inf')})"

    baskets = [
        list(
            filter(
                None,
                [
                    format_item("age", r["age"], [20, 30]),
                    format_item("income", r["income"], learned),
                    r["laptop"] and "laptop",
                ],
            )
        )
        for r in rows
    ]
    miner, snapshots = (
        RuleMiner(window=30, every=40, min_count=2, bin=["age=20,30", "income=q3"]),
        [],
    )
    for batch in split_randomly(rng, rows):
        snapshots += miner.update(batch)
        miner = pickle.loads(pickle.dumps(miner)) if rng.random() < 0.1 else miner
    assert [naive.get_mined_fields(s) for s in snapshots] == [
        naive.mine_naively(baskets[end - 30 : end], min_count=2) for end in (40, 80, 120)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_fields_of_events_become_items(seed):
    rng = random.Random(seed)
    events = [
        {
            "user": rng.randrange(30),
            "sku": rng.choice("abc"),
            "category": rng.choice(["x", "y/z", None]),
            "land": rng.choice(["PL", None]),
            "price": rng.choice([5, 30.5]),
        }
        for _ in range(45)
    ]
    visits = {}
    for event in events:
        category = {"x": "x", "y/z": "y%2Fz", None: "(none)"}[event["category"]]
        price = "price=[0,30)" if event["price"] < 30 else "price=[30,inf)"
        event_items = {
            f"{category}/{event['sku']}",
            f"{category}/*",
            price,
            event["land"] and "land=PL",
        }
        visits.setdefault(event["user"], set()).update(event_items - {None})
    options = {"min_count": 2, "rules": "none"}
    miner = EventMiner(
        session="user",
        item="sku",
        category="category",
        with_="land",
        bin="price=0,30",
        paths=True,
        **options,
    )
    (snapshot,) = miner.mine(events)
    assert naive.get_mined_fields(snapshot) == naive.mine_naively(list(visits.values()), **options)
    assert not any("=" in step or "*" in step for path in snapshot.paths for step in path.items)


def test_snapshot_between_checkpoints_does_not_learn_bin_edges():
    miner = RuleMiner(window=100, every=100, min_count=1, bin="x=q2")
    miner.learn_one({"x": 0})
    assert collect_items(miner.snapshot()) == {"x=[0,inf)"}
    assert collect_items(miner.update([{"x": n} for n in range(1, 100)])[0]) == {
        "x=[-inf,50)",
        "x=[50,inf)",
    }


def test_dimensions_and_escaped_categories_have_ancestors():
    events = [{"user": 1, "sku": "a", "land": "DE", "category": "Why?"}]
    fields = {"session": "user", "item": "sku", "min_count": 1}
    (snapshot,) = EventMiner(with_="land", taxonomy={"land=DE": "EU"}, **fields).mine(events)
    assert collect_items(snapshot) == {"a", "land=DE", "EU"}
    (snapshot,) = EventMiner(category="category", **fields).mine(events)
    assert collect_items(snapshot) == {"Why%3F/a", "Why%3F/*"}


def test_taxonomy_file_is_read_once_per_options_object(tmp_path):
    (tmp_path / "t.csv").write_text("boots,shoes\n")
    options = PipelineOptions(taxonomy=tmp_path / "t.csv", min_count=1)
    miner = WindowMiner(options)
    assert collect_items([*miner.feed_baskets(as_baskets([["boots"]])), *miner.finish()][-1]) == {
        "boots",
        "shoes",
    }
    (tmp_path / "t.csv").unlink()
    unpickled = pickle.loads(pickle.dumps(replace(options, window=5)))
    assert unpickled.parents == {"boots": ["shoes"]}


@pytest.mark.parametrize("spec", ["price=0,10", "price=q2"])
def test_unparsable_number_logs_one_warning(spec, caplog):
    miner = RuleMiner(bin=spec, min_count=1, every=2)
    miner.update([{"price": 5}, {"price": "unknown"}] * 2)
    pickle.loads(pickle.dumps(miner))
    assert not caplog.messages
    miner.update([{"price": "1,50"}, {"price": "$3"}] * 2)
    assert [message.split()[0] for message in caplog.messages] == ["'price=1,50'"]


@pytest.mark.parametrize("convert", [list, iter])
def test_zero_and_one_are_numbers_in_a_binned_field(convert):
    baskets = [{"price": 0, "sale": 1}, {"price": 1, "sale": 0}]
    options = {"min_count": 1, "bin": "price=0,1"}
    snapshots = [
        *RuleMiner(window=2, every=2, **options).update(convert(baskets)),
        *RuleMiner(window=2, every=2, **options).mine(convert(baskets)),
        streamminer.mine(convert(baskets), **options),
    ]
    expected = {"price=[0,1)", "price=[1,inf)", "sale"}
    assert [collect_items(snapshot) for snapshot in snapshots] == [expected] * 3
