"""Incident gauges, and their path through Prometheus and Alertmanager to a webhook."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import yaml

from streamminer_consumers.monitoring.incidents import IncidentCollector
from tests.consumers.kafka.brokers import find_free_port, wait_until
from tests.consumers.notifications.support import OPTIONS, generate_fault_log, make_alert
from tests.dependencies import require_program
from tests.deploy.test_deploy import DEPLOY, load_yaml


def collect_samples(collector, name):
    return next(f.samples for f in collector.collect() if f.name == f"streamminer_{name}")


def test_gauges_are_bounded_and_stable():
    text = "<!channel>\n" + "long " * 1_000
    fields = {"group": text, "antecedent": (text,), "segment": {"browser": text}}
    alerts = [make_alert(f"b{number}", **fields) for number in range(60)]
    changes = [make_alert(f"c{number}", severity="change") for number in range(70)]
    collector = IncidentCollector()
    collector.update_incidents(changes + alerts)
    samples = collect_samples(collector, "incident_open")
    assert len(samples) == 100
    assert [sample.value for sample in collect_samples(collector, "open_incidents")] == [60, 70]
    labels = {label for sample in samples for label in sample.labels.values()}
    assert all(len(label) <= 120 and not {"<", "\n"} & set(label) for label in labels)
    updated = [replace(alert, expected_count=9, segment={}) for alert in alerts]
    collector.update_incidents([make_alert("new"), *updated, *changes])
    assert collect_samples(collector, "incident_open") == samples
    assert collect_samples(collector, "incident_lost_clicks")[0].value == 9


@contextmanager
def run_server(program, directory, config, *arguments):
    """Run `program` with `config` on a loopback port, and yield its address."""
    path, address = directory / "config.yml", f"127.0.0.1:{find_free_port()}"
    directory.mkdir()
    path.write_text(yaml.safe_dump(config))
    command = [program, f"--config.file={path}", f"--web.listen-address={address}", *arguments]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            yield address
        finally:
            process.kill()


def test_broken_step_fires_and_resolves_through_alertmanager(new_stage, webhook, tmp_path):
    prometheus = require_program("prometheus")
    alertmanager = require_program("prometheus-alertmanager", "alertmanager")
    stage = new_stage([*OPTIONS, "--alerts", "true", "--idle-timeout", "1h"])
    during, after = generate_fault_log()
    stage_address = stage.start().wait_for_log(r"http://(\S+)/metrics")
    # The shipped files, with loopback addresses and shorter intervals.
    [routing] = load_yaml("alertmanager/alertmanager.yml")
    routing["route"]["routes"][0]["group_interval"] = "1s"
    routing["receivers"][0]["webhook_configs"] = [{"url": webhook.url}]
    [config] = load_yaml("prometheus/prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [stage_address]}]
    with ExitStack() as stack:
        arguments = "--storage.path=data", "--cluster.listen-address="
        address = stack.enter_context(
            run_server(alertmanager, tmp_path / "alertmanager", routing, *arguments)
        )
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [address]}]
        arguments = "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"
        stack.enter_context(run_server(prometheus, tmp_path / "prometheus", config, *arguments))
        stage.produce_values(during)
        wait_until(lambda: webhook.payloads, 300)
        assert webhook.get_statuses() == ["firing"]
        stage.produce_values(after)
        wait_until(lambda: len(webhook.payloads) == 2)
    assert webhook.get_statuses() == ["firing", "resolved"]
    [firing], [resolved] = (payload["alerts"] for payload in webhook.payloads)
    assert firing["labels"] == resolved["labels"] and firing["labels"]["severity"] == "page"
    assert "/thanks for all visitors" in firing["annotations"]["summary"]
    assert int(firing["annotations"]["description"].split()[0]) > 0
