"""Directories, glob patterns and object stores as inputs. All servers are on loopback."""

import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import polars as pl
import pytest

from streamminer import InputError, mine
from streamminer.options import PipelineOptions
from streamminer.sources import expand_paths, iter_message_batches
from streamminer.testing import replay
from streamminer_consumers.cli import main
from tests.consumers.kafka.brokers import find_free_port, wait_until


def encode_parquet(items):
    buffer = io.BytesIO()
    pl.DataFrame({"items": [items]}).write_parquet(buffer)
    return buffer.getvalue()


def encode_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("log.jsonl", content)
    return buffer.getvalue()


FILES = {
    "logs/day=2/part.jsonl.gz": gzip.compress(b'{"items": ["b"]}\n'),
    "logs/day=1/part.jsonl": b'{"items": ["a"]}\n',
    "logs/day=3.parquet": encode_parquet(["c"]),
    "zipped/log.zip": encode_zip(b'{"items": ["z"]}\n'),
    "logs/_SUCCESS": b"done",
    "logs/.staging/part.jsonl": b'{"items": ["hidden"]}\n',
    "logs-old/part.jsonl": b'{"items": ["old"]}\n',
}


@pytest.fixture(scope="module")
def local_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return str(root)


@pytest.fixture(scope="module")
def s3_root(tmp_path_factory):
    if shutil.which("minio") is None:
        is_required = os.environ.get("CI") and shutil.which("micromamba")
        (pytest.fail if is_required else pytest.skip)("needs minio on PATH")
    address, home = f"127.0.0.1:{find_free_port()}", tmp_path_factory.mktemp("minio")
    user, password = "test-user", "test-password"
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ENDPOINT_URL_S3": f"http://{address}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }

    def is_ready():
        url = f"http://{address}/minio/health/cluster"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url):
            return True

    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        command = [
            "minio",
            "server",
            "--quiet",
            "--address",
            address,
            "--certs-dir",
            home / "certs",
        ]
        with subprocess.Popen([*command, home / "data"], stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(is_ready)
                from pyarrow import fs

                client = fs.S3FileSystem(
                    access_key=user,
                    secret_key=password,
                    endpoint_override=f"http://{address}",
                    region="us-east-1",
                    allow_bucket_creation=True,
                )
                client.create_dir("archive")
                for name, content in FILES.items():
                    with client.open_output_stream(f"archive/{name}", compression=None) as stream:
                        stream.write(content)
                yield "s3://archive"
            finally:
                server.kill()


@pytest.fixture(scope="module")
def gcs_root(local_root):
    command = [sys.executable, "-I", Path(__file__).with_name("gcs_server.py"), local_root]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            port = int(server.stdout.readline())
            patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
            yield "gs://archive"
        finally:
            server.kill()


@pytest.fixture(params=["local_root", "s3_root", "gcs_root"])
def root(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("pattern", "expected_items"),
    [
        ("logs", "abc"),
        ("logs/", "abc"),
        ("zipped", "z"),
        ("logs/day=[23]*", "bc"),
        ("logs/**/*.jsonl", "a"),
        ("*/day=?/part.*", "ab"),
        ("logs/day=3.parquet", "c"),
    ],
)
def test_files_are_read_in_name_order(root, pattern, expected_items):
    batches = iter_message_batches([f"{root}/{pattern}"], PipelineOptions(items="items"))
    messages = [json.loads(message) for batch in batches for message in batch]
    assert messages == [{"items": [item]} for item in expected_items]


def test_commands_and_functions_accept_an_archive(root, tmp_path, capfd):
    archive, state = f"{root}/logs", ["--state-dir", str(tmp_path)]
    assert mine(archive, items="items").seen == replay(archive, items="items").last.seen == 3
    for command in (["mine"], ["replay", *state], ["replay", *state]):
        assert main([*command, archive, "--items", "items"]) == 0
        output, messages = capfd.readouterr()
        assert json.loads(output)["seen"] == 3
    assert "Skipped 2 of 3 files" in messages


def test_pattern_without_a_match_is_refused(root):
    with pytest.raises(InputError, match=r"logs/\*.csv: it matches no file"):
        expand_paths([f"{root}/logs/*.csv"])


def test_denied_s3_request_names_the_url(s3_root, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "unknown-user")
    with pytest.raises(InputError, match=r"cannot read s3://archive/logs: .*ACCESS_DENIED"):
        expand_paths([f"{s3_root}/logs"])


def test_credentials_in_a_url_are_refused_and_not_echoed(s3_root):
    with pytest.raises(InputError, match="Credentials come from the environment") as error:
        expand_paths(["s3://user:secret@archive/logs"])
    assert "secret" not in str(error.value)


def test_existing_path_is_not_a_pattern(tmp_path):
    for name in ("a[1].jsonl", "a1.jsonl"):
        Path(tmp_path, name).touch()
    assert expand_paths([tmp_path / "a[1].jsonl"]) == [str(tmp_path / "a[1].jsonl")]
