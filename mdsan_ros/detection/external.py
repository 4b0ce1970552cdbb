"""Class selection and validation for third-party detectors and models."""

import re
from collections.abc import Iterable

import numpy as np

from mdsan_ros.detection.detections import Detections

_DRONE_CLASS_PATTERN = re.compile("drone|uav|mav|quad|multi.?(rotor|copter)")


def parse_class_names(classes: str) -> set[str]:
    """Split the comma-separated `classes` parameter into lower-case names."""
    return {name.strip().lower() for name in classes.split(",") if name.strip()}


def select_drone_classes(names: Iterable[str]) -> set[str]:
    """Return the lower-case class names that denote a drone."""
    return {name for name in names if _DRONE_CLASS_PATTERN.search(name)}


def drop_invalid_detections(detections: Detections) -> Detections:
    """Drop the detections that have a non-finite value, or a side that is not positive."""
    is_finite = np.isfinite(detections.boxes).all(axis=1) & np.isfinite(detections.scores)
    return detections[is_finite & (detections.boxes[:, 2:] > 0).all(axis=1)]
