"""Starting a Ray cluster on this machine, or joining one."""

import logging
import os
import platform
import secrets
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from streamminer.errors import OptionError
from streamminer_consumers.options.cluster import ClusterOptions

# With reports disabled, a head node that ray.init did not start still posts one that says so.
_NO_USAGE_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_CONNECT_TIMEOUT_S = 10


def build_private_environment(home: Path) -> dict[str, str]:
    """Return variables that keep Ray on loopback, with a token and without outbound requests.

    Even with usage reports disabled, Ray's head node queries three cloud metadata addresses unless
    it finds a launcher file in its home directory. So this writes an empty one to `home`.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return _NO_USAGE_REPORTS | {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it on loopback.
        "TPU_VISIBLE_CHIPS": "",  # A detected TPU is looked up at the metadata address.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def connect_cluster(options: ClusterOptions) -> Iterator[int]:
    """Connect to the cluster that `options` names, and yield the shard count."""
    if find_spec("ray") is None:
        raise OptionError(
            "--cluster needs Ray: install streamminer with the extra [ray] on Python 3.14, "
            f"the latest version that Ray supports (this is Python {platform.python_version()})"
        )
    address = str(options.cluster)
    with ExitStack() as stack:
        settings: dict[str, Any] = {}
        if address == "local":
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamminer-"))
            stack.enter_context(_patch_environment(build_private_environment(Path(home))))
            settings = {"include_dashboard": False}
        else:
            stack.enter_context(_patch_environment(_NO_USAGE_REPORTS))
            _check_reachable(address)
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints notices to standard output.
        import ray  # It reads the environment as it is imported.

        stack.callback(ray.shutdown)
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise OptionError(f"cannot join the Ray cluster {address}: {error}") from None
        signal.signal(signal.SIGTERM, sigterm_handler)
        yield options.shards or max(int(ray.cluster_resources().get("CPU", 1)), 1)


def _check_reachable(address: str) -> None:
    """Raise `OptionError` if `address` is unreachable. Ray would retry for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise OptionError(f"cannot reach the Ray cluster {address}: {error}") from None


@contextmanager
def _patch_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
