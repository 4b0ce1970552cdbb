"""An interacting multiple model (IMM) filter of the relative state, with ego-motion as an input.

Lengths are in spans, and vectors in world axes. The state is the relative position and velocity,
the target's acceleration, and the slowly drifting relative error of the measured range.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag, expm

from mdsan_ros.geometry.arrays import Array

# One Singer model for each of steady flight, gentle maneuvers, hard maneuvers, and maneuvers along
# the line of sight. Without the last, a steady bearing would be evidence against any braking.
_LATERAL_ACCELERATION_SIGMAS = np.array([0.15, 1.5, 9.0, 0.5])  # spans / s²
_RADIAL_ACCELERATION_SIGMAS = np.array([0.15, 1.5, 9.0, 7.0])
_ACCELERATION_TIME_S = 1.5
_SWITCH_RATES_HZ = np.array(
    [[0, 0.05, 0.02, 0.03], [0.2, 0, 0.08, 0.03], [0.15, 0.3, 0, 0.05], [0.2, 0.05, 0.05, 0]]
)
_INITIAL_PROBABILITIES = np.array([0.5, 0.25, 0.15, 0.1])
_INITIAL_LATERAL_VELOCITY_SIGMAS = np.array([2.0, 6.0, 25.0, 3.0])  # spans / s
_INITIAL_RADIAL_VELOCITY_SIGMAS = np.array([2.0, 6.0, 25.0, 25.0])

_RANGE_DRIFT_SIGMA, _RANGE_DRIFT_TIME_S = 0.03, 1.0
_RANGE_NOISE_SIGMA = 0.024
_LATERAL_SIGMA_SPANS, _CLIPPED_LATERAL_SIGMA_SPANS = 0.018, 0.5
_DIRECTION_SIGMA_RAD = 0.0008
_DEGREES_OF_FREEDOM = 8  # of the Student's t likelihood
_OUTLIER_NIS = 12.0

_I3 = np.eye(3)
_MODE_COUNT, _STATE_LENGTH, _DRIFT_INDEX = 4, 10, 9


class ImmFilter:
    """Four Kalman filters, mixed by how well each predicts the measured positions.

    Attributes:
        state: The mixture's relative position and velocity, shape (6,).
        covariance: Shape (6, 6).
    """

    def __init__(self, position: Array, velocity: Array) -> None:
        """Start from a measured relative position (3,), and the prior's mean velocity (3,)."""
        self._states = np.zeros((_MODE_COUNT, _STATE_LENGTH))
        self._states[:, :3], self._states[:, 3:6] = position, velocity
        drift = np.concatenate([-position, np.zeros(6), [1]]) * _RANGE_DRIFT_SIGMA
        self._covariances = np.tile(np.outer(drift, drift), (_MODE_COUNT, 1, 1))
        self._covariances[:, :3, :3] += _compute_noise(position, float(np.linalg.norm(position)))
        self._covariances[:, 3:6, 3:6] = _orient_sigmas(
            _INITIAL_LATERAL_VELOCITY_SIGMAS, _INITIAL_RADIAL_VELOCITY_SIGMAS, position
        )
        self._covariances[:, 6:9, 6:9] = _compute_acceleration_covariances(position)
        self._probabilities = _INITIAL_PROBABILITIES
        self._combine_modes()

    def predict(self, elapsed_s: float, ego_input: Array) -> None:
        """Propagate. `ego_input` (6,) is the observer's deviation from a constant velocity."""
        switching, transition, unit_noise = _discretize(round(elapsed_s, 4))
        joint = self._probabilities[:, None] * switching
        self._probabilities = joint.sum(axis=0)
        states, covariances = _mix((joint / self._probabilities).T, self._states, self._covariances)
        self._states = states @ transition.T
        self._states[:, :6] -= ego_input
        self._covariances = transition @ covariances @ transition.T
        accelerations = _compute_acceleration_covariances(self.state[:3])
        noises = np.einsum("ij,mkl->mikjl", unit_noise, accelerations)
        self._covariances[:, :9, :9] += noises.reshape(_MODE_COUNT, 9, 9)
        drift_variance = _RANGE_DRIFT_SIGMA**2 * (1 - transition[_DRIFT_INDEX, _DRIFT_INDEX] ** 2)
        self._covariances[:, _DRIFT_INDEX, _DRIFT_INDEX] += drift_variance
        self._combine_modes()

    def update(self, position: Array, noise_scale: float = 1.0) -> None:
        """Correct with a relative position (3,), whose noise sigmas `noise_scale` multiplies."""
        # The predicted range sets the noise, because the measured one would favor oversized boxes.
        range_spans = float(np.linalg.norm(self.state[:3]))
        jacobian = np.eye(3, _STATE_LENGTH)
        jacobian[:, _DRIFT_INDEX] = position * range_spans / np.linalg.norm(position)
        self._correct(position, jacobian, noise_scale**2 * _compute_noise(position, range_spans))

    def update_direction(self, tangent_basis: Array) -> None:
        """Correct with the (2, 3) tangent basis of a clipped box's ray, which gives no range."""
        jacobian = tangent_basis @ np.eye(3, _STATE_LENGTH)
        self._correct(np.zeros(2), jacobian, _CLIPPED_LATERAL_SIGMA_SPANS**2 * np.eye(2))

    def _correct(self, measured: Array, jacobian: Array, noise: Array) -> None:
        innovations = (measured - self._states @ jacobian.T)[..., None]
        cross_covariances = self._covariances @ jacobian.T
        innovation_covariances = jacobian @ cross_covariances + noise
        informations = np.linalg.inv(innovation_covariances)
        nis = (innovations.swapaxes(1, 2) @ informations @ innovations).ravel()
        if nis.min() > _OUTLIER_NIS:  # no mode explains it, so its weight is reduced
            innovation_covariances += noise * (nis.min() / _OUTLIER_NIS - 1)
            informations = np.linalg.inv(innovation_covariances)
            nis = (innovations.swapaxes(1, 2) @ informations @ innovations).ravel()
        gains = cross_covariances @ informations
        self._states = self._states + (gains @ innovations)[..., 0]
        covariances = self._covariances - gains @ cross_covariances.swapaxes(1, 2)
        self._covariances = (covariances + covariances.swapaxes(1, 2)) / 2

        exponent = -(_DEGREES_OF_FREEDOM + len(measured)) / 2
        likelihoods = (1 + nis / _DEGREES_OF_FREEDOM) ** exponent
        weights = self._probabilities * likelihoods / np.sqrt(np.linalg.det(innovation_covariances))
        self._probabilities = weights / weights.sum()
        self._combine_modes()

    def _combine_modes(self) -> None:
        states, covariances = _mix(
            self._probabilities[None], self._states[:, :6], self._covariances[:, :6, :6]
        )
        self.state, self.covariance = states[0], covariances[0]


def _mix(weights: Array, states: Array, covariances: Array) -> tuple[Array, Array]:
    """Return the mean and covariance of the Gaussian mixture for each row of `weights`."""
    means = weights @ states
    offsets = states - means[:, None]
    spreads = (offsets * weights[..., None]).swapaxes(1, 2) @ offsets
    return means, (weights @ covariances.reshape(len(states), -1)).reshape(spreads.shape) + spreads


def _compute_noise(position: Array, range_spans: float) -> Array:
    """Return the (3, 3) white noise of a measured position, which is elongated along its ray."""
    radial_projection = np.outer(position, position) / (position @ position)
    lateral_variance = _LATERAL_SIGMA_SPANS**2 + (_DIRECTION_SIGMA_RAD * range_spans) ** 2
    radial_variance = (_RANGE_NOISE_SIGMA * range_spans) ** 2
    return lateral_variance * _I3 + radial_variance * radial_projection


def _compute_acceleration_covariances(position: Array) -> Array:
    return _orient_sigmas(_LATERAL_ACCELERATION_SIGMAS, _RADIAL_ACCELERATION_SIGMAS, position)


def _orient_sigmas(lateral_sigmas: Array, radial_sigmas: Array, position: Array) -> Array:
    """Return each mode's (3, 3) covariance, from its sigmas across and along the ray."""
    radial = np.outer(position, position) / max(position @ position, 1e-12)
    return np.multiply.outer(lateral_sigmas**2, _I3 - radial) + np.multiply.outer(
        radial_sigmas**2, radial
    )


@lru_cache(maxsize=256)
def _discretize(elapsed_s: float) -> tuple[Array, Array, Array]:
    """Return the mode-switching matrix, the state transition, and one axis's (3, 3) process noise.

    That noise is for an acceleration sigma of 1.
    """
    # Van Loan's method, on steps short enough for its growing exponential.
    dynamics = np.array([[0, 1, 0], [0, 0, 1], [0, 0, -1 / _ACCELERATION_TIME_S]])
    density = np.diag([0, 0, 2 / _ACCELERATION_TIME_S])
    doubling_count = int(elapsed_s).bit_length()
    generator = np.block([[-dynamics, density], [np.zeros((3, 3)), dynamics.T]])
    exponential = expm(generator * elapsed_s / 2**doubling_count)
    transition = exponential[3:, 3:].T
    noise = transition @ exponential[:3, 3:]
    for _ in range(doubling_count):
        transition, noise = transition @ transition, transition @ noise @ transition.T + noise
    switching = expm((_SWITCH_RATES_HZ - np.diag(_SWITCH_RATES_HZ.sum(axis=1))) * elapsed_s)
    drift_decay = np.exp(-elapsed_s / _RANGE_DRIFT_TIME_S)
    return switching, block_diag(np.kron(transition, _I3), drift_decay), noise
