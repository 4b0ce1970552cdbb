"""A constant-velocity Kalman filter on a box's center, with a smoothed box size."""

import numpy as np

from mdsan_ros.detection.detections import compute_candidate_variance, compute_measurement_variance
from mdsan_ros.geometry.arrays import Array

# A larger box is a nearer target, which moves faster in the image: each term grows with the size.
_INITIAL_SPEED_SIGMA_PX_S = 200.0
_INITIAL_SPEED_SIGMA_SIZES_S = 3.0
_ACCELERATION_NOISE_PX = 40.0  # square root of the spectral density, in px/s^1.5
_ACCELERATION_NOISE_SIZES = 5.0


class BoxFilter:
    """The state of one box. The x and y axes share one covariance.

    Attributes:
        box: Center x, center y, width and height in pixels.
        velocity_px_s: Velocity of the center, shape (2,).
        covariance: Of position and velocity along one axis, shape (2, 2).
    """

    def __init__(self, box: Array) -> None:
        self.box: Array = box.copy()
        self.velocity_px_s: Array = np.zeros(2)
        speed_sigma = _INITIAL_SPEED_SIGMA_PX_S + _INITIAL_SPEED_SIGMA_SIZES_S * self.size_px
        self.covariance: Array = np.diag([compute_candidate_variance(self.size_px), speed_sigma**2])

    @property
    def size_px(self) -> float:
        """The box's longer side."""
        return float(max(self.box[2], self.box[3]))

    @property
    def innovation_sigma_px(self) -> float:
        """The expected distance between the predicted and the measured center, per axis."""
        return float(np.sqrt(self._innovation_variance))

    @property
    def _innovation_variance(self) -> float:
        return float(self.covariance[0, 0] + compute_measurement_variance(self.size_px))

    def predict(self, elapsed_s: float, ego_motion_noise_px: float) -> None:
        """Advance the state. `ego_motion_noise_px` adds to the acceleration noise."""
        dt = elapsed_s
        transition = np.array([[1, dt], [0, 1]])
        target_noise_px = _ACCELERATION_NOISE_PX + _ACCELERATION_NOISE_SIZES * self.size_px
        spectral_density = (target_noise_px + ego_motion_noise_px) ** 2
        process_noise = spectral_density * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        self.box = self.box + (*(self.velocity_px_s * dt), 0, 0)
        self.covariance = transition @ self.covariance @ transition.T + process_noise

    def correct(self, box: Array, replace_size: bool) -> None:
        """Fuse a measured box. Its size is averaged with the state's, unless `replace_size`."""
        gain = self.covariance[0] / self._innovation_variance
        innovation = box[:2] - self.box[:2]
        size = box[2:] if replace_size else (self.box[2:] + box[2:]) / 2
        self.box = np.concatenate([self.box[:2] + gain[0] * innovation, size])
        self.velocity_px_s = self.velocity_px_s + gain[1] * innovation
        self.covariance = self.covariance - np.outer(gain, self.covariance[0])

    def rescale(self, factor: float) -> None:
        """Scale the size, velocity and covariance to a new resolution. The center is unchanged."""
        self.box[2:] *= factor
        self.velocity_px_s *= factor
        self.covariance *= factor**2
