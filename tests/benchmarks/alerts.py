"""The time that alerts add to a replay."""

import contextlib
import hashlib
import tempfile
from pathlib import Path

import numpy as np

from streamminer_consumers.cli import main
from tests.benchmarks.alert_quality import FILES, OPTIONS, read_visits, sample_visits
from tests.benchmarks.harness import Table, choose_value, time_call

ROUNDS = choose_value(3, 1)
CHECKPOINTS = choose_value(100, 25)
WATCHED = {"kosarak_head": "11 -> 6", "retail": "48 -> 39"}  # Each in over a third of all visits.


def time_replay(log, *arguments):
    """Return the command's duration in seconds, excluding imports, and its output's digest."""
    options = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    output = log.with_suffix(".out")
    with output.open("w") as stream, contextlib.redirect_stdout(stream):
        seconds, exit_code = time_call(main, ["replay", str(log), "--quiet", *options, *arguments])
    assert exit_code == 0
    with output.open("rb") as stream:
        return seconds, hashlib.file_digest(stream, "sha1").digest()


def run():
    columns = ["Data", "Order", "Alerts", "Without, s", "With --alerts", "And one --watch"]
    table = Table("alerts", columns)
    with tempfile.TemporaryDirectory() as directory:
        log, alerts = Path(directory, "visits.dat"), Path(directory, "alerts.jsonl")
        for name in FILES:
            pool = read_visits(name)
            orders = {
                "random": sample_visits(np.random.default_rng(0), pool, CHECKPOINTS),
                "real": pool,
            }
            for order, baskets in orders.items():
                log.write_text("\n".join(baskets.list.join(" ")))
                alert_arguments = [f"--alerts={alerts}"]
                variants = [[], [*alert_arguments, f"--watch={WATCHED[name]}"], alert_arguments]
                rounds = [
                    [time_replay(log, *variant) for variant in variants] for _ in range(ROUNDS)
                ]
                assert len({digest for results in rounds for _, digest in results}) == 1
                plain, watched, alerted = np.min(
                    [[seconds for seconds, _ in results] for results in rounds], axis=0
                )
                added = (f"{seconds / plain - 1:+.0%}" for seconds in (alerted, watched))
                table.add_row(
                    name, order, len(alerts.read_bytes().splitlines()), float(plain), *added
                )
    yield table
