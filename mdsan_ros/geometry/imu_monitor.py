"""Detection of an IMU whose orientation field does not follow its gyroscope."""

import math

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.timestamps import to_seconds

_MAX_GYROSCOPE_BIAS_RAD_S = 0.05
_MAX_UNREPORTED_ROTATION_RAD = math.radians(1)
_MAX_STEP_S = 0.1


class ImuMonitor:
    """Integrates the angular velocity while the orientation is constant.

    Attributes:
        error: Why the orientation is unusable, until it changes; otherwise empty.
    """

    def __init__(self) -> None:
        self.error = ""
        self._quaternion: tuple[float, ...] = ()
        self._stamp_ns = 0
        self._rotation_rad = np.zeros(3)

    def update(self, stamp_ns: int, quaternion: tuple[float, ...], rate_rad_s: Array) -> None:
        """Check one sample: its orientation as xyzw, and its angular velocity (3,)."""
        step_s = min(max(to_seconds(stamp_ns - self._stamp_ns), 0), _MAX_STEP_S)
        self._stamp_ns, speed_rad_s = stamp_ns, float(np.linalg.norm(rate_rad_s))
        if quaternion != self._quaternion:
            self._quaternion, self._rotation_rad, self.error = quaternion, np.zeros(3), ""
        elif not self.error and speed_rad_s > _MAX_GYROSCOPE_BIAS_RAD_S:
            self._rotation_rad += step_s * rate_rad_s
            if np.linalg.norm(self._rotation_rad) > _MAX_UNREPORTED_ROTATION_RAD:
                self.error = (
                    f"the Imu's orientation stays at xyzw {tuple(round(q, 3) for q in quaternion)} "
                    f"while its gyroscope measures {math.degrees(speed_rad_s):.1f}°/s: set "
                    "pose_topic to the output of an attitude filter, such as imu_filter_madgwick"
                )
