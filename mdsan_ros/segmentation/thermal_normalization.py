"""Normalization of thermal images of any bit depth and unit to the network's 8-bit input."""

from dataclasses import dataclass

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.timestamps import to_seconds

_PERCENTILE_SAMPLE_COUNT = 10_000
_SMOOTHING_TIME_S = 0.3
# A larger step of the limits, as a fraction of their range, is a recalibration or a scene cut.
_MAX_SMOOTHED_STEP = 0.2


@dataclass(frozen=True)
class PercentileNormalization:
    """The rule that selects the values which map to 0 and 255. The fields are metadata keys."""

    low_percentile: float = 1.0
    high_percentile: float = 99.5
    # Upper bound of (median - low) / (high - median), so that a cold sky cannot fill the range.
    max_cold_ratio: float = 1.5

    def compute_limits(self, thermal: Array) -> Array:
        """Return [low, high] for a (height, width) image, in the image's own unit."""
        stride = max(1, int(np.sqrt(thermal.size / _PERCENTILE_SAMPLE_COUNT)))
        percentiles = self.low_percentile, 50, self.high_percentile
        low, median, high = np.percentile(thermal[::stride, ::stride], percentiles)
        if high == low:  # a small warm object on a uniform background
            return np.array([low, thermal.max()], float)
        if high > median:
            low = max(low, median - self.max_cold_ratio * (high - median))
        return np.array([low, high], float)

    def normalize_image(self, thermal: Array) -> Array:
        """Convert a single (height, width) image to uint8, by its own limits."""
        return _scale_to_uint8(thermal, self.compute_limits(thermal))


class ThermalNormalizer:
    """Normalize a stream. The limits are smoothed exponentially, which prevents flicker."""

    def __init__(self, normalization: PercentileNormalization) -> None:
        self._normalization = normalization
        self._limits = np.full(2, np.inf)
        self._stamp_ns = 0

    def update(self, stamp_ns: int, thermal: Array) -> Array:
        """Convert the stream's next (height, width) image to uint8."""
        limits = self._normalization.compute_limits(thermal)
        if np.abs(limits - self._limits).max() < _MAX_SMOOTHED_STEP * (limits[1] - limits[0]):
            decay = np.exp(-to_seconds(stamp_ns - self._stamp_ns) / _SMOOTHING_TIME_S)
            limits += decay * (self._limits - limits)
        self._limits, self._stamp_ns = limits, stamp_ns
        return _scale_to_uint8(thermal, limits)


def to_single_channel(image: Array) -> Array:
    """Convert a thermal image to shape (height, width), as native uint8, uint16 or float32.

    Non-finite temperatures are replaced with the lowest finite one.
    """
    if image.dtype.kind == "f":
        finite = np.ma.masked_invalid(image, copy=False)
        image = finite.filled(finite.min() if finite.count() else 0)
    if image.dtype not in (np.uint8, np.uint16):
        image = image.astype(np.float32)
    if image.shape[2:] in ((3,), (4,)):
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return image.reshape(image.shape[:2])


def _scale_to_uint8(thermal: Array, limits: Array) -> Array:
    """Map [low, high] linearly to [0, 255], with saturation."""
    low, high = limits
    gain = 255 / max(high - low, 1e-6)
    return cv2.addWeighted(thermal, gain, thermal, 0, -gain * low, dtype=cv2.CV_8U)
