"""Each parameter, declared once. ROS parameters, files, options and the docs derive from it."""

import difflib
import logging
import math
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from enum import Enum
from pathlib import Path
from typing import Any

from mdsan_ros.errors import MdsanError
from mdsan_ros.yaml_loader import load_yaml


class EstimatorType(Enum):
    MDSAN = "mdsan"
    DYNAMIC_BEARING_ANGLE = "dynamic-bearing-angle"
    BEARING_ANGLE = "bearing-angle"
    BEARING_ONLY = "bearing-only"


ESTIMATORS = tuple(estimator.value for estimator in EstimatorType)
PROVIDERS = ("auto", "tensorrt", "cuda", "cpu")
_ROS_BUILTIN_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides")
_NODE_NAMES = ("detector", "bearing_angle", "mdsan", "segmentation")


@dataclass(frozen=True)
class DetectorParameters:
    """The fields of `Parameters` that detection and tracking use."""

    boxes_topic: str
    classes: str
    min_score: float
    sweep_time: float
    coast_time: float
    models: str
    detector_model: str
    provider: str
    threads: int


@dataclass(frozen=True)
class EstimatorParameters:
    """The fields of `Parameters` that state estimation uses."""

    target_size: float
    target_size_sigma: float
    target_id: int
    estimator: EstimatorType
    attitude_sigma: float
    models: str
    provider: str
    threads: int


@dataclass(frozen=True)
class SegmentationParameters:
    """The fields of `Parameters` that segmentation uses."""

    thermal_homography: str
    thermal_time_offset: float
    max_pair_gap: float
    models: str
    provider: str
    threads: int


def _declare(
    default: Any,
    description: str,
    unit: str = "",
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    metadata = {"help": description, "unit": unit, "limits": limits, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Parameters:
    """All parameters. Values may be given as text, and are validated and converted."""

    target_size: float = _declare(
        0.0, "The target's widest span, across propeller tips or guards; 0 if unknown", "m", (0, 20)
    )
    target_size_sigma: float = _declare(
        0.0, "Standard deviation of `target_size`; 0 is 6% of it, or 2% once adapted", "m", (0, 20)
    )
    target_id: int = _declare(
        0, "The id of the main target; 0 selects the best-established track", limits=(0, 2**31 - 1)
    )
    estimator: str = _declare("mdsan", "The algorithm that estimates states", choices=ESTIMATORS)
    attitude_sigma: float = _declare(
        0.5, "Standard deviation of the error in the camera's attitude", "deg", (0, 20)
    )
    calibration: str = _declare(
        "", "A ROS, Kalibr or OpenCV calibration file, to use instead of `CameraInfo`"
    )
    world_frame: str = _declare("", "The z-up frame; by default `odom`, else the root of TF")
    camera_frame: str = _declare("", "The camera's optical frame; by default the image's frame_id")
    body_frame: str = _declare("base_link", "The frame of a pose that names no child frame")
    pose_topic: str = _declare("", "A stamped pose, transform or `Imu` topic, instead of TF")
    time_offset: float = _declare(
        0.0, "Added to an image's stamp to find its pose; negative for late stamps", "s", (-5, 5)
    )
    max_pose_wait: float = _declare(
        0.3, "How long an image waits for its pose, calibration and boxes", "s", (0, 2)
    )
    max_pose_gap: float = _declare(
        0.4, "Poses further apart than this are not interpolated", "s", (0.01, 5)
    )
    boxes_topic: str = _declare(
        "", "A `Detection2DArray` topic to use instead of the built-in detector"
    )
    classes: str = _declare(
        "", "Classes to track, with commas; by default those named like a drone, else all"
    )
    min_score: float = _declare(
        0.55, "The mean score that confirms and keeps a track", limits=(0.05, 0.95)
    )
    sweep_time: float = _declare(
        0.0,
        "Time to search a full 640×480 frame (1920×1080: 2.1 times as long); 0 is automatic",
        "s",
        (0, 30),
    )
    coast_time: float = _declare(1.5, "How long an occluded target is predicted", "s", (0, 10))
    models: str = _declare("", "A directory of models, instead of the shipped ones")
    detector_model: str = _declare("", "Any Ultralytics detection model, exported to ONNX")
    provider: str = _declare("auto", "The ONNX Runtime execution provider", choices=PROVIDERS)
    threads: int = _declare(2, "CPU cores that each node may use", limits=(1, 64))
    publish_target_frames: bool = _declare(False, "Publish a TF frame for each target")
    truth_topic: str = _declare(
        "/ground_truth/target", "The target's true pose, as a stamped pose or transform"
    )
    thermal_homography: str = _declare(
        "", "Nine numbers, row by row, from thermal pixels to RGB pixels; by default the same view"
    )
    thermal_time_offset: float = _declare(
        0.0, "Added to a thermal image's stamp; negative for late stamps", "s", (-5, 5)
    )
    max_pair_gap: float = _declare(
        0.1, "RGB and thermal images further apart than this are not fused", "s", (0, 1)
    )

    def __post_init__(self) -> None:
        for declaration in fields(self):
            value = _parse_value(declaration, getattr(self, declaration.name))
            object.__setattr__(self, declaration.name, value)
        homography = _normalize_homography(self.thermal_homography)
        object.__setattr__(self, "thermal_homography", homography)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Parameters":
        """Ignore None and ROS's built-in parameters. Raises MdsanError for an unknown name."""
        names = [declaration.name for declaration in fields(cls)]
        keys = [key for key in values if not key.startswith(_ROS_BUILTIN_PREFIXES)]
        if unknown_keys := sorted(set(keys) - set(names)):
            matches = difflib.get_close_matches(unknown_keys[0], names, n=1)
            hint = f"; did you mean '{matches[0]}'?" if matches else ""
            raise MdsanError(f"unknown parameter '{unknown_keys[0]}'{hint}")
        return cls(**{key: values[key] for key in keys if values[key] is not None})

    @property
    def detector(self) -> DetectorParameters:
        return DetectorParameters(**self._select_fields(DetectorParameters))

    @property
    def estimation(self) -> EstimatorParameters:
        values = self._select_fields(EstimatorParameters)
        values["estimator"] = EstimatorType(self.estimator)
        return EstimatorParameters(**values)

    @property
    def segmentation(self) -> SegmentationParameters:
        return SegmentationParameters(**self._select_fields(SegmentationParameters))

    def _select_fields(self, stage_class: type) -> dict[str, Any]:
        return {selected.name: getattr(self, selected.name) for selected in fields(stage_class)}


def load_parameters(
    path: Path | None, overrides: Mapping[str, Any], namespace: str = ""
) -> Parameters:
    """Apply the defaults, then a ROS or flat YAML file, then the overrides that are not None."""
    values = read_parameter_file(path, namespace) if path else {}
    values |= {key: value for key, value in overrides.items() if value is not None}
    return Parameters.from_mapping(values)


def _parse_value(declaration: Field[Any], value: Any) -> Any:
    """Convert a number, a sequence or text to the declared type, and validate it."""
    value_type: type = type(declaration.default)
    is_sequence = isinstance(value, Sequence | array) and not isinstance(value, str)
    text = ",".join(map(str, value)) if is_sequence else str(value).strip()

    if value_type is bool:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        expected = "true or false"
    elif choices := declaration.metadata["choices"]:
        if (choice := text.lower().replace("_", "-")) in choices:
            return choice
        expected = f"one of {', '.join(choices)}"
    elif value_type is str:
        return text
    else:
        minimum, maximum = declaration.metadata["limits"]
        number = _parse_number(text)
        if minimum <= number <= maximum and value_type(number) == number:
            return value_type(number)
        noun = "an integer" if value_type is int else "a number"
        expected = f"{noun} from {minimum} to {maximum} {declaration.metadata['unit']}".strip()
    raise MdsanError(f"parameter '{declaration.name}' must be {expected}, not '{text}'")


def _parse_number(text: str) -> float:
    """Accept a decimal point or a decimal comma. Returns NaN for invalid text."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _normalize_homography(text: str) -> str:
    """Return nine space-separated numbers, from text with any brackets and separators."""
    if not (stripped := re.sub(r"[][()\'\";]|,\s", " ", text).strip()):
        return ""
    cells = stripped.split() if len(stripped.split()) == 9 else stripped.replace(",", " ").split()
    numbers = [_parse_number(cell.strip(",")) for cell in cells]
    if len(numbers) != 9 or any(map(math.isnan, numbers)):
        raise MdsanError(f"parameter 'thermal_homography' must be nine numbers, not '{text}'")
    a, b, c, d, e, f, g, h, i = numbers
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    if not 0 < abs(determinant) < math.inf:
        raise MdsanError(f"parameter 'thermal_homography' must be invertible, and '{text}' is not")
    return " ".join(map(str, numbers))


def read_parameter_file(path: Path, namespace: str = "") -> dict[str, Any]:
    """Merge the sections that apply to this package's nodes, without validating the values.

    Priority: those of `namespace`, then named nodes, then wildcards. Other nodes' sections are
    skipped, as are the unknown keys of a wildcard section, which other nodes share.
    """
    namespace, foreign_keys = namespace.strip("/"), find_foreign_keys(path)
    candidates_by_key: dict[str, list[tuple[int, Any]]] = {}
    for node_path, key, value in _read_entries(path):
        node_name = node_path.rpartition("/")[2]
        if (
            not node_name
            or node_name in _NODE_NAMES
            or ("*" in node_name and key not in foreign_keys)
        ):
            in_namespace = namespace and f"/{namespace}/" in node_path
            priority = 2 if in_namespace else int("*" not in node_path)
            candidates_by_key.setdefault(key, []).append((priority, value))

    values = {}
    for key, candidates in candidates_by_key.items():
        max_priority = max(priority for priority, _ in candidates)
        first, *others = (value for priority, value in candidates if priority == max_priority)
        if any(other != first for other in others):
            raise MdsanError(
                f"{path} gives '{key}' different values, {[first, *others]}: "
                "all nodes must use the same value"
            )
        values[key] = first
    return values


def find_foreign_keys(path: Path) -> set[str]:
    """Return the unknown keys that a file gives only to wildcards. Warns of likely misspellings."""
    names = [declaration.name for declaration in fields(Parameters)]
    entries = [(node_path.rpartition("/")[2], key) for node_path, key, _ in _read_entries(path)]
    own_keys = {key for node_name, key in entries if node_name in _NODE_NAMES}
    keys = {key for node_name, key in entries if "*" in node_name} - {"use_sim_time", *names}
    for key in sorted(keys - own_keys):
        if matches := difflib.get_close_matches(key, names, n=1, cutoff=0.85):
            logging.getLogger(__name__).warning(
                "ignoring '%s' in %s as another node's; did you mean '%s'?", key, path, matches[0]
            )
    return keys - own_keys


def _read_entries(path: Path) -> Iterator[tuple[str, str, Any]]:
    document = load_yaml(path) or {}
    if not isinstance(document, dict):
        raise MdsanError(f"{path} must contain lines such as 'target_size: 0.35'")
    return _flatten_sections(document, "", None)


def _flatten_sections(
    mapping: dict[Any, Any], node_path: str, key_prefix: str | None
) -> Iterator[tuple[str, str, Any]]:
    """Yield each leaf's node path, dotted lowercase key and value.

    `key_prefix` is None above `ros__parameters`. A flat file's node path is empty.
    """
    for raw_key, value in mapping.items():
        key = (key_prefix or "") + str(raw_key).strip().lower()
        if key == "ros__parameters":
            yield from _flatten_sections(value if isinstance(value, dict) else {}, node_path, "")
        elif not isinstance(value, dict):
            yield node_path, key, value
        elif key_prefix is None:
            yield from _flatten_sections(value, f"{node_path}/{str(raw_key).strip('/')}", None)
        else:
            yield from _flatten_sections(value, node_path, f"{key}.")
