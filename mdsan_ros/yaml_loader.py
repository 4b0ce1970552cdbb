"""A YAML loader that rejects repeated keys, recursive aliases and alias expansion without bound."""

from pathlib import Path
from typing import Any

import yaml

from mdsan_ros.errors import MdsanError

_MAX_NODE_COUNT = 200_000  # after alias expansion


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)


_Loader.add_constructor(
    "tag:yaml.org,2002:opencv-matrix", _Loader.yaml_constructors["tag:yaml.org,2002:map"]
)
_Loader.add_constructor(
    "tag:yaml.org,2002:timestamp", _Loader.yaml_constructors["tag:yaml.org,2002:str"]
)


def load_yaml(path: Path) -> Any:
    """Return a file's document, which may be OpenCV's dialect. A date stays text."""
    try:
        return yaml.load(path.read_bytes().replace(b"%YAML:1.0", b"#", 1), _Loader)
    except RecursionError:
        raise MdsanError(f"cannot read {path}: it is nested too deeply") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise MdsanError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def _check_nodes(root: yaml.Node) -> None:
    """Traverse the expanded document. A recursive alias expands without end."""
    pending, node_count = [root], 1
    while pending:
        node, children = pending.pop(), []
        if isinstance(node, yaml.MappingNode):
            _check_unique_keys(node)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            children = node.value
        pending += children
        node_count += len(children)
        if node_count > _MAX_NODE_COUNT:
            raise ValueError(
                f"it expands to more than {_MAX_NODE_COUNT} values: remove its recursive or "
                "nested aliases"
            )


def _check_unique_keys(mapping: yaml.MappingNode) -> None:
    line_numbers: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
            continue
        line_number = key.start_mark.line + 1
        if key.value in line_numbers:
            raise ValueError(
                f"line {line_number} repeats the key '{key.value}' of line "
                f"{line_numbers[key.value]}"
            )
        line_numbers[key.value] = line_number
