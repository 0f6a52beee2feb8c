"""Every example in the docs runs, in a copy of docs/examples, and prints what the docs say.

`pycon` blocks are doctests, `console` blocks are commands with their output, and `python` blocks
are test files. `test_live_examples` runs those that need a broker or serve a page.
"""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamminer import Snapshot
from streamminer_consumers.options.config import LOADER
from tests.streams import get_shared_path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}
PUBLIC_DATA = re.compile(r"\b(?:\w+\.dat|eshop_clicks\.csv|groceries\.csv|access\.log)\.gz")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def parametrize_pages(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if find_code_blocks(p, language)], ids=lambda p: p.name
    )


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run_shell(command, expected_exit_code=0):
    """Run `command`, stopping at the first failure, and return its output and error output."""
    for name in PUBLIC_DATA.findall(command):
        if not Path(name).exists():
            Path(name).symlink_to(get_shared_path(f"data/{name}"))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", command], env=ENVIRONMENT, **options)
    assert result.returncode == expected_exit_code, f"{command}\n{result.stdout}"
    return re.sub(r"^Compiling .*\n", "", result.stdout, flags=re.M)


def parse_commands(block):
    """Return each command of a console block, with its expected output."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


@pytest.mark.parametrize("command", ["false", "false | cat", "false; true"])
def test_shell_runner_rejects_failed_command(command):
    with pytest.raises(AssertionError):
        run_shell(command)


@parametrize_pages("pycon")
def test_python_sessions(page):
    test = doctest.DocTestParser().get_doctest(
        "\n".join(find_code_blocks(page, "pycon")), {}, page.name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert attempted and not failed


@parametrize_pages("console")
def test_commands(page):
    for command, expected in parse_commands("".join(find_code_blocks(page, "console"))):
        is_error_example = expected.startswith("streamminer: ")
        output = run_shell(command, expected_exit_code=2 if is_error_example else 0)
        assert doctest.OutputChecker().check_output(expected, output, FLAGS), f"{command}\n{output}"


@parametrize_pages("python")
def test_pytest_examples(page):
    for number, block in enumerate(find_code_blocks(page, "python")):
        Path(f"test_example_{number}.py").write_text(block, "utf-8")
    summary = run_shell(
        "pytest -q -p no:cacheprovider --streamminer-update && pytest -q -p no:cacheprovider"
    )
    assert len(re.findall(r"^\d+ passed in", summary, re.M)) == 2, summary


@parametrize_pages("json")
def test_json_examples(page):
    for fields in map(json.loads, find_code_blocks(page, "json")):
        if "schema" in fields:
            assert json.loads(Snapshot.from_dict(fields).to_json()) == fields


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_mentioned_options_and_files_exist(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.M | re.S)
    flags = {name.replace("-", "_") for name in re.findall(r"`--([a-z-]+)", prose)}
    assert flags - LOADER.options_by_name.keys() <= {
        "config",
        "help",
        "streamminer_update",
        "build_arg",
    }
    paths = re.findall(r"`((?:streamminer|consumers|deploy|docs|tests)/[\w./]*)`", prose)
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
