"""Triangulation of a hovering drone, from the bearings of an observer that flies around it."""

from collections.abc import Sequence

import numpy as np

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import BearingMeasurement

_MIN_MEASUREMENT_COUNT = 10
_MIN_PARALLAX_DEG = 60
_MAX_RESIDUAL_DEG = 2.0
_MAX_LOG_SIZE_SIGMA = 0.15
_REWEIGHTING_ITERATIONS = 10


def triangulate_hovering_target(
    camera_positions_m: Array, measurements: Sequence[BearingMeasurement | None]
) -> Array:
    """Return the world position in meters of a stationary target.

    Args:
        camera_positions_m: Shape (frames, 3), in the world frame.
        measurements: The target's bearing in each frame, or None where it was not detected.

    Raises:
        MdsanError: The bearings are too few or too parallel, or the target moved.
    """
    detected = [measurement for measurement in measurements if measurement]
    if len(detected) < _MIN_MEASUREMENT_COUNT:
        raise _make_error(
            f"a drone was detected in {len(detected)} frames, "
            f"and the minimum is {_MIN_MEASUREMENT_COUNT}"
        )
    origins_m = camera_positions_m[[measurement is not None for measurement in measurements]]
    rays = np.array([measurement.direction for measurement in detected])
    if (parallax_deg := _estimate_parallax_deg(rays)) < _MIN_PARALLAX_DEG:
        raise _make_error(
            f"the line of sight turns by {parallax_deg:.0f}°, and the minimum is "
            f"{_MIN_PARALLAX_DEG}°. Fly at least a quarter of a circle around the drone"
        )

    point_m, residuals_deg = _intersect_rays(origins_m, rays)
    residual_deg = np.percentile(residuals_deg, 75)
    # A drone that moves along the line of sight also fits a point, but its implied size varies.
    angles_rad = np.array([measurement.angle for measurement in detected])
    low, high = np.percentile(np.log(_compute_ranges_m(origins_m, point_m) * angles_rad), [16, 84])
    log_size_sigma = (high - low) / 2
    if residual_deg > _MAX_RESIDUAL_DEG or log_size_sigma > _MAX_LOG_SIZE_SIGMA:
        raise _make_error(
            f"the drone did not hold still: the bearing residual is {residual_deg:.1f}° (maximum "
            f"{_MAX_RESIDUAL_DEG:g}°), and its implied size varies by {log_size_sigma:.0%} "
            f"(maximum {_MAX_LOG_SIZE_SIGMA:.0%})"
        )
    return point_m


def _estimate_parallax_deg(rays: Array) -> float:
    """Estimate the arc that unit rays cover, from percentiles so that outliers do not widen it."""
    cosine = np.median(np.percentile(rays[::3] @ rays.T, 10, axis=1))
    # On a uniform arc, this angle is two thirds of the full one.
    return float(1.5 * np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def _intersect_rays(origins_m: Array, rays: Array) -> tuple[Array, Array]:
    """Return the point nearest to the rays by Cauchy-weighted least squares, and the residuals."""
    projectors = np.eye(3) - rays[:, :, None] * rays[:, None]  # onto the plane normal to each ray
    residuals_deg = np.zeros(len(rays))
    for _ in range(_REWEIGHTING_ITERATIONS):
        weighted = projectors / (1 + residuals_deg**2)[:, None, None]
        point_m = np.linalg.solve(weighted.sum(axis=0), np.einsum("nij,nj->i", weighted, origins_m))
        cosines = ((point_m - origins_m) * rays).sum(axis=1) / _compute_ranges_m(origins_m, point_m)
        residuals_deg = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return point_m, residuals_deg


def _compute_ranges_m(origins_m: Array, point_m: Array) -> Array:
    return np.maximum(np.linalg.norm(point_m - origins_m, axis=1), 1e-6)


def _make_error(reason: str) -> MdsanError:
    return MdsanError(f"the bag has no ground truth, and triangulation cannot replace it: {reason}")
