"""The pytest plugin. It imports the miner only when a test replays a log."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from streamminer.testing import Replay


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--streamminer-update` and the setting `streamminer_config`."""
    group = parser.getgroup("streamminer")
    group.addoption(
        "--streamminer-update",
        action="store_true",
        help="write streamminer's golden files instead of comparing with them",
    )
    parser.addini("streamminer_config", "the TOML file that the replay_log fixture uses")


def pytest_configure(config: pytest.Config) -> None:
    """Pass `--streamminer-update` to `assert_golden` through the environment."""
    if config.getoption("--streamminer-update"):
        from streamminer.testing.golden import UPDATE_GOLDEN

        patch = pytest.MonkeyPatch()
        patch.setenv(UPDATE_GOLDEN, "1")
        config.add_cleanup(patch.undo)


@pytest.fixture
def replay_log(request: pytest.FixtureRequest) -> Callable[..., Replay]:
    """Return `testing.replay` with paths relative to the test's directory.

    Its `config` defaults to the pytest setting `streamminer_config`.
    """
    from streamminer.testing import replay

    def run_replay(*logs: Any, config: str | None = None, **options: Any) -> Replay:
        directory, default_config = request.path.parent, request.config.getini("streamminer_config")
        config_path = (
            directory / config
            if config
            else request.config.rootpath / default_config
            if default_config
            else None
        )
        inputs = (
            directory / log if isinstance(log, str | os.PathLike) and "://" not in str(log) else log
            for log in logs
        )
        return replace(
            replay(*inputs, config=config_path, **options),
            directory=directory,
        )

    return run_replay
