"""Random motion of a target and an observer, up to 15 m/s and 1 g."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.trajectories import STEP_S, Trajectory, sample_smooth_noise

DURATION_S = 5.0
MIN_RANGE_SPANS, MAX_RANGE_SPANS = 2.5, 70
_TIMES_S = np.arange(-1.2, DURATION_S + 0.3, STEP_S)  # a window reaches back before 0
_AXIS_SCALES = np.array([1, 1, 0.35])  # drones move less vertically
_MAX_SPEED_MPS, _MAX_ACCELERATION_MPS2 = 15.0, 9.81


@dataclass(frozen=True)
class TrajectoryPair:
    target: Trajectory
    observer: Trajectory
    target_size_m: float

    def compute_observer_state(self, times_s: Array) -> Array:
        """Return the observer's (n, 6) world position and velocity, in meters."""
        return np.hstack([self.observer.position_m(times_s), self.observer.velocity_mps(times_s)])

    def compute_relative_state(self, times_s: Array) -> Array:
        """Return the (n, 6) target's position and velocity minus the observer's, in spans."""
        target = np.hstack([self.target.position_m(times_s), self.target.velocity_mps(times_s)])
        return (target - self.compute_observer_state(times_s)) / self.target_size_m

    def compute_range_spans(self, times_s: Array) -> Array:
        return np.linalg.norm(self.compute_relative_state(times_s)[:, :3], axis=1)


def sample_trajectory_pair(
    rng: np.random.Generator, recorded_paths: Sequence[Array] = ()
) -> TrajectoryPair:
    """Sample any mix of hovering, cruising, turning, following, orbiting and head-on passes.

    `recorded_paths` are results of `read_recorded_path`. Some targets fly a part of one.
    """
    size_m = float(np.exp(rng.normal(np.log(0.4), 0.5)))
    range_m = size_m * np.exp(rng.triangular(*np.log([4, 12, 60])))
    offsets_m = _sample_orbit(range_m, rng)
    reference_index = int(np.searchsorted(_TIMES_S, rng.uniform(0.4, 0.9) * DURATION_S))
    long_paths = [path for path in recorded_paths if len(path) > len(_TIMES_S)]

    target_m, observer_m = _sample_path(range_m, rng), _sample_path(range_m, rng)
    if long_paths and rng.random() < 0.15:
        path_m = long_paths[rng.integers(len(long_paths))]
        target_m = path_m[rng.integers(len(path_m) - len(_TIMES_S)) :][: len(_TIMES_S)]
    if rng.random() < 0.25:  # the observer follows, with a lag
        lagged_m = np.column_stack(
            [np.interp(_TIMES_S - 0.5, _TIMES_S, axis) for axis in target_m.T]
        )
        observer_m = gaussian_filter1d(lagged_m, rng.uniform(5, 15), axis=0, mode="nearest")
    if rng.random() < 0.1:  # a head-on pass
        course = rng.normal(0, 0.1 * _AXIS_SCALES) - offsets_m[reference_index] / range_m
        target_m = target_m + np.outer(_TIMES_S, course * rng.uniform(2, 0.8 * _MAX_SPEED_MPS))
    target_m, observer_m = (path - path[reference_index] for path in (target_m, observer_m))
    common_m = np.outer(_TIMES_S, rng.normal(0, [3, 3, 0]) * (rng.random() < 0.2))

    yaw_rate = rng.normal(0, 0.7) * (rng.random() < 0.4)
    yaws_rad = rng.uniform(0, 2 * np.pi) + yaw_rate * _TIMES_S
    return TrajectoryPair(
        Trajectory(_TIMES_S, common_m + target_m, yaws_rad),
        Trajectory(_TIMES_S, common_m + observer_m - offsets_m, yaws_rad),
        size_m,
    )


def vary_range(pair: TrajectoryPair, rng: np.random.Generator) -> TrajectoryPair:
    """Move the observer along the line of sight: an approach, a retreat or an oscillation.

    The target is seen from the same directions, so its rendered crops remain valid.
    """
    offsets_m = pair.target.position_m(_TIMES_S) - pair.observer.position_m(_TIMES_S)
    ranges_m = np.linalg.norm(offsets_m, axis=1)
    new_ranges_m = ranges_m * np.exp(rng.normal(0, 0.2))
    if rng.random() < 0.4:
        speed_mps = _MAX_SPEED_MPS * rng.random() ** 1.5 * rng.choice([1, -0.5], p=[0.8, 0.2])
        new_ranges_m += speed_mps * (rng.uniform(0.4, 1) * DURATION_S - _TIMES_S)
    if rng.random() < 0.35:
        rate_radps = rng.uniform(0.6, 2.2)
        amplitude_m = min(0.5 * ranges_m.mean(), 7 / rate_radps**2) * rng.random()
        new_ranges_m += amplitude_m * np.sin(rate_radps * _TIMES_S + rng.uniform(0, 2 * np.pi))
    factors = np.maximum(new_ranges_m, pair.target_size_m) / ranges_m
    observer_m = pair.target.position_m(_TIMES_S) - offsets_m * factors[:, None]
    return replace(pair, observer=Trajectory(_TIMES_S, observer_m, 0 * _TIMES_S))


def _sample_path(range_m: float, rng: np.random.Generator) -> Array:
    """Sample one drone's (n, 3) path in meters."""
    jitter_m = sample_smooth_noise(rng, len(_TIMES_S), 3, 0.7) * rng.uniform(0, 0.04)
    velocities_mps = np.zeros((len(_TIMES_S), 3))
    if rng.random() < 0.3:  # cruise, or a coordinated turn
        speed_mps = min(rng.uniform(0, 0.4) * range_m**0.8, _MAX_SPEED_MPS)
        turn_rate_radps = rng.normal(0, 0.8) * (rng.random() < 0.5)
        headings = rng.uniform(0, 2 * np.pi) + turn_rate_radps * _TIMES_S
        climbs = np.full_like(headings, rng.normal(0, 0.2))
        velocities_mps += speed_mps * np.column_stack([np.cos(headings), np.sin(headings), climbs])
    if rng.random() < 0.25:  # maneuver
        noise = sample_smooth_noise(rng, len(_TIMES_S), 3, rng.uniform(0.35, 1.3))
        velocities_mps += noise * _AXIS_SCALES * 2.5 * rng.random() ** 2
    if rng.random() < 0.25:  # abrupt start or stop
        step = np.heaviside(_TIMES_S - rng.uniform(0, DURATION_S), 0)
        speeds = gaussian_filter1d(step, rng.uniform(4, 12)) - rng.integers(2)
        velocities_mps += np.outer(speeds, rng.normal(0, _AXIS_SCALES) * rng.uniform(0.5, 3))
    peak_mps2 = np.linalg.norm(np.diff(velocities_mps, axis=0), axis=1).max() / STEP_S
    velocities_mps /= max(1.0, peak_mps2 / _MAX_ACCELERATION_MPS2, 3 / range_m)
    return jitter_m + STEP_S * np.cumsum(velocities_mps, axis=0)


def _sample_orbit(range_m: float, rng: np.random.Generator) -> Array:
    """Sample (n, 3) offsets of length `range_m`, at a fixed elevation and a constant turn rate."""
    elevation = rng.normal(0, 0.25) if rng.random() < 0.8 else rng.uniform(-1.57, 1.57)
    azimuth_rate = rng.normal(0, 1.2) / np.sqrt(range_m) * (rng.random() < 0.25)
    azimuths = rng.uniform(0, 2 * np.pi) + azimuth_rate * _TIMES_S
    horizontal = np.cos(elevation) * np.column_stack([np.cos(azimuths), np.sin(azimuths)])
    return range_m * np.column_stack([horizontal, np.full_like(azimuths, np.sin(elevation))])
