"""Checks of the public API's arguments. Each raises FrameError, naming the argument."""

from numbers import Integral
from typing import Any

import numpy as np

from mdsan_ros.errors import FrameError

_ROTATION_TOLERANCE = 0.01  # accepts a matrix that was rounded to three decimals


def check_stamp(stamp_ns: Any) -> None:
    """Require an integer, because a float is usually a time in seconds."""
    if not isinstance(stamp_ns, Integral):
        raise FrameError(f"stamp_ns must be an integer number of nanoseconds, not {stamp_ns!r}")


def check_bgr_image(name: str, image: Any) -> None:
    """Require a uint8 array of shape (height, width, 3)."""
    if not isinstance(image, np.ndarray):
        raise FrameError(f"{name} must be a NumPy array, not {type(image).__name__}")
    if image.shape[2:] != (3,) or image.dtype != np.uint8 or not image.size:
        raise FrameError(
            f"{name} has shape {image.shape} and dtype {image.dtype}, "
            "but must have shape (height, width, 3) and dtype uint8"
        )


def check_positive(**values: float) -> None:
    """Require each value to be finite and greater than zero."""
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise FrameError(f"{name} must be positive and finite, not {value}")


def check_finite(name: str, values: Any, shape: tuple[int, ...]) -> None:
    """Require finite values of the given shape."""
    if np.shape(values) != shape or not np.isfinite(values).all():
        raise FrameError(
            f"{name} must be finite and have shape {shape}, not {np.asarray(values).tolist()}"
        )


def check_rotation(name: str, matrix: Any) -> None:
    """Require an orthonormal (3, 3) matrix with determinant 1."""
    check_finite(name, matrix, (3, 3))
    matrix, determinant = np.asarray(matrix), np.linalg.det(matrix)
    if np.abs(matrix @ matrix.T - np.eye(3)).max() > _ROTATION_TOLERANCE or determinant < 0:
        raise FrameError(
            f"{name} must be a rotation matrix (orthonormal, with determinant 1), but its "
            f"determinant is {determinant:.3g} and its rows are {matrix.round(3).tolist()}"
        )
