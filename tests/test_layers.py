"""Data flows one way: a package imports only the public surfaces of the layers below its own."""

import ast
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "streamminer"
CONSUMERS = ROOT / "consumers" / "streamminer_consumers"
LAYERS = {
    LIBRARY: [
        "atomic_file errors text",
        "options",
        "core",
        "mining snapshot sources transactions",
        "alerts rules",
        "pipeline",
        "batch_miner event_miner rule_miner testing",
        "__init__ pytest_plugin",
    ],
    CONSUMERS: [
        "__init__ http_server options sinks speculation",
        "notifications",
        "monitoring output resume",
        "dashboard diff",
        "driver",
        "pacing",
        "cluster demo",
        "kafka mine replay",
        "cli",
        "__main__",
    ],
}
CONSUMER_DEPENDENCIES = {
    *("streamminer_consumers", "confluent_kafka", "kafka", "ray", "rich"),
    *("aiohttp", "http", "socket", "urllib.request"),
}


def iter_imports(source, package_name):
    """Yield `(module, name)` for each absolute, relative and dynamic import in `source`.

    In a computed module name, each variable part becomes `*`.
    """
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package_name)
            yield from ((module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(
            ("import_module", "__import__")
        ):
            parts = getattr(node.args[0], "values", node.args[:1])
            module = "".join(format_name_part(part, package_name) for part in parts)
            yield resolve_name(module, package_name), None


def format_name_part(node, package_name):
    if isinstance(node, ast.Constant):
        return node.value
    return package_name if ast.unparse(node) == "{__name__}" else "*"


def iter_package_imports(root):
    """Yield each file under `root` with its top-level part, and the `(module, name)` it imports."""
    for path in root.rglob("*.py"):
        package_name = ".".join(path.parent.relative_to(root.parent).parts)
        for module, name in iter_imports(path.read_text("utf-8"), package_name):
            yield path.relative_to(ROOT), get_top_level_part(path, root), module, name


def get_top_level_part(path, root):
    return path.relative_to(root).parts[0].removesuffix(".py")


def test_relative_and_dynamic_imports_are_found():
    source = "from ..b import c\nimport_module('x.y')\nimport_module(f'{__name__}.{name}')"
    expected = [("top.b", "c"), ("x.y", None), ("top.a.*", None)]
    assert list(iter_imports(source, "top.a")) == expected


@pytest.mark.parametrize("root", LAYERS, ids=lambda root: root.name)
def test_imports_point_to_lower_layers(root):
    levels = {part: level for level, layer in enumerate(LAYERS[root]) for part in layer.split()}
    assert {get_top_level_part(path, root) for path in root.rglob("*.py")} == set(levels)
    levels["*"] = len(LAYERS[root]) - 3  # Only the top layers may compute the part they import.
    violations = set()
    for path, part, module, name in iter_package_imports(root):
        top, target, *_ = f"{module}.{name}".split(".")
        if top in (root.name, "*") and target != part and levels.get(target, 99) >= levels[part]:
            violations.add(f"{path} imports {module}")
    assert not violations


@pytest.mark.parametrize("root", LAYERS, ids=lambda root: root.name)
def test_library_packages_are_imported_through_their_public_surface(root):
    violations = set()
    for path, part, module, name in iter_package_imports(root):
        top, target, *_ = f"{module}.".split(".")
        is_external = top == LIBRARY.name and (root != LIBRARY or target != part)
        if is_external and target and (LIBRARY / target).is_dir() and part != "__init__":
            is_plugin_import = (part, target) == ("pytest_plugin", "testing")
            if name not in getattr(import_module(module), "__all__", ()) and not is_plugin_import:
                violations.add(f"{path} imports {name} from {module}")
    assert not violations


def test_library_does_not_import_kafka_http_ray_or_terminals():
    modules = {module for _, _, module, _ in iter_package_imports(LIBRARY)}
    assert not (modules | {name.partition(".")[0] for name in modules}) & CONSUMER_DEPENDENCIES
