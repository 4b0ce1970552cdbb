"""Evidence from motion relative to the local background: a drone drifts, and a lamp does not."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.timestamps import to_seconds

MAX_MOTION_LLR = 3.0

# Registration, in pixels of a gray patch that is centered on the box.
_PATCH_PX = 96
_TARGET_SIZES_PX = (20, 8)  # the second gives a wider view, where the near background is plain
_WINDOW_PX = (11, 11)
_MAX_CORNER_COUNT, _MIN_CORNER_COUNT = 64, 3
_MIN_CORNER_STRENGTH = 4e-5  # `cv2.cornerMinEigenVal`; weaker corners are noise or cloud
_MAX_TRACKING_ERROR = 10.0  # mean absolute difference of a window, in gray levels
_CENTER = np.full((1, 1, 2), (_PATCH_PX - 1) / 2, np.float32)
_REFERENCE_LIFETIME_S = 1.0
_MEMORY = 0.6  # the weight of earlier intervals

# The drift is a mixture of three Gaussians: none, a hover's, and a flight's. A fixed object gets
# the last two from parallax, wind and failed registration.
_NOISE_SIGMA_PX = 0.22
_DRIFT_RATES_SIZES_S = np.array([0.0, 0.06, 2.0])
_DRONE_WEIGHTS = np.array([0.08, 0.46, 0.46])
_FIXED_OBJECT_WEIGHTS = np.array([0.88, 0.07, 0.05])


@dataclass(frozen=True)
class _Reference:
    stamp_ns: int
    patch: Array
    side_px: float  # in the image
    target_size_px: float  # in the patch
    corners: Array  # (n, 1, 2), on the background


class MotionEvidence:
    """The log-likelihood ratio `llr` of a flying object against a fixed one, for one track.

    The background is registered around the box alone, so the camera may rotate and translate.
    Before a plain background there is no evidence, and `llr` stays as it is.
    """

    def __init__(self) -> None:
        self.llr = 0.0
        self.updated_ns = 0
        self._earlier_llr = 0.0
        self._reference: _Reference | None = None

    def update(self, stamp_ns: int, image: Array, box: Array) -> None:
        """Compare the BGR image around a measured (4,) box with the reference, up to 1 s old."""
        self.updated_ns = stamp_ns
        if reference := self._reference:
            elapsed_s = to_seconds(stamp_ns - reference.stamp_ns)
            drift_px = _measure_drift(reference, _crop_gray(image, box, reference.side_px))
            if drift_px is not None:
                llr = compute_drift_llr(drift_px, reference.target_size_px, elapsed_s)
                self.llr = min(max(self._earlier_llr + llr, -MAX_MOTION_LLR), MAX_MOTION_LLR)
            if elapsed_s < _REFERENCE_LIFETIME_S:
                return
            self._earlier_llr = _MEMORY * self.llr
        self._reference = _make_reference(stamp_ns, image, box)


def compute_drift_llr(drift_px: float, size_px: float, elapsed_s: float) -> float:
    """Return the log-likelihood ratio of a drone, given a drift against the background."""
    variances = _NOISE_SIGMA_PX**2 + (_DRIFT_RATES_SIZES_S * size_px * elapsed_s) ** 2
    log_densities = -(drift_px**2) / (2 * variances) - np.log(variances)
    densities = np.exp(log_densities - log_densities.max())
    return math.log(densities @ _DRONE_WEIGHTS / (densities @ _FIXED_OBJECT_WEIGHTS))


def _make_reference(stamp_ns: int, image: Array, box: Array) -> _Reference:
    for max_size_px in _TARGET_SIZES_PX:
        scale = max(box[2], box[3], _TARGET_SIZES_PX[0]) / max_size_px
        patch = _crop_gray(image, box, scale * _PATCH_PX)
        corners = _find_background_corners(patch, box, scale, image.shape)
        if len(corners) >= _MIN_CORNER_COUNT:
            break
    return _Reference(stamp_ns, patch, scale * _PATCH_PX, box[2:].max() / scale, corners)


def _find_background_corners(
    patch: Array, box: Array, scale: float, image_shape: tuple[int, ...]
) -> Array:
    """Return corners whose tracking windows are inside the image and clear of the box."""
    offsets_px = np.arange(_PATCH_PX) - (_PATCH_PX - 1) / 2
    reach_px = _WINDOW_PX[0] / 2 + 1
    is_inside_x, is_inside_y = (
        np.abs(center + scale * offsets_px - length / 2) < length / 2 - scale * reach_px
        for center, length in zip(box[:2], image_shape[1::-1], strict=True)
    )
    is_near_x, is_near_y = (np.abs(offsets_px) < 0.55 * side / scale + reach_px for side in box[2:])
    mask = np.outer(is_inside_y, is_inside_x) & ~np.outer(is_near_y, is_near_x)
    mask &= cv2.cornerMinEigenVal(patch, 5) > _MIN_CORNER_STRENGTH
    corners = cv2.goodFeaturesToTrack(
        patch, _MAX_CORNER_COUNT, 0.02, 5, mask=mask.astype(np.uint8), blockSize=5
    )
    return np.zeros((0, 1, 2), np.float32) if corners is None else corners


def _measure_drift(reference: _Reference, patch: Array) -> float | None:
    """Return the target's displacement relative to its background, or None if that is unknown."""
    if len(reference.corners) < _MIN_CORNER_COUNT:
        return None
    target, is_target_tracked = _track_points(reference.patch, patch, _CENTER, level_count=0)
    if not is_target_tracked[0]:
        return None
    corners, is_tracked = _track_points(reference.patch, patch, reference.corners, level_count=2)
    if is_tracked.sum() < _MIN_CORNER_COUNT:
        return float(_PATCH_PX)  # the background has left the patch
    before, after = reference.corners[is_tracked, 0], corners[is_tracked]
    # Under parallax, only the structure that an object is attached to moves with it.
    drifts_px = np.sort(np.hypot(*(after - before - (target - _CENTER[0])).T))
    drift_px = float(drifts_px[1])
    # Under roll or zoom, the whole background moves around it.
    similarity, inliers = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=0.7)
    if similarity is not None and inliers.sum() > _MIN_CORNER_COUNT:
        expected = similarity @ (*_CENTER[0, 0], 1)
        drift_px = min(drift_px, float(np.hypot(*(target[0] - expected))))
    return drift_px


def _track_points(
    before: Array, after: Array, points: Array, level_count: int
) -> tuple[Array, Array]:
    tracked, status, errors = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=_WINDOW_PX, maxLevel=level_count
    )
    return tracked[:, 0], (status[:, 0] > 0) & (errors[:, 0] < _MAX_TRACKING_ERROR)


def _crop_gray(image: Array, box: Array, side_px: float) -> Array:
    return cv2.cvtColor(crop_and_resize(image, box[:2], side_px, _PATCH_PX), cv2.COLOR_BGR2GRAY)
