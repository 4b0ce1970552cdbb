"""Detect a camera that repeats one image under new stamps."""

import logging

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import View

_log = logging.getLogger(__name__)

FROZEN_CAMERA_MESSAGE = "the camera is frozen: its image repeats while it moves, so tracks coast"

_SAMPLE_ROW_COUNT = 60
_MAX_SHIFT_PX = 2.0
_MAX_TRANSLATION_M = 0.05


class FrozenCameraMonitor:
    """A repeated image alone may be a still scene. It is a fault once the camera has moved."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.is_frozen = False
        self._rows: Array = np.zeros(0)
        self._first_view: View | None = None  # of the repeated image

    def update(self, image: Array, view: View | None) -> None:
        """Set `is_frozen` for this frame."""
        rows = image[:: max(1, len(image) // _SAMPLE_ROW_COUNT)]
        if not np.array_equal(rows, self._rows):
            self.is_frozen, self._rows, self._first_view = False, rows.copy(), view
        elif self._first_view is None:
            self._first_view = view
        elif view and not self.is_frozen and _has_moved(self._first_view, view):
            self.is_frozen = True
            _log.warning(FROZEN_CAMERA_MESSAGE)


def _has_moved(first: View, current: View) -> bool:
    rotation_change = np.abs(first.pose.world_from_camera - current.pose.world_from_camera).max()
    if rotation_change * current.camera.fx > _MAX_SHIFT_PX:
        return True
    if first.pose.position_m is None or current.pose.position_m is None:
        return False
    translation_m = np.linalg.norm(current.pose.position_m - first.pose.position_m)
    return bool(translation_m > _MAX_TRANSLATION_M)
