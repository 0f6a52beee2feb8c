"""Reading a file into sessions: throughput by format, scaling with input size, and memory."""

import gzip
import json
import lzma
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from streamminer.core import RecordCounts
from streamminer.core.baskets import Baskets
from streamminer.core.events import StreamProperties
from streamminer.options.pipeline import PipelineOptions
from streamminer.sources.files.source import FileSource
from streamminer.sources.formats.decoder import MessageBatch, MessageDecoder
from streamminer.transactions.builder import TransactionBuilder
from streamminer.transactions.sessions.sessioniser import Sessioniser
from streamminer.transactions.sessions.table import NEVER
from tests.benchmarks.harness import Table, scale_size, time_call

EVENTS = scale_size(1_000_000)
SESSION_GAP_S = 1_800
FIELDS = {"session": "visitor", "item": "page", "time": "time"}
AGENT = "Mozilla/5.0 (X11; Linux) Firefox/130.0"
COMBINED = '{client} - - [{time}] "GET {page} HTTP/1.1" 200 5120 "-" "' + AGENT + '"'
LOAD_BALANCER = (
    "https {time} app/lb {client}:40000 10.0.0.1:80 0.001 0.1 0.000 200 200 22 5120 "
    '"GET https://shop.example:443{page} HTTP/1.1" "' + AGENT + '" - -'
)
W3C_DIRECTIVE = "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)"


def generate_clicks(count, interval_us=20_000):
    """Return `count` clicks, one every `interval_us`, with about eight per visitor."""
    rng, number = np.random.default_rng(0), np.arange(count)
    frame = pl.DataFrame(
        {
            "visitor": number // 8 + rng.integers(500, size=count),
            "page": rng.zipf(1.3, count) % 5_000,
            "time": pl.Series(1_750_000_000 * 10**6 + interval_us * number).cast(pl.Datetime("us")),
        }
    )
    return frame.with_columns(
        visitor=pl.format("v{}", "visitor"),
        page=pl.format("/products/{}", "page"),
        time=pl.col("time").dt.to_string("%FT%T%.3fZ"),
        device=pl.lit("phone"),
        status=200,
    )


def sessionize_naively(path):
    """Sessionize `path` as a user's script would, assuming sorted and valid input."""
    sessions, closed = {}, []
    with path.open() as lines:
        for line in lines:
            event = json.loads(line)
            now = datetime.fromisoformat(event["time"]).timestamp()
            session = sessions.get(event["visitor"])
            if session is None or now - session[0] >= SESSION_GAP_S:
                if session is not None:
                    closed.append(session[1])
                session = sessions[event["visitor"]] = [now, []]
            session[0] = now
            session[1].append(event["page"])
    return closed + [pages for _, pages in sessions.values()]


def read_transactions(path, **options):
    """Return the batches of sessions or baskets in `path`, as the window receives them."""
    pipeline_options = PipelineOptions(**options)
    with FileSource([path], pipeline_options) as source:
        builder = TransactionBuilder(
            pipeline_options, source.properties, RecordCounts(), Sessioniser
        )
        steps = [builder.push_events(batch.events) for batch in source if len(batch.events)]
        steps.append(builder.close_sessions(NEVER))
    return [step.baskets for step in steps if step is not None]


def canonicalize_baskets(batches):
    return pl.concat([Baskets.to_polars(baskets) for baskets in batches]).list.join(" ").sort()


def measure_reading(path, **options):
    """Return the wall seconds, the CPU seconds and the result of the faster of two runs."""
    runs = []
    for _ in range(2):
        start = time.process_time()
        seconds, result = time_call(read_transactions, path, **options)
        runs.append((seconds, time.process_time() - start))
    return *min(runs), result


def write_formats(frame, directory, sessions):
    """Write `frame` in each format, and yield the title, the path and the options that read it."""
    jsonl_path = directory / "clicks.jsonl"
    yield "JSON lines", jsonl_path, FIELDS
    (path := directory / "clicks.jsonl.gz").write_bytes(gzip.compress(jsonl_path.read_bytes(), 1))
    yield "JSON lines, gzip", path, FIELDS
    frame.sample(fraction=1, shuffle=True, seed=0).write_ndjson(
        path := directory / "shuffled.jsonl"
    )
    yield "JSON lines, shuffled", path, FIELDS
    lines = jsonl_path.read_bytes().splitlines(keepends=True)
    lines[::1_000] = [line[:40] + b"\n" + line for line in lines[::1_000]]
    (path := directory / "damaged.jsonl").write_bytes(b"".join(lines))
    yield "JSON lines, one in 1,000 cut off", path, FIELDS
    frame.write_csv(path := directory / "clicks.csv")
    yield "CSV", path, FIELDS
    frame.write_csv(path := directory / "quoted.csv", quote_style="always")
    yield "CSV, all quoted", path, FIELDS
    typed = frame.with_columns(pl.col("time").str.to_datetime("%+"))
    typed.write_parquet(path := directory / "clicks.parquet")
    yield "Parquet", path, FIELDS
    with zipfile.ZipFile(
        path := directory / "clicks.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.write(directory / "clicks.csv", "clicks.csv")
    yield "CSV, zip", path, FIELDS
    (path := directory / "clicks.csv.xz").write_bytes(
        lzma.compress((directory / "clicks.csv").read_bytes(), preset=0)
    )
    yield "CSV, xz", path, FIELDS
    frame.write_json(path := directory / "array.json")
    yield "JSON array", path, FIELDS
    frame.select("visitor", "time", data=pl.struct("page").struct.json_encode()).write_csv(
        path := directory / "cells.csv"
    )
    yield "CSV with JSON cells", path, FIELDS | {"item": "data.page"}
    frame.group_by("visitor").agg(events=pl.struct("page", "time")).write_ndjson(
        path := directory / "nested.jsonl"
    )
    yield (
        "JSON lines, arrays of events",
        path,
        FIELDS | {"item": "events[].page", "time": "events[].time"},
    )
    yield from write_access_logs(typed, directory)
    (path := directory / "baskets.dat").write_text("\n".join(sessions))
    yield "The sessions as lines of items", path, {}
    ("{" + sessions.str.replace_all(" ", ",") + "}").to_frame("pages").write_csv(
        path := directory / "lists.csv"
    )
    yield "The sessions as PostgreSQL arrays", path, {"items": "pages"}


def write_access_logs(frame, directory):
    """Write `frame` in each access log format, and yield what `write_formats` does."""
    number = pl.col("visitor").str.slice(1).cast(pl.Int64)
    address = pl.format("11.{}.{}.{}", number // 65_536, number // 256 % 256, number % 256)
    local, iso = "%d/%b/%Y:%T %z", "%FT%T%.6fZ"
    for title, template, time_format, options in [
        ("Access log", COMBINED, local, {}),
        ("Access log, virtual hosts", "shop.example:443 " + COMBINED, local, {}),
        (
            "Access log, behind a proxy",
            COMBINED.replace("{client}", "10.0.0.5") + ' "{client}"',
            local,
            {},
        ),
        (
            "Access log, W3C",
            "{time} {client} GET {page} 200 " + AGENT.replace(" ", "+"),
            "%F %T",
            {},
        ),
        ("Access log, load balancer", LOAD_BALANCER, iso, {}),
        (
            "Access log, custom format",
            "{time}|{client}|{page}",
            iso,
            {"access_log_format": "$time_iso8601|$remote_addr|$uri"},
        ),
    ]:
        values = {
            "client": address,
            "time": pl.col("time").dt.to_string(time_format),
            "page": pl.col("page"),
        }
        parts = (values.get(part, pl.lit(part)) for part in re.split(r"[{}]", template))
        lines = frame.select(pl.concat_str(parts).alias(W3C_DIRECTIVE))
        lines.write_csv(
            path := directory / "access.log", include_header="W3C" in title, quote_style="never"
        )
        yield title, path, options


def measure_one_hot(directory):
    """Return the wall and CPU seconds to read `EVENTS` items from a one-hot table of 50 columns."""
    matrix = np.random.default_rng(0).permuted(np.tile(np.arange(50) < 5, (EVENTS // 5, 1)), axis=1)
    frame = pl.DataFrame(
        matrix.astype(np.int8), [f"page-{index}-x" for index in range(50)], orient="row"
    )
    frame.write_csv(path := directory / "one-hot.csv")
    seconds, cpu_s, result = measure_reading(path)
    assert sum(np.ptp(baskets.offsets) for baskets in result) == matrix.sum()
    return seconds, cpu_s


def measure_peak_megabytes(*arguments):
    """Return the peak memory and the open session count of a process that reads a file."""
    command = [sys.executable, "-m", __spec__.name, *arguments]
    return tuple(map(int, subprocess.run(command, check=True, capture_output=True).stdout.split()))


def run():
    with tempfile.TemporaryDirectory() as name:
        directory, frame = Path(name), generate_clicks(EVENTS)
        frame.write_ndjson(jsonl_path := directory / "clicks.jsonl")
        start = time.process_time()
        baseline_s, sessions = time_call(sessionize_naively, jsonl_path)
        baseline_cpu_s = time.process_time() - start
        expected = pl.Series(map(" ".join, sessions)).sort()
        columns = ["Input", "Million events a second", "Per CPU second", "Times the JSON script"]
        formats = Table("reading-formats", columns)
        formats.add_row(
            "JSON lines, by the script",
            EVENTS / baseline_s / 1e6,
            EVENTS / baseline_cpu_s / 1e6,
            1.0,
        )
        for title, path, options in write_formats(frame, directory, expected):
            seconds, cpu_s, result = measure_reading(path, **options)
            assert canonicalize_baskets(result).equals(expected), title
            formats.add_row(
                title, EVENTS / seconds / 1e6, EVENTS / cpu_s / 1e6, baseline_s / seconds
            )
        seconds, cpu_s = measure_one_hot(directory)
        formats.add_row(
            "One-hot table, 50 columns",
            EVENTS / seconds / 1e6,
            EVENTS / cpu_s / 1e6,
            baseline_s / seconds,
        )
        yield formats

        growth = Table(
            "reading-growth",
            ["JSON events", "Seconds", "CPU seconds", "Times the first", "Peak MB"],
        )
        for count in (EVENTS // 2, 5 * EVENTS):
            generate_clicks(count).write_ndjson(jsonl_path)
            seconds, cpu_s, result = measure_reading(jsonl_path, **FIELDS)
            assert sum(int(baskets.offsets[-1] - baskets.offsets[0]) for baskets in result) == count
            first = growth.rows[0][1] if growth.rows else seconds
            growth.add_row(
                count, seconds, cpu_s, seconds / first, measure_peak_megabytes(jsonl_path)[0]
            )
        yield growth

        concurrent_clicks = generate_clicks(3 * EVENTS, 1_000).with_columns(
            visitor=pl.format("{}-0123456789abcdef0123456789ab", pl.int_range(pl.len()) % EVENTS)
        )
        concurrent_clicks.write_ndjson(jsonl_path)
        memory = Table("reading-memory", ["Session gap", "Open sessions", "Peak MB", "Added MB"])
        for gap in ("1s", "2h"):
            peak, open_count = measure_peak_megabytes(jsonl_path, gap)
            memory.add_row(
                gap, open_count, peak, peak - (memory.rows[0][2] if memory.rows else peak)
            )
        assert open_count == EVENTS
        yield memory


def iter_unsorted_batches(path, decoder):
    """Decode `path` as messages, so that the sort's memory does not mask that of the sessions."""
    with Path(path).open("rb") as file:
        while lines := [line[:-1] for line in islice(file, 20_000)]:
            yield decoder.decode_messages(
                MessageBatch(lines, np.zeros(len(lines)), np.arange(len(lines)))
            )


def read_and_print_memory(path, gap=None):
    options = PipelineOptions(**FIELDS, session_gap=gap)
    properties = StreamProperties(has_sessions=True, has_times=True, is_live=False)
    builder = TransactionBuilder(options, properties, RecordCounts(), Sessioniser)
    decoder = MessageDecoder(options, timestamps=False)
    batches = iter_unsorted_batches(path, decoder)
    with closing(batches) if gap else FileSource([path], options) as source:
        for batch in source:
            if len(batch.events):
                builder.push_events(batch.events)
    # A new program inherits its parent's ru_maxrss, but not this figure.
    status = Path("/proc/self/status").read_text()
    print(int(status.partition("VmHWM:")[2].split()[0]) >> 10, builder.open_session_count)


if __name__ == "__main__":
    read_and_print_memory(*sys.argv[1:])
