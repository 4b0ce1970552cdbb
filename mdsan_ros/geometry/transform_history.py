"""The poses of one frame over time, and their interpolation."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import FrameError, MissedPoseError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.timestamps import SECOND_NS, TIME_RESET_THRESHOLD_NS, format_stamp, to_seconds

CACHE_DURATION_NS = 10 * SECOND_NS
_QUATERNION_NORM_TOLERANCE = 0.1
_MIN_TIME_RESET_SAMPLE_COUNT = 5
_MIN_CONSTANT_HOLD_NS = 2 * SECOND_NS
_MAX_STALE_ATTITUDE_ERROR_RAD = math.radians(0.5)


@dataclass(frozen=True)
class StampedTransform:
    """The pose of `child_frame` in `parent_frame`."""

    stamp_ns: int
    parent_frame: str
    child_frame: str
    values: tuple[float, ...]  # x, y, z in meters, then the quaternion's x, y, z, w

    def is_valid(self) -> bool:
        """Return whether the values are finite and the quaternion has about unit length."""
        norm_error = abs(math.hypot(*self.values[3:]) - 1)
        return math.isfinite(sum(self.values)) and norm_error < _QUATERNION_NORM_TOLERANCE


def pose_to_matrix(values: Sequence[float] | Array) -> Array:
    """Convert x, y, z and a quaternion xyzw to a (4, 4) transform."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(values[3:]).as_matrix(), values[:3]
    return matrix


class _Sample(NamedTuple):
    values: tuple[float, ...]
    attitude_stamp_ns: int  # earlier than the sample's stamp if the attitude is a repetition
    step_rate_rad_s: float = 0.0  # since the previous distinct attitude
    sustained_rate_rad_s: float = 0.0  # over the last two steps; 0 unless both are rotations


@dataclass
class TransformHistory:
    """The recent poses of one frame in its parent: one edge of the tree."""

    parent_frame: str
    child_frame: str
    static_matrix: Array | None = None
    has_translation: bool = False  # False while every sample has been a pure rotation
    stamps_ns: list[int] = field(default_factory=list)
    _samples: list[_Sample] = field(default_factory=list)
    _is_constant: bool = True
    _is_postdated: bool = False
    # The samples since the last timely one, by stamp: late messages, or the start of a time reset.
    _late_values: dict[int, tuple[float, ...]] = field(default_factory=dict)

    @property
    def is_static(self) -> bool:
        return self.static_matrix is not None

    def insert(self, transform: StampedTransform) -> None:
        """Store a sample in stamp order. An invalid one is ignored.

        Only an uninterrupted sequence of late samples, with advancing stamps, is a time reset.
        """
        if not transform.is_valid():
            return
        stamp_ns, late_values = transform.stamp_ns, self._late_values
        if self._is_late(stamp_ns):
            late_values[stamp_ns] = transform.values
        else:
            late_values.clear()
        self._insert_values(stamp_ns, transform.values)
        if (
            len(late_values) >= _MIN_TIME_RESET_SAMPLE_COUNT
            and max(late_values) - min(late_values) > TIME_RESET_THRESHOLD_NS
        ):
            self.rewind(stamp_ns)

    def rewind(self, stamp_ns: int) -> None:
        """If `stamp_ns` marks a time reset, clear the samples that arrived before the reset."""
        if self._is_late(stamp_ns):
            self.stamps_ns.clear()
            self._samples.clear()
            for late_stamp_ns, values in self._late_values.items():
                self._insert_values(late_stamp_ns, values)
            self._late_values.clear()

    def interpolate_transform(self, stamp_ns: int, max_gap_ns: int) -> Array:
        """Return `parent_from_child` (4, 4). Raises FrameError instead of extrapolating."""
        if self.static_matrix is not None:
            return self.static_matrix
        if self._is_constant and self._can_hold_constant(stamp_ns, max_gap_ns):
            return pose_to_matrix(self._samples[0].values)
        index = bisect_left(self.stamps_ns, stamp_ns)
        if index < len(self.stamps_ns) and self.stamps_ns[index] == stamp_ns:
            start_index, values = index, np.array(self._samples[index].values)
        else:
            self._check_interval(index, stamp_ns, max_gap_ns)
            start_index = index - 1
            start_ns, end_ns = self.stamps_ns[start_index : index + 1]
            start, end = (np.array(self._samples[i].values) for i in (start_index, index))
            values = _interpolate_pose(start, end, (stamp_ns - start_ns) / (end_ns - start_ns))
        if any(
            self._samples[i].attitude_stamp_ns < self.stamps_ns[i] for i in (start_index, index)
        ):
            values[3:] = self._interpolate_repeated_attitude(start_index, stamp_ns, max_gap_ns)
        return pose_to_matrix(values)

    def _is_late(self, stamp_ns: int) -> bool:
        return bool(self.stamps_ns) and stamp_ns < self.stamps_ns[-1] - TIME_RESET_THRESHOLD_NS

    def _insert_values(self, stamp_ns: int, values: tuple[float, ...]) -> None:
        self.has_translation |= any(values[:3])
        self._is_constant &= not self._samples or values == self._samples[-1].values
        index = bisect_left(self.stamps_ns, stamp_ns)
        end_index = bisect_right(self.stamps_ns, stamp_ns, index)  # replaces an equal stamp
        previous = self._samples[index - 1] if index else None
        self.stamps_ns[index:end_index] = [stamp_ns]
        self._samples[index:end_index] = [_make_sample(stamp_ns, values, previous)]
        expired_count = bisect_left(self.stamps_ns, stamp_ns - CACHE_DURATION_NS)
        del self.stamps_ns[:expired_count], self._samples[:expired_count]

    def _can_hold_constant(self, stamp_ns: int, max_gap_ns: int) -> bool:
        """Return whether a transform that has never changed is valid at `stamp_ns`.

        It is valid between its samples. It is extrapolated only if it is published slowly or
        postdated, as a mounting is: a fast publisher's next sample may show motion.
        """
        stamps_ns = self.stamps_ns
        if not stamps_ns:
            return False
        distance_ns = max(stamps_ns[0] - stamp_ns, stamp_ns - stamps_ns[-1])
        if distance_ns <= 0:
            return True
        if len(stamps_ns) == 1:
            self._is_postdated |= max_gap_ns < stamps_ns[0] - stamp_ns <= _MIN_CONSTANT_HOLD_NS
            return self._is_postdated and distance_ns <= _MIN_CONSTANT_HOLD_NS
        period_ns = (stamps_ns[-1] - stamps_ns[0]) // (len(stamps_ns) - 1)
        is_mounting = period_ns > max_gap_ns or self._is_postdated
        return is_mounting and distance_ns <= max(2 * period_ns, _MIN_CONSTANT_HOLD_NS)

    def _interpolate_repeated_attitude(self, index: int, stamp_ns: int, max_gap_ns: int) -> Array:
        """Return the quaternion between the distinct attitudes of sample `index` and a later one.

        MAVROS copies its last attitude into each new position, so a repetition is no measurement.
        """
        start = self._samples[index]
        start_ns, start_values = start.attitude_stamp_ns, np.array(start.values)
        for end in self._samples[index + 1 : bisect_right(self.stamps_ns, start_ns + max_gap_ns)]:
            if end.attitude_stamp_ns > start_ns:
                fraction = (stamp_ns - start_ns) / (end.attitude_stamp_ns - start_ns)
                return _interpolate_pose(start_values, np.array(end.values), fraction)[3:]
        age_s = to_seconds(stamp_ns - start_ns)
        if start.sustained_rate_rad_s * age_s <= _MAX_STALE_ATTITUDE_ERROR_RAD:
            return start_values[3:]
        error_type = MissedPoseError if self.stamps_ns[-1] > start_ns + max_gap_ns else FrameError
        raise error_type(
            f"the attitude of '{self.child_frame}' in '{self.parent_frame}' is stale: it has been "
            f"repeated under new stamps for {age_s:.3f} s, after a rotation at "
            f"{math.degrees(start.sustained_rate_rad_s):.1f}°/s. Raise the autopilot's attitude "
            "stream rate to at least its position stream rate"
        )

    def _check_interval(self, index: int, stamp_ns: int, max_gap_ns: int) -> None:
        """Raise unless samples `index - 1` and `index` exist, at most `max_gap_ns` apart."""
        name = f"transform from '{self.parent_frame}' to '{self.child_frame}'"
        if not self.stamps_ns:
            raise FrameError(f"no valid {name} was received")
        if index in (0, len(self.stamps_ns)):
            error_type = FrameError if index else MissedPoseError
            relation = "ends before" if index else "starts after"
            offset_s = to_seconds(abs(stamp_ns - self.stamps_ns[-1 if index else 0]))
            raise error_type(
                f"the {name} {relation} the image's stamp {format_stamp(stamp_ns)} s, by "
                f"{offset_s:.3f} s: check that it is still published, on the camera's clock"
            )
        gap_ns = self.stamps_ns[index] - self.stamps_ns[index - 1]
        if gap_ns > max_gap_ns:
            raise MissedPoseError(
                f"cannot interpolate the {name} at {format_stamp(stamp_ns)} s: the gap between "
                f"samples is {to_seconds(gap_ns):.3f} s, and max_pose_gap is "
                f"{to_seconds(max_gap_ns):g} s"
            )


def _make_sample(stamp_ns: int, values: tuple[float, ...], previous: _Sample | None) -> _Sample:
    if previous is None or values == previous.values:
        return _Sample(values, stamp_ns)
    if values[3:] == previous.values[3:]:
        return previous._replace(values=values)
    quaternion, opposite = values[3:], [-value for value in values[3:]]
    chord = min(
        math.dist(quaternion, previous.values[3:]), math.dist(opposite, previous.values[3:])
    )
    rate = 2 * chord / to_seconds(stamp_ns - previous.attitude_stamp_ns)  # for small angles
    sustained_rate = max(rate, previous.step_rate_rad_s) if previous.step_rate_rad_s else 0.0
    return _Sample(values, stamp_ns, rate, sustained_rate)


def _interpolate_pose(start: Array, end: Array, fraction: float) -> Array:
    """Interpolate position linearly and rotation spherically. SciPy's Slerp is 10 times slower."""
    cosine = float(start[3:] @ end[3:])
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-6)
    quaternion = math.sin((1 - fraction) * angle) * start[3:]
    quaternion += math.copysign(math.sin(fraction * angle), cosine) * end[3:]
    return np.concatenate([start[:3] + fraction * (end[:3] - start[:3]), quaternion / angle])
