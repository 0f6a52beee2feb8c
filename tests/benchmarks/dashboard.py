"""The dashboard's overhead on mining, the page's response times, and `/api/recommend`."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from itertools import cycle, islice
from statistics import median, quantiles
from tempfile import NamedTemporaryFile

from streamminer import RuleMiner
from streamminer_consumers.dashboard import DashboardSink
from streamminer_consumers.options.config import Config
from tests.benchmarks import http_clients
from tests.benchmarks.harness import DATA, Table, choose_value, select_cases, time_call
from tests.consumers.dashboard import chromium
from tests.consumers.dashboard.support import get_json, make_status, read_logged_url, start_command
from tests.consumers.kafka.brokers import wait_until
from tests.streams import read_baskets

ROUNDS = choose_value(2, 1)
CLIENTS = {"no page": None, "open in one tab": (1, 1), "8 clients that never pause": (8, 0)}
"""The number of tabs, and their polling interval in seconds."""
MANY_RULES = {"every": 4_000, "min_count": choose_value(10, 3), "min_confidence": 0.2}
REQUEST_RATE = 2_000

# The milliseconds from an action until the page has fetched, rendered and painted every card.
TIMED_ACTION = """async ([selector, value]) => {
  const [element, start] = [document.querySelector(selector), performance.now()];
  if (value === null) element.click();
  else Object.assign(element, { value }).dispatchEvent(new Event("input"));
  while (document.body.ariaBusy === "true") await new Promise((done) => setTimeout(done, 1));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
ACTIONS = {
    "search": [("#search", text) for text in ("1", "1 -> 2", '"39", -48', "8 ->", "3", "48", "")],
    "sort": [(f"th.{name} button", None) for name in ("count", "confidence", "lift") * 2],
    "next page": [("#next", None)] * 5,
    "open a rule": [(f"#rules tbody tr:nth-child({n})", None) for n in range(2, 9)],
    "change the measure": [(f"[value={name}]", None) for name in ("lift", "support") * 3],
    "pause or resume": [("#pause", None)] * 6,
}


def get_server_cpu_time_s():
    """Return the CPU time of the server's event loop and of its worker threads."""
    threads = (t for t in threading.enumerate() if t.name.startswith(("http", "asyncio")))
    return sum(
        time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in threads if t.is_alive()
    )


def time_mining(baskets, options, clients):
    """Return the mining time, the server's share of it, the response count and the last snapshot."""
    miner, every = RuleMiner(window=50_000, warmup=0, **options), options["every"]
    [first] = miner.update(baskets[:every])
    with ExitStack() as stack:
        dashboard = process = None
        if clients is not None:
            dashboard = stack.enter_context(DashboardSink(Config(serve=0), "a benchmark"))
            dashboard.publish_snapshot(first)
            command = [sys.executable, http_clients.__file__, dashboard.url, *map(str, clients)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            process.stdout.readline()
        status, start_s, server_start_s = (
            make_status(),
            time.perf_counter(),
            get_server_cpu_time_s(),
        )
        for offset in range(every, len(baskets), every):
            for snapshot in miner.update(baskets[offset : offset + every]):
                if dashboard:
                    dashboard.publish_snapshot(snapshot)
                    dashboard.report_status(status)
        elapsed_s = time.perf_counter() - start_s
        server_share = (get_server_cpu_time_s() - server_start_s) / elapsed_s
        if process:
            process.terminate()
        return elapsed_s, server_share, len(process.stdout.read()) if process else 0, miner.latest


def measure_mining_overhead(baskets):
    columns = ["Rules", "Clients", "Responses", "Mining, s", "Against no page", "Server CPU"]
    table = Table("dashboard-mining", columns)
    for options, passes in select_cases(
        (({"every": 1_000, "min_support": 0.002}, 15), (MANY_RULES, 3))
    ):
        time_mining(baskets[: 3 * options["every"]], options, None)
        stream = baskets * choose_value(passes, 1)
        rounds = [
            {name: time_mining(stream, options, clients) for name, clients in CLIENTS.items()}
            for _ in range(ROUNDS)
        ]
        best = {
            name: min((results[name] for results in rounds), key=lambda r: r[0]) for name in CLIENTS
        }
        baseline_s, *_, expected = best["no page"]
        for name, (elapsed_s, server_share, response_count, last_snapshot) in best.items():
            assert last_snapshot == expected
            change, share = f"{elapsed_s / baseline_s - 1:+.0%}", f"{server_share:.1%}"
            table.add_row(len(expected.rules), name, response_count, elapsed_s, change, share)
    return table


def measure_response_times(baskets):
    table = Table("dashboard-page", ["Rules", "Action", "Median, ms", "Slowest, ms"])
    miner = RuleMiner(window=50_000, findings=10, **MANY_RULES)
    with (
        DashboardSink(Config(serve=0), "a benchmark") as dashboard,
        chromium.launch_chromium() as browser,
    ):
        for snapshot in miner.mine(baskets):
            dashboard.publish_snapshot(snapshot)
        rule_count, page = len(snapshot.rules), browser.new_page()
        assert rule_count >= choose_value(100_000, 300)
        load_s, _ = time_call(lambda: [page.goto(dashboard.url), page.wait_for_selector(".edge")])
        table.add_row(rule_count, "first load", 1000 * load_s, 1000 * load_s)
        for name, steps in ACTIONS.items():
            times_ms = []
            for step in steps:
                page.wait_for_timeout(choose_value(700, 0))
                times_ms.append(float(page.evaluate(TIMED_ACTION, list(step))))
            table.add_row(rule_count, name, median(times_ms), max(times_ms))
        assert page.inner_text("#range") == f"251–300 of {rule_count:,}"
    return table


def measure_recommendations(visits):
    """Load `replay --serve` while it mines `visits`, repeated, as fast as it can."""
    columns = ["Requests/s", "Median, ms", "99th percentile, ms", "Mined/s", "Mined/s, no requests"]
    table = Table("recommend-http", columns)
    duration_s = choose_value(10, 0.2)
    queries = [visit[: 1 + index % 5] for index, visit in enumerate(visits[:5_000])]
    options = "--ordered --window 50000 --every 1000 --min-support 0.5% --output jsonl --serve 0"
    with NamedTemporaryFile("w", suffix=".jsonl") as log:
        log.writelines(f"{json.dumps(visit)}\n" for visit in islice(cycle(visits), 100_000))
        log.flush()
        with start_command("replay", *[log.name] * 500, *options.split()) as process:
            url = read_logged_url(process, "dashboard is at")
            wait_until(lambda: get_json(url, "status")["snapshot"], timeout_s=600)

            def measure_mining_rate(function):
                before, result, after = get_json(url, "status"), function(), get_json(url, "status")
                assert after["state"] == "live"
                mined_count = after["transactions"] - before["transactions"]
                return round(mined_count / (after["seconds"] - before["seconds"])), result

            def send_requests(duration_s=duration_s):
                load = http_clients.request_recommendations(url, queries, REQUEST_RATE, duration_s)
                return asyncio.run(load)

            idle_rate, _ = measure_mining_rate(lambda: time.sleep(duration_s / 2))
            send_requests(duration_s / 10)  # The first request creates and fits the predictor.
            mining_rate, (elapsed_s, latencies_s) = measure_mining_rate(send_requests)
    percentiles_ms = [1000 * latency_s for latency_s in quantiles(latencies_s, n=100)]
    request_rate = len(latencies_s) / elapsed_s
    table.add_row(request_rate, percentiles_ms[49], percentiles_ms[98], mining_rate, idle_rate)
    return table


def run():
    baskets = read_baskets(DATA / "retail.dat.gz")
    yield measure_mining_overhead(baskets)
    if chromium.PATH:
        yield measure_response_times(baskets)
    yield measure_recommendations(read_baskets(DATA / "kosarak_head.dat.gz"))
