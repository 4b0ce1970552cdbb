"""The two estimation stages: tracks to bearings, and bearings to metric target states."""

import math
from dataclasses import replace

import numpy as np

from mdsan_ros.estimation.baselines import BASELINE_FILTERS
from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.estimation.ego_motion import EgoMotion
from mdsan_ros.estimation.kalman import FilterNoiseConfig
from mdsan_ros.estimation.main_target import MainTargetSelector
from mdsan_ros.estimation.mdsan import MdsanModel, MdsanTrackEstimator
from mdsan_ros.estimation.target_size import SizeEstimate, SizeEstimator, load_size_prior
from mdsan_ros.estimation.track_filters import BaselineTrackFilter, RelativeTrackFilter, TrackFilter
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.thread_pool import ThreadPool
from mdsan_ros.observations import Bearing, BearingMeasurement, Target, Track, View
from mdsan_ros.parameters import EstimatorParameters, EstimatorType
from mdsan_ros.timestamps import SECOND_NS, to_seconds
from mdsan_ros.validation import check_stamp

# Enough process noise to follow a maneuver. `angle_sigma` is a fraction of a track's first angle.
DEFAULT_NOISE = FilterNoiseConfig(direction_sigma=0.01, angle_sigma=0.1, acceleration_density=0.3)
_SIZE_RETENTION_NS = 10 * SECOND_NS  # longer than the tracker keeps a lost track's id


class _Stage:
    """A stage whose state is valid only while time increases and the world frame is unchanged."""

    def reset(self) -> None:
        self._stamp_ns, self._world_frame = 0, ""

    def _advance_time(self, stamp_ns: int, world_frame: str) -> float:
        """Reset if the state has become invalid, and return the seconds since the last frame."""
        check_stamp(stamp_ns)
        if stamp_ns <= self._stamp_ns or world_frame != self._world_frame:
            self.reset()
        elapsed_s = to_seconds(stamp_ns - self._stamp_ns)
        self._stamp_ns, self._world_frame = stamp_ns, world_frame
        return elapsed_s


class BearingAngleStage(_Stage):
    """Measures each track's direction and angular size, and filters them to a relative state.

    Attributes:
        observer_position_m: The camera's world position (3,) at the last update, as reported.
            None if only its attitude is known.
    """

    def __init__(
        self, parameters: EstimatorParameters, noise_config: FilterNoiseConfig | None = None
    ) -> None:
        self._estimator_type = parameters.estimator
        self._noise_config = noise_config or DEFAULT_NOISE
        self._size_prior = load_size_prior(parameters)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._filters: dict[tuple[int, int], TrackFilter] = {}
        self._ego_motion = EgoMotion()
        self.observer_position_m: Array | None = None

    def set_parameters(self, parameters: EstimatorParameters) -> None:
        """Apply a new size or estimator. The filters restart if either has changed."""
        settings = parameters.estimator, load_size_prior(parameters)
        if settings != (self._estimator_type, self._size_prior):
            self._estimator_type, self._size_prior = settings
            self._filters, self._ego_motion = {}, EgoMotion()

    def update(self, stamp_ns: int, tracks: list[Track], view: View) -> list[Bearing]:
        """Return a bearing for each track that has had an unclipped measurement, in order."""
        elapsed_s = self._advance_time(stamp_ns, view.pose.world_frame)
        self.observer_position_m = view.pose.position_m
        if self._estimator_type is not EstimatorType.MDSAN:  # only the baselines use it here
            self._ego_motion.update(view.pose.position_m, elapsed_s)

        previous_filters, self._filters = self._filters, {}
        bearings = []
        for track in tracks:
            measurement = measure_bearing(track.box, view) if track.measured else None
            if track_filter := previous_filters.get(track.key):
                track_filter.predict(elapsed_s)
                if measurement:
                    track_filter.update(measurement, track.clipped)
            elif measurement and not track.clipped:
                track_filter = self._create_filter(measurement)
            else:
                continue
            self._filters[track.key] = track_filter
            bearings.append(track_filter.make_bearing(track, measurement, view))
        return bearings

    def _create_filter(self, measurement: BearingMeasurement) -> TrackFilter:
        if self._estimator_type is EstimatorType.MDSAN:
            return RelativeTrackFilter(measurement)
        filter_class = BASELINE_FILTERS[self._estimator_type]
        return BaselineTrackFilter(
            measurement, filter_class, self._noise_config, self._size_prior, self._ego_motion
        )


class MdsanStage(_Stage):
    """Refines each bearing's state with MDSAN, and scales it to meters.

    With a baseline estimator it loads no model, and only scales the filter's state.
    """

    def __init__(self, parameters: EstimatorParameters) -> None:
        self._pool = ThreadPool(parameters.threads)
        self._model: MdsanModel | None = None
        self._size_prior = load_size_prior(parameters, uses_network=True)
        self.reset()
        self.set_parameters(parameters)

    @property
    def provider(self) -> str | None:
        """The execution provider, or None if no model is loaded."""
        return self._model.provider if self._model else None

    def reset(self) -> None:
        super().reset()
        self._estimators: dict[tuple[int, int], MdsanTrackEstimator] = {}
        self._size_estimators: dict[tuple[int, int], SizeEstimator] = {}
        self._measured_stamps_ns: dict[tuple[int, int], int] = {}
        self._ego_motion = EgoMotion()
        self._selector = MainTargetSelector()

    def set_parameters(self, parameters: EstimatorParameters) -> None:
        """Apply all but `threads`, and `models` and `provider` once a model is loaded.

        A new size discards the learned ones.
        """
        size_prior = load_size_prior(parameters, uses_network=True)
        if parameters.estimator is not EstimatorType.MDSAN:
            self._model = None
        elif self._model is None:
            self._model = MdsanModel(parameters.models, parameters.provider)
        if size_prior != self._size_prior:
            self._size_prior, self._estimators, self._size_estimators = size_prior, {}, {}
        self._attitude_variance = math.radians(parameters.attitude_sigma) ** 2
        self._target_id = parameters.target_id

    def update(
        self,
        stamp_ns: int,
        bearings: list[Bearing],
        observer_position_m: Array | None,
        world_frame: str,
    ) -> list[Target]:
        """Return a target for each bearing: the main target, then the others in order.

        `observer_position_m` is the camera's reported world position (3,), or None if unknown.
        """
        elapsed_s = self._advance_time(stamp_ns, world_frame)
        self._ego_motion.update(observer_position_m, elapsed_s)
        self._record_measurements(bearings)
        previous_estimators, self._estimators = self._estimators, {}

        def estimate_target(bearing: Bearing) -> Target:
            if self._model is None or bearing.size_m is not None:
                size = self._get_baseline_size(bearing)
                return self._make_target(bearing, bearing.state, bearing.covariance, size)
            key = bearing.track.key
            estimator = self._estimators[key] = previous_estimators.get(key) or MdsanTrackEstimator(
                self._model, self._size_estimators.setdefault(key, SizeEstimator(self._size_prior))
            )
            estimate = estimator.update(stamp_ns, elapsed_s, bearing, self._ego_motion.state)
            return self._make_target(bearing, *estimate, estimator.size_estimator.size)

        targets = self._pool.map_items(estimate_target, bearings)
        if observer_position_m is not None:
            targets = [self._add_world_state(target, observer_position_m) for target in targets]
        return self._selector.sort_targets(targets, self._target_id)

    def _record_measurements(self, bearings: list[Bearing]) -> None:
        """Note each track's last measurement, and forget the tracks that cannot return."""
        stamps_ns = self._measured_stamps_ns
        keys = {bearing.track.key for bearing in bearings}
        for key in stamps_ns.keys() - keys:
            if self._stamp_ns - stamps_ns[key] > _SIZE_RETENTION_NS:
                del stamps_ns[key]
                self._size_estimators.pop(key, None)
        for bearing in bearings:
            if bearing.measurement or bearing.track.key not in stamps_ns:
                stamps_ns[bearing.track.key] = self._stamp_ns

    def _add_world_state(self, target: Target, observer_position_m: Array) -> Target:
        """The error of the observer's velocity is in the relative velocity, and cancels here."""
        ego_covariance = np.diag([0, 0, 0, 1, 1, 1]) * self._ego_motion.velocity_variance
        return replace(
            target,
            covariance=target.covariance + ego_covariance,
            world_position_m=observer_position_m + target.position_m,
            world_velocity_mps=self._ego_motion.velocity_mps + target.velocity_mps,
            world_covariance=target.covariance,
        )

    def _get_baseline_size(self, bearing: Bearing) -> SizeEstimate:
        if bearing.size_m is None:
            return self._size_prior
        # A filter's size can collapse while its variance falls, so the prior bounds the sigma.
        sigma_m = max(bearing.size_sigma_m, self._size_prior.sigma_m)
        return SizeEstimate(bearing.size_m, sigma_m / bearing.size_m, self._size_prior.source)

    def _make_target(
        self, bearing: Bearing, state: Array, covariance: Array, size: SizeEstimate
    ) -> Target:
        """Scale a state from spans to meters, adding the uncertainty of size and attitude."""
        covariance = covariance + size.log_sigma**2 * np.outer(state, state)
        for block in (slice(0, 3), slice(3, 6)):
            vector = state[block]
            lateral_projection = (vector @ vector) * np.eye(3) - np.outer(vector, vector)
            covariance[block, block] += self._attitude_variance * lateral_projection
        return Target(
            id=bearing.track.id,
            position_m=size.meters * state[:3],
            velocity_mps=size.meters * state[3:],
            covariance=size.meters**2 * covariance,
            size_m=size.meters,
            size_sigma_m=size.sigma_m,
            size_source=size.source,
            measured=bearing.measurement is not None,
            stamp_ns=self._stamp_ns,
            score=bearing.track.score,
            age_s=to_seconds(self._stamp_ns - bearing.track.created_ns),
            coast_time_s=to_seconds(self._stamp_ns - self._measured_stamps_ns[bearing.track.key]),
        )
