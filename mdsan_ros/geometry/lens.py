"""Lens models: their names, and their radial distortion as a lookup table."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array

MAX_DISTORTION_COEFFICIENTS = {"plumb_bob": 14, "rational_polynomial": 14, "equidistant": 4}

# The names in ROS drivers, Kalibr, COLMAP, Basalt and librealsense, without their separators.
_MODEL_NAME_PATTERNS = {
    "plumb_bob": "plumbbob|(pinhole)?rad(ial)?tan(gential)?|brownconrady|opencv|pinhole",
    "rational_polynomial": "rational(polynomial)?|fullopencv|(pinhole)?radtan8",
    "equidistant": "(pinhole)?equi(distant)?|(opencv)?fisheye|kannalabrandt4?|kb4",
}
_RADIAL_TABLE_LENGTH = 8192
_MAX_RELATIVE_RESIDUE = 0.02  # a pole with a smaller one is nearly canceled by a zero


def normalize_lens_model(name: str, coefficients: Sequence[float]) -> tuple[str, tuple[float, ...]]:
    """Return the model's name in sensor_msgs, and its coefficients in OpenCV's order.

    Raises FrameError for an unsupported model or a non-finite coefficient.
    """
    distortion, key = tuple(map(float, coefficients)), re.sub("[^a-z0-9]", "", name.lower())
    if not distortion or (key in ("", "none") and not any(distortion)):
        return "plumb_bob", ()
    if not all(map(math.isfinite, distortion)):
        raise FrameError(f"CameraInfo's D is not finite, {distortion}: calibrate the camera")
    for model, pattern in _MODEL_NAME_PATTERNS.items():
        if re.fullmatch(pattern, key) and not any(distortion[MAX_DISTORTION_COEFFICIENTS[model] :]):
            return model, distortion
    raise FrameError(
        f"the lens model '{name}' with {len(distortion)} coefficients is not supported: "
        f"calibrate with {', '.join(MAX_DISTORTION_COEFFICIENTS)}"
    )


@lru_cache(maxsize=8)
def build_radial_table(
    model: str, distortion: tuple[float, ...], corner_radius: float
) -> tuple[Array, Array]:
    """Return off-axis angles and their normalized image radii, over the monotonic range.

    Inverting the table also works at the edge of a wide lens, where OpenCV's iteration fails.
    `corner_radius` is the normalized radius of the image's farthest corner.
    """
    d = np.pad(distortion, (0, 8))
    if model == "equidistant":
        angles = np.linspace(0, np.radians(120), _RADIAL_TABLE_LENGTH)
        radii = angles * Polynomial([1, *d[:4]])(angles**2)
    else:
        angles = np.linspace(0, np.radians(88), _RADIAL_TABLE_LENGTH)
        numerator, denominator = Polynomial([1, d[0], d[1], d[4]]), Polynomial([1, *d[5:8]])
        ideal = np.tan(angles)
        radii = ideal * _evaluate_rational(numerator, denominator, ideal**2, corner_radius)
    end = 1 + int(np.argmin(np.append(np.diff(radii) > 0, False)))
    return angles[:end], radii[:end]


def _evaluate_rational(
    numerator: Polynomial, denominator: Polynomial, squared_radii: Array, corner_radius: float
) -> Array:
    """Evaluate the distortion factor without its spurious poles inside the image.

    An overfitted rational model has a pole and a zero that nearly cancel, between the radii of
    its calibration points. The pole's partial fraction is subtracted in a window around it.
    """
    factors = numerator(squared_radii) / denominator(squared_radii)
    roots = denominator.trim().roots()
    for pole in roots[(roots.imag == 0) & (roots.real > 0)].real:
        slope = denominator.deriv()(pole)
        if abs(numerator(pole)) >= _MAX_RELATIVE_RESIDUE * abs(slope) * pole:
            continue
        pole_radius = math.sqrt(pole) * numerator.deriv()(pole) / slope  # by L'Hôpital's rule
        if pole_radius <= corner_radius:
            offsets = squared_radii - pole
            factors -= numerator(pole) / slope / offsets * np.exp(-((2 * offsets / pole) ** 4))
    return factors
