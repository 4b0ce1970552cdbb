"""Camera calibration files: ROS camera_calibration, Kalibr's camchain and OpenCV's FileStorage."""

import logging
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.lens import normalize_lens_model
from mdsan_ros.yaml_loader import load_yaml

_logger = logging.getLogger(__name__)
# Keys are compared in lowercase, without separators.
_MATRIX_KEYS = ("camera_matrix", "K", "mtx", "M1")
_DISTORTION_KEYS = (
    *("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff"),
    *("distortion", "dist", "D", "D1"),
)

_Section = dict[str, Any]


def read_calibration(path: Path, image_topic: str = "") -> Camera:
    """Return the camera of a YAML, JSON or XML file. Raises MdsanError, naming the file.

    `image_topic` selects a camchain's camera by its `rostopic`. For an `image_rect` topic, the
    projection matrix is used, without distortion.
    """
    document = _load_xml(path) if path.suffix.lower() == ".xml" else load_yaml(path)
    try:
        section = _select_camera(path, _normalize_keys(document), image_topic)
        camera = _parse_camera(section, is_rectified="image_rect" in image_topic)
        camera.check_plausible()
    except (FrameError, ValueError) as error:
        raise MdsanError(f"{path}: {error}") from None
    return camera


def write_calibration(path: Path, camera: Camera) -> None:
    """Write the format of ROS camera_calibration."""
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    matrices = {
        "camera_matrix": matrix,
        "distortion_coefficients": np.array([camera.distortion or (0.0,) * 5]),
        "rectification_matrix": np.eye(3),
        "projection_matrix": np.pad(matrix, ((0, 0), (0, 1))),
    }
    document = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "camera",
        "distortion_model": camera.model,
    } | {
        name: {"rows": len(value), "cols": value.shape[1], "data": value.ravel().tolist()}
        for name, value in matrices.items()
    }
    path.write_text(yaml.safe_dump(document, default_flow_style=None, sort_keys=False))


def make_pinhole_camera(width: int, height: int, horizontal_fov_deg: float) -> Camera:
    """Return a camera with square pixels, a centered principal point and no distortion."""
    focal_length_px = width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
    cx, cy = (width - 1) / 2, (height - 1) / 2
    return Camera(width, height, focal_length_px, focal_length_px, cx, cy)


def _load_xml(path: Path) -> _Section:
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise MdsanError(f"cannot read {path}: {error}") from None
    return {node.tag: (node.findtext("data") or node.text or "").strip() for node in root}


def _normalize_key(key: object) -> str:
    return re.sub(r"[\s_-]", "", str(key).lower())


def _normalize_keys(section: Any) -> _Section:
    items = section.items() if isinstance(section, dict) else ()
    return {_normalize_key(key): value for key, value in items}


def _find_value(section: _Section, *keys: str) -> Any:
    values = (section.get(_normalize_key(key)) for key in keys)
    return next((value for value in values if value is not None), None)


def _parse_numbers(section: _Section, keys: tuple[str, ...], count: int | None = None) -> Array:
    """Return a scalar, a list, a nested list or a `data` entry as a flat array."""
    value = _find_value(section, *keys)
    if isinstance(value, dict):
        value = _find_value(_normalize_keys(value), "data")
    if value is None:
        raise ValueError(
            f"it has no {keys[0]}: give a ROS camera_calibration, Kalibr or OpenCV calibration"
        )
    try:
        numbers = np.array(value.split() if isinstance(value, str) else value, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all() or count not in (None, len(numbers)):
        raise ValueError(f"{keys[0]} must be {count or 'a list of'} number(s), not {value!r:.200}")
    return numbers


def _select_camera(path: Path, document: _Section, image_topic: str) -> _Section:
    """Return a camchain's camera, or any other document itself."""
    cameras = {
        name: _normalize_keys(section)
        for name, section in sorted(document.items())
        if re.fullmatch(r"cam\d+", name)
    }
    for section in cameras.values():
        if f"{image_topic}/".startswith(f"/{str(section.get('rostopic')).strip('/')}/"):
            return section
    if len(cameras) > 1:
        _logger.warning("%s has the cameras %s: using %s", path, ", ".join(cameras), min(cameras))
    return next(iter(cameras.values()), document)


def _parse_camera(section: _Section, is_rectified: bool) -> Camera:
    if is_rectified and _find_value(section, "projection_matrix", "P") is not None:
        projection = _parse_numbers(section, ("projection_matrix", "P"), 12)
        return Camera(*_parse_size(section), *projection[[0, 5, 2, 6]].tolist())
    if "intrinsics" in section:
        model = str(_find_value(section, "camera_model") or "pinhole").strip().lower()
        if model != "pinhole":
            raise ValueError(f"camera_model must be pinhole, not '{model}'")
        intrinsics = _parse_numbers(section, ("intrinsics",), 4)
    else:
        intrinsics = _parse_numbers(section, _MATRIX_KEYS, 9)[[0, 4, 2, 5]]
    model, distortion = _parse_lens(section)
    if is_rectified and any(distortion):
        raise ValueError("it has distortion and no projection_matrix, but the image is rectified")
    fx, fy, cx, cy = intrinsics.tolist()
    return Camera(*_parse_size(section), fx, fy, cx, cy, model, distortion)


def _parse_size(section: _Section) -> tuple[int, int]:
    size_keys = ("resolution", "image_size")
    if _find_value(section, *size_keys) is not None:
        width, height = _parse_numbers(section, size_keys, 2)
    else:
        (width,) = _parse_numbers(section, ("image_width", "width"), 1)
        (height,) = _parse_numbers(section, ("image_height", "height"), 1)
    return int(width), int(height)


def _parse_lens(section: _Section) -> tuple[str, tuple[float, ...]]:
    coefficients = _parse_numbers(section, _DISTORTION_KEYS)
    model = _find_value(section, "distortion_model")
    if not model and _find_value(section, "fisheye_model") is not None:  # OpenCV's tutorial
        model = "equidistant" if _parse_numbers(section, ("fisheye_model",), 1)[0] else "plumb_bob"
    if not model and len(coefficients) == 4:
        raise ValueError(
            "4 distortion coefficients fit two lens models: add distortion_model, with the value "
            "plumb_bob or equidistant"
        )
    model = model or ("rational_polynomial" if len(coefficients) > 5 else "plumb_bob")
    return normalize_lens_model(str(model), coefficients.tolist())
