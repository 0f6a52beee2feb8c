"""`replay` on generated and public basket files, compared with pyfim."""

import json

import pytest

from streamminer_consumers.cli import main
from tests.dependencies import require_module
from tests.streams import get_shared_path, read_baskets, write_generated_data

SUPPORTS = {
    "kosarak_head.dat.gz": "0.3%",
    "bms1.dat.gz": "0.2%",
    "msnbc.dat.gz": "0.1%",
    "retail.dat.gz": "0.1%",
    "mushroom.dat.gz": "10%",
    "T10I4D100K.dat.gz": "0.1%",
    "groceries.csv.gz": "0.2%",
}


@pytest.mark.parametrize("name", SUPPORTS)
def test_closed_sets_match_pyfim_on_public_data(name, capsys):
    assert_closed_sets_match_pyfim(get_shared_path(f"data/{name}"), capsys)


@pytest.mark.parametrize("name", SUPPORTS)
def test_closed_sets_match_pyfim_on_generated_data(name, capsys, tmp_path):
    write_generated_data(tmp_path / name)
    assert_closed_sets_match_pyfim(tmp_path / name, capsys)


def assert_closed_sets_match_pyfim(path, capsys):
    require_module("fim")
    from tests.benchmarks import peer

    name = path.name
    baskets = read_baskets(path, "," if "csv" in name else None)
    window = min(len(baskets) // 2, 50_000)
    options = ["--window", window, "--every", window // 7, "--min-support", SUPPORTS[name]]
    assert (
        main(["replay", str(path), "--rules", "none", "--warmup", str(window), *map(str, options)])
        == 0
    )
    lines = capsys.readouterr().out.splitlines()
    snapshots = [json.loads(line) for line in (lines[0], lines[len(lines) // 2], lines[-1])]
    assert snapshots[-1]["seen"] == len(baskets)
    for snapshot in snapshots:
        expected = peer.mine_closed_sets(
            baskets[: snapshot["seen"]][-window:], snapshot["min_count"]
        )
        assert {
            tuple(itemset["items"]): itemset["count"] for itemset in snapshot["itemsets"]
        } == expected
