"""The commands, as users run them."""

import json
import os
import re
import signal
import subprocess
import sys

import polars as pl
import pytest

from streamminer import RuleMiner
from streamminer_consumers import pacing
from streamminer_consumers.cli import main
from streamminer_consumers.cli.arguments import parse_arguments
from streamminer_consumers.cli.commands import COMMANDS

COMMAND = [sys.executable, "-m", "streamminer_consumers"]
BASKETS = [["cart", "pay"], ["home"], ["cart", "pay", "home"], ["help"]] * 5


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "baskets.jsonl"
    path.write_text("".join(json.dumps(basket) + "\n" for basket in BASKETS))
    return str(path)


def start_command(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *arguments], **pipes)


def test_replay_output_equals_python_output(log, capsys, monkeypatch):
    monkeypatch.setenv("STREAMMINER_EVERY", "8")
    assert main(["replay", "--min-support", "25%", log, "--warmup=0"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        s.to_json() for s in RuleMiner(every=8, min_support=0.25, warmup=0).mine(BASKETS)
    ]
    assert err.endswith("20 records read: 20 used, 0 filtered, 0 rejected; 20 transactions.\n")


def test_csv_output_and_parquet_export_have_the_same_rules(log, capsys, tmp_path):
    assert (
        main(
            [
                "replay",
                log,
                "--every",
                "12",
                "--min-count",
                "2",
                "--output",
                "csv",
                "--export",
                str(tmp_path),
            ]
        )
        == 0
    )
    rows = capsys.readouterr().out.splitlines()
    assert rows[:2] == [
        "sequence,transactions,antecedent,consequent,count,support,confidence,lift",
        "1,12,cart,pay,6,0.5,1.0,2.0",
    ]
    saved = pl.read_parquet(tmp_path / "rules.parquet")
    assert (len(saved), saved["sequence"].unique().sort().to_list()) == (len(rows) - 1, [1, 2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["repaly"], "Did you mean 'replay'"),
        (["replay", "LOG", "--min-suport", "1"], "Did you mean '--min-support'"),
        (["replay", "LOG", "--min-support", "0"], "min_support must be above 0"),
        (["replay", "LOG", "--window", "15m"], "--time"),
        (["replay", "LOG", "--speed", "60x"], "--time"),
        (["replay", "LOG", "--config", "absent.toml"], "cannot read absent.toml"),
        (["replay", "LOG", "--alerts", "LOG"], "would overwrite the input"),
        (["replay", "LOG", "--alerts", "absent/a.jsonl"], "absent/a.jsonl: No such file"),
        (["diff", "LOG", "LOG", "--export", "out"], "diff does not take '--export'"),
        (["replay", "absent.txt"], "absent.txt"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(arguments, cause, log, capsys):
    assert main([log if value == "LOG" else value for value in arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True)


def test_file_after_serve_is_not_parsed_as_address(log):
    _, config, files = parse_arguments(["replay", "--serve", log])
    assert (files, "serve" in config.explicit_values) == ([log], True)


def test_bad_records_are_skipped_and_named_unless_strict(log, capsys, tmp_path):
    with open(log, "a") as file:  # noqa: PTH123
        file.write('["cut\n' * 30)
    assert main(["replay", log, "--rejects", str(tmp_path / "rejects")]) == 0
    err = capsys.readouterr().err
    assert "baskets.jsonl, line 21: skipped" in err
    assert "50 records read: 20 used, 0 filtered, 30 rejected" in err
    rejects = map(json.loads, (tmp_path / "rejects").read_text().splitlines())
    assert [value["line"] for value in rejects] == list(range(21, 51))
    assert main(["replay", log, "--strict"]) == 2
    assert "baskets.jsonl, line 21" in capsys.readouterr().err


def test_standard_input_is_mined_live_and_sigint_prints_no_traceback():
    with start_command("replay", "-", "--every", "2", "--min-count", "1") as process:
        process.stdin.write(b"cart pay\nhome\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["seen"] == 2
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"Traceback" not in process.stderr.read()


def test_closed_pipe_exits_without_traceback():
    with start_command("demo") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(120) == 141
        assert [
            line for line in process.stderr if not re.search(b"generated|Compiling|^alert", line)
        ] == []


def test_terminal_shows_progress_and_table_with_escaped_items(tmp_path):
    (tmp_path / "b.jsonl").write_text('["[red]cart", "\\u001b]0;pay\\u0007"]\n["home"]\n' * 5)
    primary_fd, secondary_fd = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [*COMMAND, "replay", tmp_path / "b.jsonl"],
        stdout=secondary_fd,
        stderr=secondary_fd,
        env=environment,
    )
    os.close(secondary_fd)
    terminal_output = b""
    with open(primary_fd, "rb", 0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PTH123
        while True:
            terminal_output += terminal.read(4096)
    assert process.wait() == 0
    assert all(
        text in terminal_output.decode()
        for text in ("━", "confidence", "[red]cart", r"→ \x1b]0;pay\x07")
    )
    assert b"\x1b]0;" not in terminal_output


def test_help_imports_no_heavy_library():
    script = (
        "import sys, contextlib; from streamminer_consumers.cli import main\n"
        f"for name in {[command.name for command in COMMANDS]}:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "sys.exit(bool({'numpy', 'polars', 'rich', 'kafka'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).count(b"usage:") == len(COMMANDS)


def test_the_demo_equals_a_replay_of_its_events(capsys, tmp_path):
    assert main(["demo", "--events"]) == 0
    out, err = capsys.readouterr()
    assert "generated" in err
    (tmp_path / "clicks.jsonl").write_text(out)
    assert main(["demo", "--every", "2h"]) == 0
    demo = capsys.readouterr().out
    options = "--session visitor --item page --time time --window 2h --every 2h --min-support 1% --session-gap 10m"
    assert main(["replay", str(tmp_path / "clicks.jsonl"), *options.split()]) == 0
    assert capsys.readouterr().out == demo
    assert '{"antecedent":["/checkout"],"consequent":["/pay"]' in demo


def test_speed_paces_by_event_time(tmp_path, capsys, monkeypatch):
    class Clock:
        now = 0.0
        monotonic = staticmethod(lambda: Clock.now)

        @staticmethod
        def sleep(seconds):
            Clock.now += seconds

    (tmp_path / "e.csv").write_text(
        "u,p,t\n" + "".join(f"{n},a,{1_700_000_000 + 30 * n}\n" for n in range(21))
    )
    arguments = ["replay", str(tmp_path / "e.csv"), "--session", "u", "--item", "p", "--time", "t"]
    assert main(arguments) == 0
    unpaced = capsys.readouterr().out
    monkeypatch.setattr(pacing, "time", Clock)
    assert main([*arguments, "--speed", "60x"]) == 0
    assert capsys.readouterr().out == unpaced
    assert Clock.now == pytest.approx(10, abs=0.1)
