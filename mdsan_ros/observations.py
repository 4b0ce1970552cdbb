"""The stages' inputs and outputs. Track, Bearing and Target have ROS messages of those names."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.timestamps import to_seconds

_PREDICTION_ACCELERATION_DENSITY = 1.0  # m² / s³: 1 m/s of velocity sigma after one second


@dataclass(frozen=True)
class View:
    """The camera model and the camera pose of one image."""

    camera: Camera
    pose: CameraPose


@dataclass(frozen=True)
class Track:
    """A confirmed target in one image."""

    id: int
    created_ns: int
    box: Array  # (4,): center x, center y, width, height in pixels; predicted if not measured
    score: float
    measured: bool
    clipped: bool  # by the image border, so the box size does not measure range
    crop: Array | None  # (64, 64, 3) BGR; None unless the box is measured and unclipped

    @property
    def key(self) -> tuple[int, int]:
        """An identifier that stays unique when a restarted detector reuses ids."""
        return self.id, self.created_ns


@dataclass(frozen=True)
class BearingMeasurement:
    """The direction and angular size of a box, in world axes."""

    direction: Array  # (3,): unit ray through the box center
    angle: float  # size over range, 2 tan(θ/2), along the box's longer side
    crop_axes: Array  # (2, 3): change of the ray over the crop's width and height


@dataclass(frozen=True)
class Bearing:
    """A track with its measurement and its filtered state relative to the camera.

    A span is the target's size as a unit of length: states in spans need no metric scale.
    """

    track: Track
    measurement: BearingMeasurement | None  # None while coasting
    state: Array  # (6,): position in spans and velocity in spans per second, in world axes
    covariance: Array  # (6, 6)
    size_m: float | None = None  # None if the filter has no metric scale
    size_sigma_m: float = 0.0


class SizeSource(IntEnum):
    """The origin of a target's size: a default, the configuration, or the observer's motion."""

    ASSUMED = 0
    GIVEN = 1
    LEARNED = 2


@dataclass(frozen=True)
class Target:
    """A target's state relative to the camera, in the axes of a z-up world.

    The `world_` fields are its state in the world frame, or None if the observer's position is
    unknown. Their covariance excludes the error of that position.
    """

    id: int
    position_m: Array  # (3,)
    velocity_mps: Array  # (3,)
    covariance: Array  # (6, 6): position, then velocity
    size_m: float
    size_sigma_m: float
    size_source: SizeSource
    measured: bool
    stamp_ns: int = 0
    score: float = 0.0
    age_s: float = 0.0  # since the track was created
    coast_time_s: float = 0.0  # since its last measurement
    is_main: bool = False
    world_position_m: Array | None = None  # (3,)
    world_velocity_mps: Array | None = None  # (3,)
    world_covariance: Array | None = None  # (6, 6)

    @property
    def range_m(self) -> float:
        return float(np.linalg.norm(self.position_m))

    @property
    def range_rate_mps(self) -> float:
        """The range's time derivative, which is negative in an approach."""
        return float(self.position_m @ self.velocity_mps) / max(self.range_m, 1e-9)

    @property
    def range_text(self) -> str:
        """The range as a label, with a question mark if it depends on an assumed size."""
        if self.size_source == SizeSource.ASSUMED:
            return f"{self.range_m:.0f}m?"
        return f"{self.range_m:.1f}m"

    def predict(self, stamp_ns: int) -> "Target":
        """Return the target at a later stamp, if it and the observer keep their velocities.

        Raises:
            ValueError: If `stamp_ns` is earlier than the target's stamp.
        """
        if stamp_ns < self.stamp_ns:
            raise ValueError(f"stamp_ns {stamp_ns} is earlier than the target's {self.stamp_ns}")
        dt = to_seconds(stamp_ns - self.stamp_ns)
        transition = np.kron([[1, dt], [0, 1]], np.eye(3))
        noise = _PREDICTION_ACCELERATION_DENSITY * np.kron(
            [[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(3)
        )
        world_position_m, world_covariance = self.world_position_m, self.world_covariance
        if world_position_m is not None and self.world_velocity_mps is not None:
            world_position_m = world_position_m + dt * self.world_velocity_mps
        if world_covariance is not None:
            world_covariance = transition @ world_covariance @ transition.T + noise
        return replace(
            self,
            position_m=self.position_m + dt * self.velocity_mps,
            covariance=transition @ self.covariance @ transition.T + noise,
            measured=self.measured and dt == 0,
            stamp_ns=stamp_ns,
            age_s=self.age_s + dt,
            coast_time_s=self.coast_time_s + dt,
            world_position_m=world_position_m,
            world_covariance=world_covariance,
        )


def get_main_target(targets: list[Target]) -> Target | None:
    """Return the main target, or None if there is no target or `target_id` is absent."""
    return next((target for target in targets if target.is_main), None)
