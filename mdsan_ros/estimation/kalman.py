"""Kalman filters with a constant-velocity motion model."""

from dataclasses import dataclass

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.line_of_sight import compute_tangent_basis

HUBER_THRESHOLD_SIGMAS = 2.0

_I3 = np.eye(3)
_POSITION_BLOCK = np.kron([[1, 0], [0, 0]], _I3)
_VELOCITY_BLOCK = np.kron([[0, 0], [0, 1]], _I3)
_CROSS_BLOCK = np.kron([[0, 1], [0, 0]], _I3)
_POSITION_FROM_STATE = _POSITION_BLOCK[:3]

_INITIAL_VELOCITY_SIGMA = 6.0  # spans / s
_LATERAL_SIGMA_SPANS = 0.04
_CLIPPED_LATERAL_SIGMA_SPANS = 0.5
_DIRECTION_SIGMA_RAD = 0.0015
_RELATIVE_RANGE_SIGMA = 0.07


@dataclass(frozen=True)
class FilterNoiseConfig:
    """The measurement and process noise of a baseline filter."""

    direction_sigma: float = 0.01  # rad
    angle_sigma: float = 0.01  # rad
    acceleration_density: float = 0.3  # m² / s³
    size_density: float = 5e-7  # m² / s


class ConstantVelocityFilter:
    """A state that starts with position and velocity, driven by white-noise acceleration."""

    def __init__(self, state: Array, covariance: Array, acceleration_density: float) -> None:
        self.state, self.covariance = state.astype(float), covariance.astype(float)
        self._acceleration_density = acceleration_density

    def predict(self, elapsed_s: float) -> None:
        transition = np.eye(len(self.state))
        transition[:6, :6] += elapsed_s * _CROSS_BLOCK
        process_noise = (
            elapsed_s**3 / 3 * _POSITION_BLOCK
            + elapsed_s**2 / 2 * (_CROSS_BLOCK + _CROSS_BLOCK.T)
            + elapsed_s * _VELOCITY_BLOCK
        )
        self.state = transition @ self.state
        self.covariance = transition @ self.covariance @ transition.T
        self.covariance[:6, :6] += self._acceleration_density * process_noise

    def _correct(
        self, innovation: Array, jacobian: Array, noise: Array, use_huber: bool = False
    ) -> float:
        """Apply a measurement, and return its normalized innovation squared (NIS) per dimension.

        With `use_huber`, the noise of an outlier is inflated by the inverse of its Huber weight.
        """
        cross_covariance = self.covariance @ jacobian.T
        projected_covariance = jacobian @ cross_covariance
        information = np.linalg.inv(projected_covariance + noise)
        nis = float(innovation @ information @ innovation) / len(innovation)
        if use_huber and nis > HUBER_THRESHOLD_SIGMAS**2:
            inflated_noise = noise * nis**0.5 / HUBER_THRESHOLD_SIGMAS
            information = np.linalg.inv(projected_covariance + inflated_noise)
        gain = cross_covariance @ information
        self.state = self.state + gain @ innovation
        covariance = self.covariance - gain @ cross_covariance.T
        self.covariance = (covariance + covariance.T) / 2
        return nis


class RelativeFilter(ConstantVelocityFilter):
    """The target's position and velocity relative to the camera, in spans and world axes.

    It needs only the camera's attitude. The size is not in the state: with the process noise that
    a drone needs, a filter with a free size collapses the range to zero.
    """

    ACCELERATION_DENSITY = 20.0  # spans² / s³

    def __init__(self, state: Array, covariance: Array) -> None:
        super().__init__(state, covariance, self.ACCELERATION_DENSITY)

    @classmethod
    def from_position(cls, position: Array) -> "RelativeFilter":
        """Initialize from one measured position (3,) in spans, with zero velocity."""
        covariance = _INITIAL_VELOCITY_SIGMA**2 * _VELOCITY_BLOCK
        covariance[:3, :3] = _compute_position_noise(position, float(np.linalg.norm(position)))
        return cls(np.concatenate([position, np.zeros(3)]), covariance)

    def update(self, position: Array) -> None:
        """Correct with a measured position (3,) in spans."""
        # The predicted range sets the noise, because the measured one would favor oversized boxes.
        noise = _compute_position_noise(position, float(np.linalg.norm(self.state[:3])))
        self._correct(position - self.state[:3], _POSITION_FROM_STATE, noise, use_huber=True)

    def update_direction(self, direction: Array) -> None:
        """Correct with the unit direction of a clipped box, whose size does not measure range."""
        jacobian = compute_tangent_basis(direction) @ _POSITION_FROM_STATE
        self._correct(-jacobian @ self.state, jacobian, _CLIPPED_LATERAL_SIGMA_SPANS**2 * np.eye(2))


def _compute_position_noise(position: Array, range_spans: float) -> Array:
    """Return the (3, 3) covariance of a measured position, which is elongated along its ray."""
    radial_projection = np.outer(position, position) / (position @ position)
    lateral_variance = _LATERAL_SIGMA_SPANS**2 + (_DIRECTION_SIGMA_RAD * range_spans) ** 2
    radial_variance = (_RELATIVE_RANGE_SIGMA * range_spans) ** 2
    return lateral_variance * (_I3 - radial_projection) + radial_variance * radial_projection
