"""The target's true state relative to the camera, interpolated at the image stamps."""

import numpy as np

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.evaluation.row_buffer import RowBuffer
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.locator import CameraPose, convert_to_z_up
from mdsan_ros.geometry.transform_buffer import TransformBuffer
from mdsan_ros.messages.from_ros import TargetState
from mdsan_ros.sync.frame_synchronizer import STAMP_TOLERANCE_NS
from mdsan_ros.timestamps import SECOND_NS, TIME_RESET_THRESHOLD_NS

_MAX_TRANSFORM_GAP_NS = 5 * SECOND_NS  # transforms such as map to odom are slow and late
# An interval between samples is a gap if it exceeds both of these.
_MIN_GAP_NS = SECOND_NS / 10
_MIN_GAP_RATIO = 1.5  # to the median interval


class GroundTruth:
    """Collects the target's true states and the camera's poses during a replay.

    A time reset starts another run, whose images are compared only with its own truth.
    """

    def __init__(self, transform_buffer: TransformBuffer) -> None:
        self._transform_buffer = transform_buffer
        self._truth_frame = ""
        self._target_stamps_ns = RowBuffer(1, np.int64)
        self._target_states = RowBuffer(6)
        self._frame_count = 0
        self._target_arrival_rows = RowBuffer(1, np.int64)  # the frame count at each sample
        self._image_stamps_ns = RowBuffer(1, np.int64)
        self._camera_positions_m = RowBuffer(3)
        self._world_from_truth = RowBuffer(12)  # 3×4 transforms

    def add_target(self, state: TargetState) -> None:
        """Store one sample of the ground truth."""
        self._truth_frame = state.frame_id
        self._target_stamps_ns.append([state.stamp_ns])
        self._target_arrival_rows.append([self._frame_count])
        self._target_states.append(state.position_m, state.velocity_mps)

    def add_frame(self, stamp_ns: int, pose: CameraPose) -> None:
        """Store the camera's pose for one image, which adds a row to the results."""
        position_m = np.full(3, np.nan) if pose.position_m is None else pose.position_m
        world_from_truth = self._lookup_world_from_truth(pose.world_frame, stamp_ns)
        self._frame_count += 1
        self._image_stamps_ns.append([stamp_ns])
        self._camera_positions_m.append(position_m)
        self._world_from_truth.append(*convert_to_z_up(pose.world_frame, world_from_truth)[:3])

    def get_times_s(self) -> Array:
        """Return each image's time since the first, shape (n,). Runs are 1 s apart."""
        intervals_ns = np.diff(self._image_stamps_ns.to_array()[:, 0])
        intervals_ns[intervals_ns < -TIME_RESET_THRESHOLD_NS] = SECOND_NS
        return np.cumsum(np.append(0, intervals_ns)) / SECOND_NS

    def get_run_starts(self) -> tuple[int, ...]:
        """Return the first row of each run."""
        return tuple(int(rows[0]) for rows in _split_runs(self._image_stamps_ns.to_array()[:, 0]))

    def compute_relative_states(self) -> Array:
        """Return (n, 6) target minus camera positions (m) and velocities (m/s), in world axes.

        Unknown values are NaN. Raises MdsanError if no position is known.
        """
        states = self._interpolate_runs()
        if not np.nan_to_num(states[:, 3:]).any():  # an all-zero twist was never filled in
            states[:, 3:] = np.nan
        transforms = self._world_from_truth.to_array().reshape(-1, 3, 4)
        rotated = np.einsum("nij,nkj->kni", transforms[..., :3], states.reshape(-1, 2, 3))
        positions_m = rotated[0] + transforms[..., 3] - self._camera_positions_m.to_array()
        if np.isnan(positions_m).all():
            raise MdsanError(
                "no image has ground truth: it must overlap the images in time and be linked to "
                "their world frame, and the camera's position must be known"
            )
        return np.hstack([positions_m, rotated[1] - self._compute_camera_velocities_mps()])

    def _interpolate_runs(self) -> Array:
        """Return (n, 6) true states. A run of samples belongs to the images it arrived with."""
        image_stamps_ns = self._image_stamps_ns.to_array()[:, 0]
        sample_stamps_ns = self._target_stamps_ns.to_array()[:, 0]
        arrival_rows, run_starts = self._target_arrival_rows.to_array(), self.get_run_starts()
        sample_run_indices = np.zeros(len(sample_stamps_ns), int)
        for samples in _split_runs(sample_stamps_ns):
            median_row = np.median(arrival_rows[samples])
            sample_run_indices[samples] = np.searchsorted(run_starts, median_row, "right") - 1
        states = np.empty((len(image_stamps_ns), 6))
        for run_index, rows in enumerate(_split_runs(image_stamps_ns)):
            in_run = sample_run_indices == run_index
            states[rows] = _interpolate_states(
                sample_stamps_ns[in_run],
                self._target_states.to_array()[in_run],
                image_stamps_ns[rows],
            )
        return states

    def _compute_camera_velocities_mps(self) -> Array:
        positions_m, times_s = self._camera_positions_m.to_array(), self.get_times_s()
        velocities_mps = np.full_like(positions_m, np.nan)
        for rows in _split_runs(self._image_stamps_ns.to_array()[:, 0]):
            if len(rows) > 1:
                velocities_mps[rows] = np.gradient(positions_m[rows], times_s[rows], axis=0)
        return velocities_mps

    def _lookup_world_from_truth(self, world_frame: str, stamp_ns: int) -> Array:
        """Return the 4×4 transform, or NaN if TF does not have it."""
        if self._truth_frame in ("", world_frame):
            return np.eye(4)
        try:
            return self._transform_buffer.lookup_latest_transform(
                world_frame, self._truth_frame, stamp_ns, _MAX_TRANSFORM_GAP_NS
            )
        except FrameError:
            return np.full((4, 4), np.nan)


def _split_runs(stamps_ns: Array) -> list[Array]:
    """Return the indices between time resets."""
    starts = np.flatnonzero(np.diff(stamps_ns) < -TIME_RESET_THRESHOLD_NS) + 1
    return np.split(np.arange(len(stamps_ns)), starts) if len(stamps_ns) else []


def _interpolate_states(sample_stamps_ns: Array, samples: Array, query_stamps_ns: Array) -> Array:
    """Interpolate (m, 6) samples linearly. The result is NaN in gaps and outside the samples."""
    stamps_ns, unique_rows = np.unique(sample_stamps_ns, return_index=True)
    if len(stamps_ns) < 2:
        return np.full((len(query_stamps_ns), 6), np.nan)
    after = np.searchsorted(stamps_ns, query_stamps_ns).clip(1, len(stamps_ns) - 1)
    elapsed_ns = query_stamps_ns - stamps_ns[after - 1]
    remaining_ns = stamps_ns[after] - query_stamps_ns
    interval_ns = elapsed_ns + remaining_ns

    max_interval_ns = max(_MIN_GAP_RATIO * np.median(np.diff(stamps_ns)), _MIN_GAP_NS)
    is_bracketed = (elapsed_ns >= 0) & (remaining_ns >= 0) & (interval_ns <= max_interval_ns)
    is_at_sample = np.minimum(np.abs(elapsed_ns), np.abs(remaining_ns)) <= STAMP_TOLERANCE_NS
    weight = (elapsed_ns / interval_ns).clip(0, 1)[:, None]
    states = (1 - weight) * samples[unique_rows[after - 1]] + weight * samples[unique_rows[after]]
    return np.where((is_bracketed | is_at_sample)[:, None], states, np.nan)
