"""The docs' examples that need a broker, a cluster or a port, run against local ones."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from streamminer import Snapshot
from streamminer_consumers.cli.arguments import parse_arguments
from tests.consumers.kafka.brokers import find_free_port, wait_until
from tests.consumers.kafka.conftest import own_broker  # noqa: F401
from tests.dependencies import requires_ray
from tests.docs.test_examples import (
    ENVIRONMENT,
    PAGES,
    ROOT,
    examples,  # noqa: F401
    find_code_blocks,
    run_shell,
)

WALK_THROUGH = ROOT / "docs/backfill.md"
ON_KAFKA = [ROOT / "README.md", ROOT / "docs/kafka.md"]
LINES = [
    line.split("#")[0].strip()
    for page in PAGES
    for block in find_code_blocks(page, "sh")
    for line in block.replace("\\\n", "").splitlines()
]


RUN_HERE = re.compile(r"--serve|--report|--cluster local|^curl |localhost:9092")
NOT_RUN = re.compile(r"^(docker|kubectl|make|pip) |pagerduty://|127.0.0.1:9092|tests[./]")
"""These need a container or an account, or are the project's own set-up, tests and benchmarks."""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_is_run(page):
    languages = set(re.findall(r"^```(\w+)", page.read_text("utf-8"), re.M))
    assert languages <= {"console", "json", "py", "pycon", "python", "sh", "text", "toml"}
    if page == WALK_THROUGH:
        assert [len(find_code_blocks(page, language)) for language in ("sh", "py")] == [1, 1]
        return
    for line in "".join(find_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        assert RUN_HERE.search(line) or NOT_RUN.search(line), line
        if "localhost:9092" in line and not NOT_RUN.search(line):
            assert page in ON_KAFKA
        if command := re.search(r"\bstreamminer ((?:run|tail) .*)", line):
            parse_arguments(shlex.split(command[1], comments=True))
    assert page in ON_KAFKA or not find_code_blocks(page, "py")


def get_json(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(url) as response:
        return json.load(response)


@pytest.mark.parametrize("page", ON_KAFKA, ids=lambda page: page.name)
def test_kafka_examples(page, own_broker, capsys):  # noqa: F811
    (block,) = (block for block in find_code_blocks(page, "sh") if "localhost:9092" in block)
    output = run_shell(block.replace("localhost:9092", own_broker.address))
    latest = Snapshot.from_json(output.splitlines()[-1])
    assert len(latest.rules) > 10
    for code in find_code_blocks(page, "py"):
        exec(
            code.replace("localhost:9092", own_broker.address).replace(
                "follow=True", "follow=False"
            )
        )
        assert capsys.readouterr().out.startswith(f"{latest.sequence} 3 rules")


def test_backfill_walk_through(own_broker, capsys):  # noqa: F811
    script, query = (
        find_code_blocks(WALK_THROUGH, language)[0].replace("localhost:9092", own_broker.address)
        for language in ("sh", "py")
    )
    (summary,) = re.findall(r"The stage reports `(.*?)`", WALK_THROUGH.read_text("utf-8"))
    assert summary in run_shell(script)
    replayed = run_shell("streamminer replay shop.jsonl --config streamminer.toml --quiet")
    last_snapshot = own_broker.read_snapshots("clicks-snapshots")[-1]
    assert last_snapshot == replayed.splitlines()[-1]
    variables = {}
    exec(query, variables)
    assert len(variables["rules"]) == len(Snapshot.from_json(last_snapshot).rules)
    assert '["/checkout"]' in capsys.readouterr().out


@contextmanager
def start_server(command):
    port = find_free_port()
    command = re.sub(
        r"--serve( \d+)?",
        f"--serve {port} --speed 1000000x" if "--speed" in command else f"--serve {port}",
        command,
    )
    with Path("log").open("wb") as log:
        process = subprocess.Popen(
            ["bash", "-c", command],
            env=ENVIRONMENT,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.wait(60)
    assert "Traceback" not in Path("log").read_text()


@pytest.mark.parametrize("command", [line for line in LINES if "--serve" in line])
def test_serve_examples(command):
    with start_server(command) as address:
        assert wait_until(lambda: (get_json(f"{address}/api/rules") or {}).get("rules"))
        for url in re.findall(r"curl 'http://127.0.0.1:8765(.*)'", "\n".join(LINES)):
            assert get_json(address + url)


def test_report_example():
    (command,) = (line for line in LINES if "--report" in line)
    run_shell(command)
    assert "<html" in Path("report.html").read_text("utf-8")


@requires_ray
def test_local_cluster_example():
    (command,) = (line for line in LINES if "--cluster local" in line)
    expected = run_shell(command.partition("--cluster")[0] + "--quiet")
    assert expected.startswith('{"schema"')
    assert run_shell(command + " 2>/dev/null") == expected
