"""The files in deploy/ agree with the product. None of this needs a container engine."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from streamminer.options.loading import ENVIRONMENT_PREFIX
from streamminer_consumers.cli.arguments import parse_arguments
from streamminer_consumers.kafka.stage.instance import StageInstance
from streamminer_consumers.monitoring import Health, Metrics
from streamminer_consumers.options.config import LOADER, Config
from streamminer_consumers.options.kafka import StageOptions
from tests.dependencies import require_program

DEPLOY = Path(__file__).parents[2] / "deploy"


def load_yaml(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def validate_stage(config):
    """Return the `StageInstance` of `config`, after the checks that `run` makes offline."""
    instance = StageInstance(config)
    instance.create_runtime().create_pipeline()
    return instance


def test_compose_services_use_matching_options_and_ports():
    services = load_yaml("compose.yaml")[0]["services"]
    environment = {name: str(value) for name, value in services["stage"]["environment"].items()}
    assert {name.removeprefix(ENVIRONMENT_PREFIX).lower() for name in environment} <= set(
        LOADER.options_by_name
    )
    stage = validate_stage(Config.load(environment=environment))
    demo, feed = map(shlex.split, services["shop"]["command"][-1].split("|"))
    assert parse_arguments(demo[1:])[1].explicit_values["live"]
    for arguments in (feed, services["topic"]["command"]):
        values = parse_arguments(arguments[1:])[1].explicit_values
        assert (values["topic"], *values["brokers"]) == (stage.names.input, stage.settings.brokers)
    assert stage.settings.brokers in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    [scrape] = load_yaml("prometheus/prometheus.yml")[0]["scrape_configs"]
    assert scrape["static_configs"] == [{"targets": [f"stage:{stage.options.metrics_port}"]}]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_kubernetes_probes_use_the_metrics_port():
    config = Config.load(DEPLOY / "kubernetes/stage.toml")
    validate_stage(config)
    deployment = load_yaml("kubernetes/stage.yaml")[0]["spec"]
    [container] = deployment["template"]["spec"]["containers"]
    assert deployment["replicas"] == 2
    assert container["ports"][0]["containerPort"] == config[StageOptions].metrics_port
    probes = {
        name: container[f"{name}Probe"]["httpGet"]["path"] for name in ("liveness", "readiness")
    }
    assert probes == {"liveness": "/healthz", "readiness": "/readyz"}


def test_alert_rules_and_docs_name_exposed_metrics():
    exposed = generate_latest(Metrics(Health()).registry).decode()
    metric_names = {
        n for n in re.findall(r"# TYPE (streamminer_\w+)", exposed) if "_created" not in n
    }
    in_rules = set(re.findall(r"streamminer_\w+", (DEPLOY / "prometheus/rules.yml").read_text()))
    assert in_rules and in_rules <= metric_names
    manual = (DEPLOY.parent / "docs/kafka.md").read_text()
    assert set(re.findall(r"\| `(streamminer_\w+)", manual)) == metric_names


@pytest.mark.parametrize("stage", ["healthy", "faulty"])
def test_each_alert_fires_only_on_faulty_series(tmp_path, stage):
    def build_expectation(rule):
        summary = rule["annotations"]["summary"].replace("{{ $labels.job }}", "streamminer")
        labels = rule["labels"] | {"job": "streamminer"}
        alerts = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
        firing = alerts if stage == "faulty" else []
        return {"alertname": rule["alert"], "eval_time": "50m", "exp_alerts": firing}

    series = yaml.safe_load(Path(__file__).with_name("series.yml").read_text())[stage]
    rules = load_yaml("prometheus/rules.yml")[0]["groups"][0]["rules"]
    test = {
        "interval": "1m",
        "input_series": series,
        "alert_rule_test": [*map(build_expectation, rules)],
    }
    run_rule_test(tmp_path, test)


def run_rule_test(directory, test):
    cases, files = directory / "cases.yml", [str(DEPLOY / "prometheus/rules.yml")]
    cases.write_text(yaml.safe_dump({"rule_files": files, "tests": [test]}))
    result = subprocess.run(
        [require_program("promtool"), "test", "rules", cases], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


LOST_OFFSETS = "streamminer_lost_offsets_total"
RESTART = {"process_start_time_seconds": "1x100 6000x20"}


@pytest.mark.parametrize(
    ("alert", "series", "expected_count"),
    [
        pytest.param("LostOffsets", {LOST_OFFSETS: "_x100 30x20"}, 1, id="new pod"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "_x100 30 stale"}, 1, id="one scrape"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "30x120"} | RESTART, 1, id="restart"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "_x100 0x20"}, 0, id="new pod, no loss"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "30x120"}, 0, id="old loss"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "30x40 _x30 30x50"}, 0, id="scrape gap"),
        pytest.param("LostOffsets", {LOST_OFFSETS: "30x100 0x20"} | RESTART, 0, id="reset"),
        ("Interrupted", {"streamminer_interruptions_total": "_x100 6x20"}, 1),
        ("NoLeader", {"up": "1x100 stale"}, 1),
    ],
)
def test_alerts_handle_series_that_appear_or_vanish(tmp_path, alert, series, expected_count):
    labels = '{job="streamminer",instance="a"}'
    query = f'count(ALERTS{{alertname="Streamminer{alert}",alertstate="firing"}}) or vector(0)'
    expected = [{"labels": "{}", "value": expected_count}]
    test = {
        "interval": "1m",
        "input_series": [{"series": name + labels, "values": v} for name, v in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "115m", "exp_samples": expected}],
    }
    run_rule_test(tmp_path, test)


def test_entrypoint_copies_kernels_to_a_writable_cache(tmp_path):
    for directory in ("image/bin", "image/kernels/engine", "scratch"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "image/kernels/engine/kernel.nbi").write_text("compiled")
    entrypoint = shutil.copy(DEPLOY / "entrypoint.sh", tmp_path / "image/bin")
    script = 'cat "$NUMBA_CACHE_DIR/engine/kernel.nbi"; echo " in $NUMBA_CACHE_DIR"'
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    output = subprocess.check_output(["sh", entrypoint, "sh", "-c", script], env=environment)
    assert output.decode() == f"compiled in {tmp_path}/scratch/kernels\n"


def test_compile_kernels_script_succeeds():
    result = subprocess.run([sys.executable, DEPLOY / "compile_kernels.py"], capture_output=True)
    assert (result.returncode, result.stdout) == (0, b""), result.stderr.decode()
