"""Each feature through Python, the command line and Kafka, on a tiny log and a large one."""

import json
import uuid

from streamminer import EventMiner
from streamminer_consumers.kafka import read_snapshots
from tests.benchmarks.click_log import FIELDS, generate_clicks, run_command, to_flags
from tests.benchmarks.harness import Table, choose_value, select_cases, time_call
from tests.benchmarks.kafka import open_stage_factory

SIZES = choose_value((100, 10_000_000), (100,))
BASE_OPTIONS = FIELDS | {"min_support": "0.2%", "every": 5_000}
ALL_INTERFACES = (
    {"rules": "none"},
    {"rules": "minimal"},
    {"rules": "all"},
    {"paths": True},
    {"taxonomy": "url", "min_support": "2%"},
    {"alerts": True},
    {"group_by": "site", "window": 1_000, "every": 500, "min_count": 20},
)
REPLAY_ONLY = ({"output": "csv"}, {"window": "3h", "every": "9m"}, {"with_": "device"})


class ClickLog:
    """The same clicks as a frame, a file and a topic.

    Each `time_` method returns the seconds, and the last snapshot of each group.
    """

    def __init__(self, size, directory, stage):
        self.frame, self.file, self.stage = (
            generate_clicks(size),
            directory / f"{size}.jsonl",
            stage,
        )
        self.frame.write_ndjson(self.file)
        run_command("feed", self.file, "--brokers", stage.broker.address, "--topic", stage.topic)

    def time_python(self, options):
        def mine_frame():
            return {snapshot.group: snapshot for snapshot in EventMiner(**options).mine(self.frame)}

        seconds, last = time_call(mine_frame)
        return seconds, {snapshot.to_json() for snapshot in last.values()}

    def time_replay(self, options):
        output = self.file.with_suffix(".out")
        if options.get("alerts"):
            options = options | {"alerts": self.file.with_suffix(".alerts")}
        seconds = run_command("replay", self.file, *to_flags(options), output=output)
        with output.open(encoding="utf-8") as lines:
            last = {
                json.loads(line[: line.index(',"itemsets":')] + "}").get("group"): line
                for line in lines
            }
        return seconds, {line.rstrip() for line in last.values()}

    def time_kafka(self, options):
        output = f"{self.stage.topic}-{uuid.uuid4().hex[:8]}"
        options = options | {"output_topic": output, "kafka_client": "confluent-kafka"}
        if options.pop("alerts", False):
            options["alert_topic"] = f"{output}-alerts"
        seconds = run_command(*self.stage.build_arguments("--until-end", *to_flags(options)))
        return seconds, {
            snapshot.to_json() for snapshot in read_snapshots(self.stage.broker.address, output)
        }


def format_options(options):
    return f"`{' '.join(to_flags(options)).replace('=', ' ')}`"


def measure_features(directory, sizes=SIZES):
    interfaces = ("Python", "`replay`", "Kafka")
    table = Table(
        "features",
        ["Options", *(f"{interface}, {size:,}" for size in sizes for interface in interfaces)],
    )
    with open_stage_factory() as new_stage:
        logs = [ClickLog(size, directory, new_stage([])) for size in sizes]
        logs[0].time_kafka(BASE_OPTIONS)  # The broker makes its own topics.
        for options in select_cases(ALL_INTERFACES):
            list(
                EventMiner(**BASE_OPTIONS | options).mine(logs[-1].frame[:300_000])
            )  # Compile the kernels.
            cells = []
            for log in logs:
                runs = [
                    interface(BASE_OPTIONS | options)
                    for interface in (log.time_python, log.time_replay, log.time_kafka)
                ]
                assert runs[0][1] and all(last == runs[0][1] for _, last in runs)
                cells += [seconds for seconds, _ in runs]
            table.add_row(format_options(options), *cells)
        for options in select_cases(REPLAY_ONLY):
            run_command(
                "replay", logs[0].file, *to_flags(BASE_OPTIONS | options)
            )  # Compile the kernels.
            runs = (
                run_command("replay", log.file, *to_flags(BASE_OPTIONS | options)) for log in logs
            )
            table.add_row(
                format_options(options), *(cell for seconds in runs for cell in ("", seconds, ""))
            )
    return table
