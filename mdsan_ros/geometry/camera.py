"""Projection and unprojection for the lens models of CameraInfo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.lens import build_radial_table
from mdsan_ros.validation import check_finite, check_positive

_TANGENTIAL_ITERATIONS = 6
_MAX_PRINCIPAL_POINT_OFFSET = 0.2  # from the center, as a fraction of the width or height
_MIN_RELATIVE_FOCAL_LENGTH = 0.1  # of the longer side; a 220° fisheye lens has 0.26
_MAX_PIXEL_ASPECT_RATIO = 2.5


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, and a lens model. The optical frame is x right, y down, z forward."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_positive(width=self.width, height=self.height, fx=self.fx, fy=self.fy)
        check_finite("(cx, cy)", (self.cx, self.cy), (2,))
        check_finite("distortion", self.distortion, (len(self.distortion),))

    def check_plausible(self) -> None:
        """Raise FrameError if the intrinsics cannot be those of an uncropped image of this size."""
        width, height = self.width, self.height
        min_focal_length, max_focal_length = sorted([self.fx, self.fy])
        if (
            abs(self.cx - width / 2) > _MAX_PRINCIPAL_POINT_OFFSET * width
            or abs(self.cy - height / 2) > _MAX_PRINCIPAL_POINT_OFFSET * height
            or min_focal_length < _MIN_RELATIVE_FOCAL_LENGTH * max(width, height)
            or max_focal_length > _MAX_PIXEL_ASPECT_RATIO * min_focal_length
        ):
            raise FrameError(
                f"the calibration (fx {self.fx:g}, fy {self.fy:g}, cx {self.cx:g}, cy {self.cy:g}) "
                f"is implausible for {width}×{height} pixels, so range would be wrong: calibrate "
                "at this resolution, or describe a crop with CameraInfo's roi"
            )

    def unproject_pixels(self, pixels: Array) -> Array:
        """Return unit rays (n, 3) through pixels (n, 2); NaN outside the lens model's domain."""
        angles, radii = self._radial_table
        points = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        if self._tilt_homography is not None:
            points = _apply_homography(np.linalg.inv(self._tilt_homography), points)
        distorted = points
        iteration_count = _TANGENTIAL_ITERATIONS if self._has_tangential_distortion else 1
        for remaining_iterations in reversed(range(iteration_count)):
            radius = np.maximum(np.hypot(points[:, :1], points[:, 1:]), 1e-12)
            angle = np.interp(radius, radii, angles, right=np.nan)
            radial_direction = points / radius
            if remaining_iterations:
                ideal = radial_direction * np.tan(angle)
                points = distorted - self._compute_tangential_offset(ideal)
        return np.concatenate([radial_direction * np.sin(angle), np.cos(angle)], axis=1)

    def project_rays(self, rays: Array) -> Array:
        """Return pixels (n, 2) of rays (n, 3) of any length; NaN outside the model's domain."""
        angles, radii = self._radial_table
        lateral = np.maximum(np.hypot(rays[:, :1], rays[:, 1:2]), 1e-12)
        angle, radial_direction = np.arctan2(lateral, rays[:, 2:]), rays[:, :2] / lateral
        points = radial_direction * np.interp(angle, angles, radii, right=np.nan)
        if self._has_tangential_distortion:
            points += self._compute_tangential_offset(radial_direction * np.tan(angle))
        if self._tilt_homography is not None:
            points = _apply_homography(self._tilt_homography, points)
        return points * (self.fx, self.fy) + (self.cx, self.cy)

    @cached_property
    def _radial_table(self) -> tuple[Array, Array]:
        corner_radius = np.hypot(
            max(self.cx, self.width - self.cx) / self.fx,
            max(self.cy, self.height - self.cy) / self.fy,
        )
        return build_radial_table(self.model, self.distortion, float(corner_radius))

    @cached_property
    def _coefficients(self) -> Array:
        """OpenCV's k1, k2, p1, p2, k3 to k6, s1 to s4, tau_x and tau_y; zero for a fisheye lens."""
        return np.pad(() if self.model == "equidistant" else self.distortion, (0, 14))[:14]

    @cached_property
    def _has_tangential_distortion(self) -> bool:
        return bool(self._coefficients[[2, 3, 8, 9, 10, 11]].any())

    @cached_property
    def _tilt_homography(self) -> Array | None:
        """OpenCV's projection onto a tilted sensor, (3, 3); None without tilt."""
        if not self._coefficients[12:].any():
            return None
        rotation = Rotation.from_euler("xy", -self._coefficients[12:]).as_matrix()
        x, y, z = rotation[:, 2]
        return np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]]) @ rotation

    def _compute_tangential_offset(self, points: Array) -> Array:
        """Return the tangential and thin-prism distortion of normalized points (n, 2)."""
        d = self._coefficients
        p2_p1, squared_radii = d[3:1:-1], (points**2).sum(axis=1, keepdims=True)
        prism = d[8:12:2] + squared_radii * d[9:12:2]
        return squared_radii * (p2_p1 + prism) + 2 * points * (points @ p2_p1)[:, None]


def _apply_homography(homography: Array, points: Array) -> Array:
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / projected[:, 2:]
