from contextlib import nullcontext

import pytest

from streamminer_consumers.cli import main


@pytest.fixture
def run_replay(tmp_path, capfd, monkeypatch):
    """A function that runs `replay` in `tmp_path`, and returns its snapshots and its messages."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin_path=None, exit_code=0):
        capfd.readouterr()
        with (tmp_path / stdin_path).open() if stdin_path else nullcontext() as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            actual_exit_code = main(["replay", *map(str, arguments)])
        output, messages = capfd.readouterr()
        assert actual_exit_code == exit_code, messages
        return output.splitlines(), messages

    return run_command
