"""Decoding files in several shards."""

import gzip
import pickle
import random

import polars as pl
import pytest

from streamminer.errors import InputError
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files import parquet_file, streams
from streamminer.sources.files.sharding import decode_shard
from streamminer.sources.files.source import FileSource
from tests.sources.formats.support import (
    EVENTS,
    DecodeResult,
    generate_clicks,
    read_files,
    write_file,
)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    monkeypatch.setattr(parquet_file, "_BATCH_ROWS", 30)


def read_sharded(paths, shard_count, **options):
    pipeline_options = PipelineOptions(**options)
    shards = [
        (
            pickle.loads(pickle.dumps(block))
            for block in decode_shard(paths, pipeline_options, index, shard_count)
        )
        for index in range(shard_count)
    ]
    with FileSource(paths, pipeline_options, shards) as source:
        result = DecodeResult.from_batches(source)
        assert source.get_progress()[0] == source.get_progress()[1]
    return result


@pytest.mark.parametrize("shard_count", [1, 2, 5])
def test_sharded_decoding_equals_local_decoding(tmp_path, shard_count, caplog):
    events = generate_clicks(random.Random(0), 100)
    pl.DataFrame(events).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame(events[:3]).write_csv(tmp_path / "b.csv")
    paths = [tmp_path / "a.parquet", write_file(tmp_path / "empty", ""), tmp_path / "b.csv"]
    paths.append(write_file(tmp_path / "c.jsonl", [*events[:50], "{cut", *events[50:]]))
    assert read_sharded(paths, shard_count, **EVENTS) == read_files(*paths, **EVENTS)
    assert not caplog.messages


def test_shards_agree_on_separator_detected_in_later_block(tmp_path):
    path = write_file(
        tmp_path / "a.txt", ["tea"] * 150 + ["a,b"] * 20 + ["tea"] * 150 + ["whole milk"] * 200
    )
    assert read_sharded([path], 3).items[-200:] == [["whole milk"]] * 200


def test_error_names_its_file_once(tmp_path):
    path = write_file(tmp_path / "a.gz", gzip.compress(b"a b\n" * 100_000)[:-9])
    with pytest.raises(InputError, match=r"^[^:]*a\.gz: truncated or corrupt"):
        read_sharded([path], 2)
