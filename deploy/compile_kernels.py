"""Fill Numba's cache, by running the stage's code paths on the demo's clicks."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable

import numpy as np

from streamminer.core.arrays import disable_interpreter
from streamminer.options import PipelineOptions
from streamminer.pipeline import Pipeline, warm_up_extensions
from streamminer.snapshot import Snapshot
from streamminer.sources import MessageBatch, MessageDecoder
from streamminer_consumers.kafka.snapshot_messages import split_snapshot

SESSION_OPTIONS = {"session": "visitor", "item": "page", "time": "time", "session_gap": "10m"}
WINDOW_OPTIONS = {**SESSION_OPTIONS, "window": "2h", "every": "30m"}
CLICK_OPTIONS = [
    {**WINDOW_OPTIONS, "alerts": True, "segment": "browser", "watch": "/cart -> /checkout"},
    {**WINDOW_OPTIONS, "rules": "all", "itemsets": "all", "paths": True, "with_": "device"},
    {**WINDOW_OPTIONS, "itemsets": "maximal", "group_by": "device", "significant": True},
]
BASKET_OPTIONS = [{"window": 5_000, "itemsets": "generators", "alerts": True}]
ACCESS_LOG_LINE = b'192.0.2.1 - - [03/Feb/2025:09:00:00 +0000] "GET / HTTP/1.1" 200 5'
BATCH_SIZE = 20_000
COMMAND = [sys.executable, "-m", "streamminer_consumers"]


def mine_messages(options: dict[str, object], messages: list[bytes]) -> None:
    """Decode and mine `messages` with `options`, then save and restore, as a stage does."""
    pipeline_options = PipelineOptions(**options)
    decoder = MessageDecoder(pipeline_options, timestamps=True)
    pipeline, state = Pipeline(pipeline_options, decoder.properties), {}
    for start in range(0, len(messages), BATCH_SIZE):
        values = messages[start : start + BATCH_SIZE]
        offsets = np.arange(start, start + len(values))
        batch = MessageBatch(values, np.zeros(len(values), np.int32), offsets, offsets * 1_000)
        serialize_snapshots(pipeline.push_batch(decoder.decode_messages(batch)))
        state |= pipeline.collect_state_changes()
    restored = Pipeline(pipeline_options, decoder.properties)
    restored.restore_state({key: value for key, value in state.items() if value is not None})
    serialize_snapshots(restored.finish())


def serialize_snapshots(outputs: Iterable[object]) -> None:
    """Serialize the snapshots in `outputs`, and discard the messages."""
    for output in outputs:
        if isinstance(output, Snapshot):
            split_snapshot(output)


def replay_file(clicks: list[bytes]) -> None:
    """Run the command `replay` on `clicks`, since files and tables need further kernels."""
    flags = ["--session=visitor", "--item=page", "--time=time", "--max-length=2", "--top=4"]
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.write(b"\n".join(clicks[:BATCH_SIZE]))
        file.flush()
        subprocess.run(
            [*COMMAND, "replay", file.name, *flags, "--output=table", "--quiet"],
            env=os.environ | {"STREAMMINER_INTERPRETER_STEPS": "0"},
            stdout=subprocess.DEVNULL,
            check=True,
        )


def main() -> None:
    """Mine the clicks, and baskets built from them."""
    disable_interpreter()
    demo = [*COMMAND, "demo", "--events", "--quiet"]
    clicks = subprocess.run(demo, capture_output=True, check=True).stdout.splitlines()
    visits: dict[str, list[str]] = {}
    for click in map(json.loads, clicks):
        visits.setdefault(click["visitor"] + click["time"][:13], []).append(click["page"])
    baskets = [json.dumps(pages).encode() for pages in visits.values()]
    replay_file(clicks)
    for options in CLICK_OPTIONS:
        mine_messages(options, [*clicks, b"{"])
    mine_messages({"format": "access-log"}, [ACCESS_LOG_LINE])
    for options in BASKET_OPTIONS:
        mine_messages(options, [*baskets, b"["])
    for consequent in ([], ["/pay"]):
        answers = PipelineOptions(findings=10, funnel="/cart -> /pay", consequent=consequent)
        warm_up_extensions(answers, with_predictor=True)


if __name__ == "__main__":
    main()
