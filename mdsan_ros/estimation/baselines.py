"""Published Kalman filters that estimate the target's world state in meters.

`BearingOnlyFilter` and `BearingAngleFilter` are the pseudo-linear filters of Ning et al.
(IJRR 2024).
"""

from collections import deque

import numpy as np

from mdsan_ros.estimation.kalman import (
    HUBER_THRESHOLD_SIGMAS,
    ConstantVelocityFilter,
    FilterNoiseConfig,
)
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.line_of_sight import compute_tangent_basis
from mdsan_ros.parameters import EstimatorType

_NIS_HISTORY_LENGTH = 20
_NOISE_SCALE_LIMITS = (0.05, 100)


class BearingOnlyFilter(ConstantVelocityFilter):
    """Position and velocity. Range is observable only if the observer outmaneuvers the target."""

    STATE_LENGTH = 6

    def __init__(self, state: Array, covariance: Array, noise_config: FilterNoiseConfig) -> None:
        super().__init__(state, covariance, noise_config.acceleration_density)
        self._noise_config = noise_config

    def update(self, observer_position_m: Array, direction: Array, angle: float | None) -> None:
        """Correct with a unit `direction` (3,), and size over range as `angle` if measured."""
        self._correct(*self._linearize_measurement(observer_position_m, direction, angle))

    def _linearize_measurement(
        self, observer_position_m: Array, direction: Array, angle: float | None
    ) -> tuple[Array, Array, Array]:
        """Return the innovation, H and R. The tangent basis is the paper's Pg at full rank."""
        offset_m = self.state[:3] - observer_position_m
        jacobian = np.zeros((2, len(self.state)))
        jacobian[:, :3] = compute_tangent_basis(direction)
        variance = self._noise_config.direction_sigma**2 * max(offset_m @ offset_m, 1e-6)
        return -jacobian[:, :3] @ offset_m, jacobian, variance * np.eye(2)


class BearingAngleFilter(BearingOnlyFilter):
    """Adds the target's size to the state, and the angle that it subtends to the measurement."""

    STATE_LENGTH = 7

    @property
    def size_m(self) -> float:
        return self.state[6]

    @property
    def size_variance(self) -> float:
        """In m². It is zero for a configured size, which the filter then holds constant."""
        return self.covariance[6, 6]

    def predict(self, elapsed_s: float) -> None:
        super().predict(elapsed_s)
        if self.size_variance > 0:
            self.covariance[6, 6] += self._noise_config.size_density * elapsed_s

    def _linearize_measurement(
        self, observer_position_m: Array, direction: Array, angle: float | None
    ) -> tuple[Array, Array, Array]:
        innovation, jacobian, noise = super()._linearize_measurement(
            observer_position_m, direction, angle
        )
        if angle is None:
            return innovation, jacobian, noise
        # Of the paper's rows θI, only the radial one is independent of Pg: θ gᵀ (p - po) = size.
        row = np.concatenate([angle * direction, np.zeros(3), [-1]])
        variance_ratio = (self._noise_config.angle_sigma / self._noise_config.direction_sigma) ** 2
        return (
            np.append(innovation, angle * direction @ observer_position_m - row @ self.state),
            np.vstack([jacobian, row]),
            noise[0, 0] * np.diag([1, 1, variance_ratio]),
        )


class DynamicBearingAngleFilter(BearingAngleFilter):
    """Adds Huber weights and adaptive measurement noise, after Luo et al. (Sensors 2025).

    It follows their description. Their equations were not available.
    """

    def __init__(self, state: Array, covariance: Array, noise_config: FilterNoiseConfig) -> None:
        super().__init__(state, covariance, noise_config)
        self._noise_scale = 1.0
        self._nis_history: deque[float] = deque(maxlen=_NIS_HISTORY_LENGTH)

    def update(self, observer_position_m: Array, direction: Array, angle: float | None) -> None:
        innovation, jacobian, noise = self._linearize_measurement(
            observer_position_m, direction, angle
        )
        nis = self._correct(innovation, jacobian, self._noise_scale * noise, use_huber=True)
        self._nis_history.append(min(nis, HUBER_THRESHOLD_SIGMAS**2))
        # A high variance of the NIS indicates changing noise, so the scale adapts faster.
        forgetting_factor = 0.99 - 0.09 * min(1.0, float(np.var(self._nis_history)) / 2)
        self._noise_scale *= forgetting_factor + (1 - forgetting_factor) * self._nis_history[-1]
        self._noise_scale = float(np.clip(self._noise_scale, *_NOISE_SCALE_LIMITS))


BASELINE_FILTERS: dict[EstimatorType, type[BearingOnlyFilter]] = {
    EstimatorType.BEARING_ONLY: BearingOnlyFilter,
    EstimatorType.BEARING_ANGLE: BearingAngleFilter,
    EstimatorType.DYNAMIC_BEARING_ANGLE: DynamicBearingAngleFilter,
}
