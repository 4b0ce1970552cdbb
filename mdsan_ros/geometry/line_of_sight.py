"""Coordinate frames that are aligned with the ray to a target."""

import numpy as np

from mdsan_ros.geometry.arrays import Array

_MAX_ELEVATION_SINE = 0.98  # for a steeper ray, gravity does not define the roll reliably


def compute_line_of_sight_frame(direction: Array, camera_right: Array) -> Array:
    """Return the (3, 3) rotation whose columns are right, down and the unit `direction`.

    All vectors are in a z-up world. The right axis is horizontal, except for a nearly vertical
    ray, where it follows `camera_right`.
    """
    x, y, z = direction
    if abs(z) < _MAX_ELEVATION_SINE:
        right = np.array([y, -x, 0])
    else:
        right = camera_right - direction * (camera_right @ direction)
    a, b, c = right / np.sqrt(right @ right)
    # The middle column is direction × right, expanded because np.cross is slow on one vector.
    return np.array([[a, y * c - z * b, x], [b, z * a - x * c, y], [c, x * b - y * a, z]])


def compute_tangent_basis(direction: Array) -> Array:
    """Return two orthonormal rows (2, 3) that are perpendicular to a unit `direction`."""
    return np.linalg.svd(direction[None])[2][1:]
