"""Detect partial occlusion from a box that suddenly loses length but keeps its thickness."""

import math

import numpy as np

from mdsan_ros.geometry.arrays import Array

_MAX_LENGTH_RATIO = 0.74
# A receding drone loses thickness too, and a banking one gains it.
_MIN_THICKNESS_RATIO, _MAX_THICKNESS_RATIO = 0.75, 1.35
_TIME_CONSTANT_S = 0.5
_OCCLUDED_TIME_CONSTANT_S = 15.0  # so that a wrong expected size is forgotten in the end


class OcclusionDetector:
    """Compares one track's boxes with the moving average of its earlier ones."""

    def __init__(self) -> None:
        self._expected_sides_px: Array = np.zeros(2)  # the shorter, then the longer
        self._sample_count = 0

    def update(self, box: Array, elapsed_s: float) -> bool:
        """Return whether a (4,) box, measured `elapsed_s` after the last one, is occluded."""
        sides_px, is_occluded = np.sort(box[2:]), False
        if self._sample_count >= 3:
            thickness_ratio, length_ratio = (sides_px / self._expected_sides_px).tolist()
            keeps_thickness = _MIN_THICKNESS_RATIO < thickness_ratio < _MAX_THICKNESS_RATIO
            is_occluded = length_ratio < _MAX_LENGTH_RATIO and keeps_thickness
        if is_occluded:
            weight = 1 - math.exp(-elapsed_s / _OCCLUDED_TIME_CONSTANT_S)
        else:
            self._sample_count += 1
            weight = max(1 / self._sample_count, 1 - math.exp(-elapsed_s / _TIME_CONSTANT_S))
        self._expected_sides_px += weight * (sides_px - self._expected_sides_px)
        return is_occluded
