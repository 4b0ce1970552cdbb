"""The observer's continuous position and its velocity."""

from collections import deque

import numpy as np

from mdsan_ros.geometry.arrays import Array

# A step is a jump if it differs from its prediction by more than the sum of these three terms.
_MIN_JUMP_M, _JUMP_SIGMAS, _MAX_ACCELERATION_MPS2 = 0.03, 4.0, 15.0
_MAX_JUMP_DURATION_S = 0.3  # a reset may span a few frames, but a longer deviation is real motion
_INITIAL_STEP_NOISE_M, _STEP_NOISE_WEIGHT = 0.02, 0.1

# Noisy odometry needs a longer window.
_MIN_WINDOW_S, _MAX_WINDOW_S, _WINDOW_S_PER_NOISE_M = 0.25, 0.8, 12.0
_MIN_SAMPLE_COUNT = 3


class EgoMotion:
    """Removes the jumps of a GPS or odometry reset, and differentiates the position.

    The velocity is the slope of a parabola at its newest sample, so acceleration causes no lag.

    Attributes:
        velocity_variance: Of each axis, in m²/s², from the parabola's residuals.
    """

    def __init__(self) -> None:
        self.position_m, self.velocity_mps = np.zeros(3), np.zeros(3)
        self.velocity_variance = 0.0
        self._acceleration_mps2 = np.zeros(3)
        self._reported_position_m: Array | None = None
        self._samples: deque[Array] = deque()  # time in seconds, then the continuous position
        self._time_s = self._jump_duration_s = 0.0
        self._step_noise_m = _INITIAL_STEP_NOISE_M

    @property
    def state(self) -> Array | None:
        """The continuous position and the velocity (6,), or None before the first position."""
        return np.concatenate([self.position_m, self.velocity_mps]) if self._samples else None

    def update(self, reported_position_m: Array | None, elapsed_s: float) -> None:
        """Add a world position (3,), `elapsed_s` after the last call. None is an unknown one."""
        previous_m, self._reported_position_m = self._reported_position_m, reported_position_m
        self._time_s += elapsed_s
        if reported_position_m is None:
            self._samples.clear()
            return
        if previous_m is None:
            self.position_m = reported_position_m
        else:
            step_m = self._remove_jump(reported_position_m - previous_m, elapsed_s)
            self.position_m = self.position_m + step_m
        self._samples.append(np.append(self._time_s, self.position_m))
        self._fit_velocity()

    def _remove_jump(self, step_m: Array, elapsed_s: float) -> Array:
        if len(self._samples) < 2:
            return step_m
        predicted_step_m = elapsed_s * (self.velocity_mps + self._acceleration_mps2 * elapsed_s / 2)
        deviation_m = float(np.linalg.norm(step_m - predicted_step_m))
        tolerance_m = (
            _MIN_JUMP_M + _JUMP_SIGMAS * self._step_noise_m + _MAX_ACCELERATION_MPS2 * elapsed_s**2
        )
        if deviation_m <= tolerance_m:
            self._step_noise_m += _STEP_NOISE_WEIGHT * (deviation_m - self._step_noise_m)
            self._jump_duration_s = 0.0
            return step_m
        if self._jump_duration_s < _MAX_JUMP_DURATION_S:
            self._step_noise_m += _STEP_NOISE_WEIGHT * _MIN_JUMP_M
            self._jump_duration_s += elapsed_s
            return self.velocity_mps * elapsed_s
        self._samples, self._jump_duration_s = deque([self._samples[-1]]), 0.0
        return step_m

    def _fit_velocity(self) -> None:
        samples = self._samples
        window_s = min(_MIN_WINDOW_S + _WINDOW_S_PER_NOISE_M * self._step_noise_m, _MAX_WINDOW_S)
        while len(samples) > _MIN_SAMPLE_COUNT and self._time_s - samples[0][0] > window_s:
            samples.popleft()
        rows = np.array(samples)
        design = np.vander(rows[:, 0] - self._time_s, min(len(rows), 3), increasing=True)
        solver, offsets_m = (
            np.linalg.solve(design.T @ design, design.T),
            rows[:, 1:] - self.position_m,
        )
        coefficients = np.zeros((3, 3))
        coefficients[: len(solver)] = solver @ offsets_m
        self.velocity_mps, self._acceleration_mps2 = coefficients[1], 2 * coefficients[2]
        self.velocity_variance = 0.0
        if len(rows) > 3:
            noise_variance = np.sum((design @ coefficients - offsets_m) ** 2) / (3 * len(rows) - 9)
            self.velocity_variance = float(noise_variance * solver[1] @ solver[1])
