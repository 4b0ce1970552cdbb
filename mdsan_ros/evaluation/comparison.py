"""Run several estimators on the same tracks of one bag."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from mdsan_ros.errors import ArgumentError
from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.estimation.kalman import FilterNoiseConfig
from mdsan_ros.estimation.target_size import get_target_size_m
from mdsan_ros.evaluation.matching import BearingLog, EstimateLog
from mdsan_ros.evaluation.metrics import StateSeries
from mdsan_ros.evaluation.truth import GroundTruth
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.messages.frame import Frame
from mdsan_ros.observer import Result, StateEstimator
from mdsan_ros.parameters import ESTIMATORS, Parameters
from mdsan_ros.replay.source import Replay
from mdsan_ros.tracking.detector import Detector


def make_estimator_variants(parameters: Parameters) -> dict[str, Parameters]:
    """Return the parameters of every estimator by name, MDSAN first.

    If the target size is known, each filter also has a variant without it, as published.
    """
    variants = {name: replace(parameters, estimator=name) for name in ESTIMATORS}
    if get_target_size_m(parameters.estimation):
        without_size = replace(parameters, target_size=0, models="")
        for name in ESTIMATORS[1:]:
            variants[f"{name}, no size"] = replace(without_size, estimator=name)
    return variants


def compare_estimators(
    replay: Replay,
    variants: Mapping[str, Parameters],
    on_frame: Callable[[Frame, Array, Result], None] | None = None,
    noise_configs: Mapping[str, FilterNoiseConfig] | None = None,
) -> dict[str, StateSeries]:
    """Return each variant's estimates with the ground truth, one row per frame that has a view.

    Args:
        replay: A recording with ground truth.
        variants: Parameters by name. The first also configures the shared detector.
        on_frame: Called with each such frame, its BGR image and the first variant's result.
        noise_configs: Replacements for the filters' default noise, by `estimator` value.
    """
    first_name, first_parameters = next(iter(variants.items()))
    if not replay.topics.truth:
        raise ArgumentError(
            f"the bag has no ground truth on {first_parameters.truth_topic}: truth_topic must be "
            "the target's PoseStamped or Odometry topic",
            "truth_topic",
        )
    detector = Detector(first_parameters.detector, replay.has_external_detections)
    estimators = {
        name: StateEstimator(parameters.estimation, (noise_configs or {}).get(parameters.estimator))
        for name, parameters in variants.items()
    }
    truth = GroundTruth(replay.transform_buffer)
    replay.on_ground_truth = truth.add_target
    bearing_log = BearingLog()
    estimate_logs = {name: EstimateLog() for name in variants}

    row_index = 0
    for frame, image in replay:
        tracks = detector.update(frame.stamp_ns, image, frame.view, frame.detections)
        if frame.view is None:
            continue
        for name, estimator in estimators.items():
            result = estimator.update(frame.stamp_ns, tracks, frame.view)
            estimate_logs[name].add(row_index, result.targets)
            if on_frame and name == first_name:
                on_frame(frame, image, result)
        for track in tracks:
            bearing_log.add(row_index, track.id, measure_bearing(track.box, frame.view))
        truth.add_frame(frame.stamp_ns, frame.view.pose)
        row_index += 1

    times_s, true_states = truth.get_times_s(), truth.compute_relative_states()
    matched_ids = bearing_log.match_tracks(true_states)
    return {
        name: replace(
            log.to_series(times_s, true_states, matched_ids), flight_starts=truth.get_run_starts()
        )
        for name, log in estimate_logs.items()
    }
