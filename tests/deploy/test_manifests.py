"""The references between the Kubernetes resources, as a cluster would receive them."""

import subprocess
from pathlib import PurePosixPath

import pytest
import yaml

from streamminer_consumers.cli.arguments import parse_arguments
from tests.dependencies import require_program
from tests.deploy.test_deploy import DEPLOY, load_yaml, validate_stage


@pytest.fixture(params=["kubernetes", "kuberay.yaml"])
def resources(request):
    """The resources that one `kubectl apply` creates."""
    if request.param.endswith(".yaml"):
        return load_yaml(request.param)
    command = [require_program("kustomize"), "build", DEPLOY / request.param]
    return list(yaml.safe_load_all(subprocess.check_output(command)))


def find_values(node, key):
    """Yield each value of `key` at any depth of `node`."""
    if isinstance(node, dict):
        yield from [node[key]] if key in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from find_values(child, key)


def resolve_mounted_files(resources, pod, container):
    """Return the ConfigMap files of `container` by path. Raises `KeyError` on a bad reference."""
    config_maps = {r["metadata"]["name"]: r["data"] for r in resources if r["kind"] == "ConfigMap"}
    volumes, files = {volume["name"]: volume for volume in pod.get("volumes", [])}, {}
    for mount in container.get("volumeMounts", []):
        volume, path = volumes[mount["name"]], PurePosixPath(mount["mountPath"])
        assert "secret" not in volume or volume["secret"]["optional"]
        data = config_maps[volume["configMap"]["name"]] if "configMap" in volume else {}
        if "subPath" in mount:
            files[str(path)] = data[mount["subPath"]]
        else:
            files |= {str(path / name): text for name, text in data.items()}
    return files


def test_stage_gets_a_valid_mounted_config(resources, tmp_path):
    stages = []
    for template in find_values(resources, "template"):
        for container in template["spec"]["containers"]:
            files = resolve_mounted_files(resources, template["spec"], container)
            arguments = [part for word in container.get("args", []) for part in word.split("=")]
            if arguments:
                index, path = arguments.index("--config") + 1, tmp_path / "stage.toml"
                path.write_text(files[arguments[index]])
                arguments[index] = str(path)
                stages.append(validate_stage(parse_arguments(arguments[1:])[1]))
    [stage] = stages
    exposed = [r["spec"] for r in resources if r["kind"] in ("Service", "NetworkPolicy")]
    assert list(find_values(exposed, "port")) == [stage.options.metrics_port]


def test_selectors_and_named_ports_match_the_pods(resources):
    selectors = list(find_values(resources, "matchLabels"))
    selectors += [r["spec"]["selector"] for r in resources if r["kind"] == "Service"]
    assert selectors
    for template in find_values(resources, "template"):
        labels = template["metadata"]["labels"]
        assert all(selector.items() <= labels.items() for selector in selectors)
        names = {port["name"] for ports in find_values(template, "ports") for port in ports}
        used = [*find_values(template, "port"), *find_values(resources, "targetPort")]
        assert {port for port in used if isinstance(port, str)} <= names


def test_kuberay_head_has_the_file_that_disables_metadata_queries():
    resources = load_yaml("kuberay.yaml")
    pod = resources[0]["spec"]["headGroupSpec"]["template"]["spec"]
    head = pod["containers"][0]
    environment = {variable["name"]: variable["value"] for variable in head["env"]}
    files = resolve_mounted_files(resources, pod, head)
    assert files[f"{environment['HOME']}/ray_bootstrap_config.yaml"] == "{}"
    assert environment["TPU_VISIBLE_CHIPS"] == ""
