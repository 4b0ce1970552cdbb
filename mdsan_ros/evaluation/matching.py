"""Associate tracks with the ground truth, to select the estimates that are scored."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mdsan_ros.evaluation.metrics import StateSeries
from mdsan_ros.evaluation.row_buffer import RowBuffer
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import BearingMeasurement, Target

_BEARING_GATE_RAD = np.radians(3)  # widened by the target's angular size


class _LoggedBearing(NamedTuple):
    """The fields of a BearingMeasurement that matching uses."""

    direction: Array
    angle: float


def find_matching_track(
    true_position_m: Array, measurements: Mapping[int, BearingMeasurement | _LoggedBearing]
) -> int | None:
    """Return the id of the track whose bearing is nearest to the true one, within the gate.

    Range is ignored, so that a wrong range counts as an error and not as a miss.
    """
    true_direction = true_position_m / np.linalg.norm(true_position_m)
    errors_rad = {}
    for track_id, measurement in measurements.items():
        error_rad = np.arccos(min(true_direction @ measurement.direction, 1.0))
        if error_rad < _BEARING_GATE_RAD + measurement.angle:
            errors_rad[track_id] = error_rad
    return min(errors_rad, key=errors_rad.__getitem__, default=None)


class BearingLog:
    """Every track's bearings, stored until the ground truth has been read to its end."""

    def __init__(self) -> None:
        self._rows = RowBuffer(6)  # frame index, track id, angle, direction

    def add(self, frame_index: int, track_id: int, measurement: BearingMeasurement | None) -> None:
        """Store a measurement, if there is one. `frame_index` must not decrease."""
        if measurement is not None:
            self._rows.append((frame_index, track_id, measurement.angle), measurement.direction)

    def match_tracks(self, true_states: Array) -> Array:
        """Return, for (n, 6) true states, the (n,) matching track ids, with NaN for no match."""
        track_ids = np.full(len(true_states), np.nan)
        for frame_index, rows in groupby(self._rows.to_array(), lambda row: int(row[0])):
            bearings = {int(row[1]): _LoggedBearing(row[3:], row[2]) for row in rows}
            track_ids[frame_index] = find_matching_track(true_states[frame_index, :3], bearings)
        return track_ids


class EstimateLog:
    """One estimator's states of every track."""

    def __init__(self) -> None:
        self._keys = RowBuffer(2, np.int32)  # frame index, track id
        self._values = RowBuffer(12, np.float32)  # state, standard deviations

    def add(self, frame_index: int, targets: list[Target]) -> None:
        """Store the targets of one frame."""
        for target in targets:
            sigmas = np.sqrt(target.covariance.diagonal())
            self._keys.append((frame_index, target.id))
            self._values.append(target.position_m, target.velocity_mps, sigmas)

    def to_series(self, times_s: Array, true_states: Array, matched_ids: Array) -> StateSeries:
        """Select each frame's estimate by `matched_ids`, and count the others as false tracks."""
        frame_indices, track_ids = self._keys.to_array().T
        is_target = matched_ids[frame_indices] == track_ids
        has_truth = np.isfinite(true_states[frame_indices, 0])
        rows = np.full((len(true_states), 12), np.nan, np.float32)
        rows[frame_indices[is_target]] = self._values.to_array()[is_target]
        false_track_count = int((has_truth & ~is_target).sum())
        return StateSeries(times_s, true_states, rows[:, :6], rows[:, 6:], false_track_count)
