"""A two-node Ray cluster on loopback, owned by a process that exits when its stdin closes."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from streamminer_consumers.cluster.connection import build_private_environment

_CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=2, include_dashboard=False)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextmanager
def start_two_nodes():
    """Yield the cluster's address, and the environment variables that a client needs."""
    # Ray's sockets live here, and their paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        variables = build_private_environment(Path(home)) | {"RAY_TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, "-c", _CLUSTER_SCRIPT], env=os.environ | variables, **pipes
        ) as process:
            address = next(line.split()[1] for line in process.stdout if line.startswith("address"))
            assert address.startswith("127.0.0.1:")
            yield address, variables
