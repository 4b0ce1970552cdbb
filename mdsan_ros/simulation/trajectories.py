"""Observer and target trajectories in a z-up world: the paper's scenarios, and random ones."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from mdsan_ros.geometry.arrays import Array

LINK_FROM_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])

STEP_S = 0.04
_GRAVITY_MPS2 = np.array([0, 0, 9.81])
_DRAG_PER_S = 0.25
_APPROACH_END_M = 2.5


class Trajectory:
    """A cubic spline through (n, 3) world positions and (n,) headings."""

    def __init__(self, times_s: Array, positions_m: Array, yaws_rad: Array) -> None:
        self._position = CubicSpline(times_s, positions_m)
        self._yaw = CubicSpline(times_s, yaws_rad)

    def position_m(self, time_s: float | Array) -> Array:
        return self._position(time_s)

    def velocity_mps(self, time_s: float | Array) -> Array:
        return self._position(time_s, 1)

    def world_from_body(self, time_s: float) -> Array:
        """Return the 3×3 attitude whose z axis is the thrust that the trajectory requires."""
        thrust = self._position(time_s, 2) + _DRAG_PER_S * self.velocity_mps(time_s) + _GRAVITY_MPS2
        thrust[2] = max(thrust[2], 3.0)
        up = thrust / np.linalg.norm(thrust)
        yaw = self._yaw(time_s)
        forward = np.array([np.cos(yaw), np.sin(yaw), 0])
        forward -= up * (forward @ up)
        forward /= np.linalg.norm(forward)
        return np.column_stack([forward, np.cross(up, forward), up])


@dataclass(frozen=True)
class Flight:
    """The ground truth of one simulated flight."""

    duration_s: float
    observer: Trajectory
    targets: list[Trajectory]
    gimbal: CubicSpline  # yaw, pitch and roll in the world
    attitude_error: CubicSpline  # rotation vector of the autopilot's attitude error

    def world_from_camera(self, time_s: float) -> Array:
        """Return the true 3×3 attitude of the optical frame."""
        return Rotation.from_euler("ZYX", self.gimbal(time_s)).as_matrix() @ LINK_FROM_OPTICAL

    def estimated_from_world(self, time_s: float) -> Array:
        """Return the rotation that turns a true attitude into the autopilot's estimate."""
        return Rotation.from_rotvec(self.attitude_error(time_s)).as_matrix()

    def relative_state(self, time_s: float, target_index: int = 0) -> Array:
        """Return target minus observer: (6,) position in m and velocity in m/s, world axes."""
        target, observer = self.targets[target_index], self.observer
        return np.concatenate(
            [
                target.position_m(time_s) - observer.position_m(time_s),
                target.velocity_mps(time_s) - observer.velocity_mps(time_s),
            ]
        )


def plan_flight(
    scenario: str,
    duration_s: float,
    rng: np.random.Generator,
    target_count: int = 1,
    range_m: float = 6.0,
    attitude_sigma_deg: float = 0.4,
) -> Flight:
    """Sample a flight of the paper's "circle", "follow" or "hover", or of one of these:

    - "approach": a head-on pass from `range_m` to 2.5 m, in which either drone or both fly.
    - "brake": the observer oscillates along the line of sight to a hovering target.
    - "concentric": the two drones fly concentric circles, in step.
    - "random": both maneuver.

    The paper's distances are for `range_m` = 6, and scale with it. Targets after the first
    maneuver randomly around the first one's mean position.
    """
    times = np.arange(-2, duration_s + 2, STEP_S)
    scale = range_m / 6

    def sample_noise(sigma: float | Array, smoothing_time_s: float, axis_count: int = 3) -> Array:
        return sample_smooth_noise(rng, len(times), axis_count, smoothing_time_s) * sigma

    def sample_maneuvers(amplitude_m: float | Array, agility: float) -> Array:
        drift = sample_noise(amplitude_m, rng.uniform(1.5, 4) * np.sqrt(max(scale, 0.5)))
        return drift + sample_noise(agility * np.array([0.35, 0.35, 0.15]), rng.uniform(0.45, 0.9))

    forward, height = np.array([1.0, 0, 0]), np.array([0, 0, scale])
    if scenario == "circle":
        orbit_angle = 0.5 * times / np.sqrt(scale)
        target = np.tile(2 * height, (len(times), 1))
        observer = 3 * height - range_m * np.column_stack(
            [np.cos(orbit_angle), np.sin(orbit_angle), 0 * orbit_angle]
        )
    elif scenario == "follow":
        cruising = (times > 0) & ((times % 20 < 8) | (times % 20 >= 10))
        target = 2 * height + _integrate_distance(cruising) * forward
        observer = (
            3 * height + (_integrate_distance(cruising & (times > 1.2)) - 2.2 * scale) * forward
        )
    elif scenario == "hover":
        target = np.tile(3 * height, (len(times), 1))
        observer = target - range_m * forward
    elif scenario == "approach":
        closed_m = (range_m - _APPROACH_END_M) * times[:, None] / duration_s
        target = [0, 0.5, 3] - rng.choice([0, 0.5, 1]) * closed_m * forward
        observer = target + (closed_m - range_m) * forward + [0, -0.5, 0.5]
    elif scenario == "brake":
        target = np.tile(2.5 * height, (len(times), 1))
        distance_m = range_m + 2.5 * scale * np.sin(2 * np.pi * times / 5)
        observer = 3 * height - distance_m[:, None] * forward
    elif scenario == "concentric":
        radial = np.column_stack([np.cos(0.5 * times), np.sin(0.5 * times), 0 * times])
        target, observer = 2 * height - range_m * radial, 3 * height - 2 * range_m * radial
    else:
        target = 4 * height + sample_maneuvers(
            range_m * np.array([0.15, 0.2, 0.07]), rng.uniform(0, 1)
        )
        observer = (
            4.5 * height - range_m * forward + sample_maneuvers(0.08 * range_m, rng.uniform(0, 0.6))
        )

    other_targets = [
        target.mean(axis=0)
        + sample_maneuvers(range_m * np.array([0.15, 0.3, 0.17]), rng.uniform(0, 1))
        for _ in range(target_count - 1)
    ]
    world_rotation = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    observer, *target_positions = (
        world_rotation.apply(positions + sample_noise(0.025, 0.7))
        for positions in [observer, target, *other_targets]
    )
    heading_sigma_rad = 1.0 if scenario == "random" else 0.05
    headings = [
        rng.uniform(0, 2 * np.pi) + sample_noise(heading_sigma_rad, 2.5, 1)[:, 0]
        for _ in target_positions
    ]
    gimbal = compute_gimbal_angles(
        target_positions[0] - observer, 1.0 if scenario == "random" else 0.3
    )
    return Flight(
        duration_s,
        Trajectory(times, observer, gimbal[:, 0]),
        [
            Trajectory(times, positions, yaws)
            for positions, yaws in zip(target_positions, headings, strict=True)
        ],
        CubicSpline(times, gimbal + sample_noise(0.03, 1.2) + sample_noise(0.002, 0.08)),
        CubicSpline(times, sample_noise(np.radians(attitude_sigma_deg), 3.0)),
    )


def compute_gimbal_angles(offsets_m: Array, smoothing_time_s: float) -> Array:
    """Return (n, 3) yaw, pitch and roll of a level gimbal that follows smoothed (n, 3) offsets."""
    x, y, z = gaussian_filter1d(offsets_m, smoothing_time_s / STEP_S, axis=0, mode="nearest").T
    return np.column_stack([np.unwrap(np.arctan2(y, x)), -np.arctan2(z, np.hypot(x, y)), 0 * x])


def _integrate_distance(cruising: Array) -> Array:
    """Return the (n, 1) distance flown at 1.2 m/s while `cruising`, with smooth speed changes."""
    return np.cumsum(gaussian_filter1d(1.2 * cruising, 0.25 / STEP_S))[:, None] * STEP_S


def sample_smooth_noise(
    rng: np.random.Generator, sample_count: int, axis_count: int, smoothing_time_s: float
) -> Array:
    """Sample low-pass Gaussian noise of unit variance, one row every 0.04 s."""
    width = smoothing_time_s / STEP_S
    margin = int(5 * width) + 1
    white = rng.standard_normal((sample_count + 2 * margin, axis_count))
    smooth = gaussian_filter1d(white, width, axis=0, truncate=5)[margin:-margin]
    return smooth * np.sqrt(2 * np.sqrt(np.pi) * width)
