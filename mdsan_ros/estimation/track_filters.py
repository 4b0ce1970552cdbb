"""Per-track filters of the bearing-angle stage: one interface for all estimator types."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from mdsan_ros.estimation.baselines import BearingAngleFilter, BearingOnlyFilter
from mdsan_ros.estimation.bearing import APPARENT_SPAN, estimate_position_from_box, measure_bearing
from mdsan_ros.estimation.ego_motion import EgoMotion
from mdsan_ros.estimation.kalman import FilterNoiseConfig, RelativeFilter
from mdsan_ros.estimation.target_size import SizeEstimate
from mdsan_ros.observations import Bearing, BearingMeasurement, SizeSource, Track, View

_MIN_SIZE_M = 1e-3


class TrackFilter(Protocol):
    def predict(self, elapsed_s: float) -> None: ...

    def update(self, measurement: BearingMeasurement, is_clipped: bool) -> None: ...

    def make_bearing(
        self, track: Track, measurement: BearingMeasurement | None, view: View
    ) -> Bearing: ...


class RelativeTrackFilter:
    """MDSAN's input filter. It works in spans, and leaves the metric scale to the next stage."""

    def __init__(self, measurement: BearingMeasurement) -> None:
        self._filter = RelativeFilter.from_position(estimate_position_from_box(measurement))

    def predict(self, elapsed_s: float) -> None:
        self._filter.predict(elapsed_s)

    def update(self, measurement: BearingMeasurement, is_clipped: bool) -> None:
        if is_clipped:
            self._filter.update_direction(measurement.direction)
        else:
            self._filter.update(estimate_position_from_box(measurement))

    def make_bearing(
        self, track: Track, measurement: BearingMeasurement | None, view: View
    ) -> Bearing:
        return Bearing(track, measurement, self._filter.state, self._filter.covariance.copy())


class BaselineTrackFilter:
    """Runs a baseline in the world frame, and converts its state to a relative one in spans."""

    def __init__(
        self,
        measurement: BearingMeasurement,
        filter_class: type[BearingOnlyFilter],
        noise_config: FilterNoiseConfig,
        size_prior: SizeEstimate,
        ego_motion: EgoMotion,
    ) -> None:
        """`noise_config.angle_sigma` is a fraction of the first measurement's angle."""
        self._size_prior, self._ego_motion = size_prior, ego_motion
        initial = RelativeFilter.from_position(estimate_position_from_box(measurement))
        state = np.append(size_prior.meters * initial.state, size_prior.meters)
        covariance = np.pad(size_prior.meters**2 * initial.covariance, (0, 1))
        if size_prior.source == SizeSource.ASSUMED:
            covariance += size_prior.log_sigma**2 * np.outer(state, state)
        state[:3] += ego_motion.position_m

        noise_config = replace(
            noise_config, angle_sigma=noise_config.angle_sigma * measurement.angle
        )
        length = filter_class.STATE_LENGTH
        self._filter = filter_class(state[:length], covariance[:length, :length], noise_config)

    def predict(self, elapsed_s: float) -> None:
        self._filter.predict(elapsed_s)

    def update(self, measurement: BearingMeasurement, is_clipped: bool) -> None:
        angle = None if is_clipped else measurement.angle / APPARENT_SPAN
        self._filter.update(self._ego_motion.position_m, measurement.direction, angle)

    def make_bearing(
        self, track: Track, measurement: BearingMeasurement | None, view: View
    ) -> Bearing:
        size_m, size_sigma_m = self._get_size_and_sigma_m()
        ego_state = np.concatenate([self._ego_motion.position_m, self._ego_motion.velocity_mps])
        relative_state = self._filter.state[:6] - ego_state
        covariance = self._filter.covariance[:6, :6] / size_m**2
        # A baseline can drift while its covariance stays small, so add its offset from the box.
        if box_measurement := measurement or measure_bearing(track.box, view):
            box_position_m = self._size_prior.meters * estimate_position_from_box(box_measurement)
            drift = (relative_state[:3] - box_position_m) / size_m
            covariance[:3, :3] += np.outer(drift, drift)
        return Bearing(
            track, measurement, relative_state / size_m, covariance, size_m, size_sigma_m
        )

    def _get_size_and_sigma_m(self) -> tuple[float, float]:
        if isinstance(self._filter, BearingAngleFilter) and self._filter.size_variance > 0:
            return max(self._filter.size_m, _MIN_SIZE_M), np.sqrt(self._filter.size_variance)
        return self._size_prior.meters, self._size_prior.sigma_m
