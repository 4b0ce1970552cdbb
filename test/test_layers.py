"""Imports run in one direction, and ROS and PyTorch stay in their own layers."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import mdsan_ros

# Lowest first. A component may import only itself and the components on earlier lines.
LAYERS = [
    {"errors", "version"},
    {"validation", "yaml_loader"},
    {"timestamps", "parameters"},
    {"geometry"},
    {"observations", "inference"},
    {"detection", "estimation", "segmentation"},
    {"tracking"},
    {"observer", "visualization"},
    {"messages"},
    {"sync"},
    {"io"},
    {"datasets"},
    {"replay", "simulation"},
    {"evaluation"},
    {"training"},
    {"cli", "nodes"},
    {"__main__"},
]
ROS_PREFIXES = ("rcl", "tf2", "message_filters", "cv_bridge", "launch", "ament", "mdsan_ros.msg")


@cache
def collect_imports():
    """Return the dotted names that each top-level module or subpackage imports."""
    package_directory, imports = Path(mdsan_ros.__file__).parent, defaultdict(set)
    for path in package_directory.rglob("*.py"):
        names = imports[path.relative_to(package_directory).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return imports


def find_importers(*prefixes):
    return {
        component
        for component, names in collect_imports().items()
        if any(name.startswith(prefixes) for name in names)
    }


def test_imports_follow_the_layer_order():
    layer_indices = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    assert collect_imports().keys() - {"__init__"} == layer_indices.keys()
    violations = [
        f"{importer} imports {imported}"
        for imported, index in layer_indices.items()
        for importer in find_importers(f"mdsan_ros.{imported}") - {imported}
        if layer_indices[importer] <= index
    ]
    assert violations == []


def test_geometry_does_not_import_parameters():
    assert "geometry" not in find_importers("mdsan_ros.parameters")


def test_only_nodes_import_ros():
    interface_packages = {
        package
        for names in collect_imports().values()
        for package in (name.partition(".")[0] for name in names)
        if package.endswith(("_msgs", "_srvs", "_interfaces"))
    }
    assert find_importers(*ROS_PREFIXES, *interface_packages) == {"nodes"}


def test_only_training_imports_pytorch():
    assert find_importers("torch", "timm", "ultralytics") == {"training"}
    assert find_importers("mdsan_ros.training") == {"training", "cli"}
