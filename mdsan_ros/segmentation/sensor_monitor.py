"""Detection of absent, blank and frozen cameras from their images."""

import math
from enum import Enum

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.timestamps import SECOND_NS

_FROZEN_TIMEOUT_NS = SECOND_NS // 4  # longer than a 9 Hz thermal core repeats an image
# A repeated image is stale once the other camera's thumbnail has changed by this many of its
# standard deviations.
_MAX_SCENE_CHANGE = 0.15
_THUMBNAIL_SIZE = (40, 32)
_MIN_RGB_CONTRAST = 2  # gray levels; thermal has no minimum because its units are unknown


class SensorStatus(Enum):
    OK = "ok"
    ABSENT = "absent"  # no image
    BLANK = "blank"  # uniform, or noise only
    FROZEN = "frozen"  # repeats exactly, which a live sensor's noise rules out


class SensorMonitor:
    """Track the status of the RGB and the thermal camera over a stream."""

    def __init__(self) -> None:
        self._rgb = _CameraHistory(_MIN_RGB_CONTRAST)
        self._thermal = _CameraHistory(min_contrast=0)

    def update(
        self, stamp_ns: int, bgr: Array | None, thermal: Array | None
    ) -> tuple[SensorStatus, SensorStatus]:
        """Return the status of the RGB camera and of the thermal camera in this frame."""
        self._rgb.add_image(stamp_ns, bgr)
        self._thermal.add_image(stamp_ns, thermal)
        self._rgb.detect_freeze(stamp_ns, self._thermal)
        self._thermal.detect_freeze(stamp_ns, self._rgb)
        return self._rgb.status, self._thermal.status


class _CameraHistory:
    """The last distinct image of one camera."""

    def __init__(self, min_contrast: float) -> None:
        self.status = SensorStatus.ABSENT
        self.last_change_ns = 0
        self.thumbnail: Array = np.zeros(0)
        self._image: Array = np.zeros(0)
        self._other_thumbnail: Array = np.zeros(0)  # the other camera's, at last_change_ns
        self._min_contrast = min_contrast

    def add_image(self, stamp_ns: int, image: Array | None) -> None:
        """Set `status` to ABSENT, BLANK or OK."""
        if image is None:
            self.status = SensorStatus.ABSENT
            return
        if not np.array_equal(image, self._image):
            self._image, self.last_change_ns = image.copy(), stamp_ns
            thumbnail = cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            self.thumbnail = thumbnail.astype(np.float32)
        # Noise averages out in the thumbnail, whereas even a small object remains.
        pixel_sigma = float(cv2.meanStdDev(image)[1].max())
        contrast = np.ptp(self.thumbnail, axis=(0, 1)).max()
        is_blank = contrast <= max(pixel_sigma, self._min_contrast)
        self.status = SensorStatus.BLANK if is_blank else SensorStatus.OK

    def detect_freeze(self, stamp_ns: int, other: "_CameraHistory") -> None:
        """Change OK to FROZEN if the image has repeated for too long, or the scene has changed."""
        repeat_duration_ns = stamp_ns - self.last_change_ns
        if repeat_duration_ns == 0:
            self._other_thumbnail = other.thumbnail
        elif self.status is SensorStatus.OK and (
            repeat_duration_ns > _FROZEN_TIMEOUT_NS or self._has_scene_changed(other)
        ):
            self.status = SensorStatus.FROZEN

    def _has_scene_changed(self, other: "_CameraHistory") -> bool:
        return (
            other.status is SensorStatus.OK
            and other.last_change_ns > self.last_change_ns
            and _measure_change(self._other_thumbnail, other.thumbnail) > _MAX_SCENE_CHANGE
        )


def _measure_change(previous: Array, current: Array) -> float:
    """Return the mean absolute difference, in standard deviations of `current`."""
    if previous.shape != current.shape:
        return math.inf
    return float(np.abs(current - previous).mean() / current.std())
