"""Conversion of 16-bit and floating-point images to 8 bits, with a gain that is smooth in time."""

import math

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.thermal_normalization import to_single_channel
from mdsan_ros.timestamps import to_seconds

_SMOOTHING_TIME_S = 1.0
_STATISTICS_SAMPLE_COUNT = 10_000
_MAX_NOISE_LEVELS = 3  # the gain amplifies the noise to at most this many 8-bit levels
_MAX_RELATIVE_GAIN = 32  # for integer samples, over the gain that maps 0 to black


class AutoGain:
    """Maps one camera's samples linearly to uint8, with exponentially smoothed limits.

    A mono image is scaled to its own range, since a thermal camera uses a small part of its 16
    bits. A color image is scaled by its bit depth, which may be 10, 12, 14 or 16.
    """

    def __init__(self) -> None:
        self._limits = np.zeros(2)
        self._stamp_ns: int | None = None
        self._bit_depth = 8  # the largest so far

    def convert_to_uint8(self, stamp_ns: int, samples: Array, is_mono: bool) -> Array:
        """Convert the camera's next image, of shape (height, width[, channels])."""
        if is_mono:
            limits = _compute_mono_limits(samples := to_single_channel(samples))
        elif samples.dtype.kind == "u":
            samples = samples.astype(np.uint16, copy=False)
            self._bit_depth = max(self._bit_depth, (int(samples.max()).bit_length() + 1) // 2 * 2)
            limits = np.array([0.0, 2**self._bit_depth - 1])
        else:
            samples = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
            limits = np.array([0.0, samples.max()])
        # Disjoint ranges mean a flat-field correction or a first image that was blank.
        ranges_overlap = limits[0] < self._limits[1] and self._limits[0] < limits[1]
        if self._stamp_ns is not None and stamp_ns >= self._stamp_ns and ranges_overlap:
            decay = math.exp(-to_seconds(stamp_ns - self._stamp_ns) / _SMOOTHING_TIME_S)
            limits += decay * (self._limits - limits)
        self._limits, self._stamp_ns = limits, stamp_ns
        gain = 255 / max(limits[1] - limits[0], 1e-6)
        return cv2.addWeighted(samples, gain, samples, 0, -gain * limits[0], dtype=cv2.CV_8U)


def _compute_mono_limits(image: Array) -> Array:
    """Return [low, high]: the image's extremes, bounded so that outliers cannot flatten it."""
    stride = max(1, int(math.sqrt(image.size / _STATISTICS_SAMPLE_COUNT)))
    subsampled = image[::stride, ::stride].astype(np.float32)
    low, high = np.percentile(subsampled, [1, 99])
    noise_sigma = np.median(np.abs(subsampled - np.roll(subsampled, 1, axis=1)))
    min_range = 255 * noise_sigma / _MAX_NOISE_LEVELS
    if image.dtype.kind == "u":
        min_range = max(min_range, 255, high / _MAX_RELATIVE_GAIN)
    margin = max(high - low, min_range) or math.inf
    low, high = max(image.min(), low - margin), min(image.max(), high + margin)
    half_range = max(float(high) - float(low), min_range) / 2
    return (float(low) + float(high)) / 2 + np.array([-half_range, half_range])
