"""Held-out scores of a model directory, before and after adaptation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdsan_ros.evaluation.comparison import compare_estimators
from mdsan_ros.evaluation.metrics import compute_metrics, concatenate_series
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay, ReplayOptions
from mdsan_ros.simulation.recording import write_flight
from mdsan_ros.simulation.world import World
from mdsan_ros.training.adaptation.pseudo_labels import LabeledFrame, label_flight
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.meshes import AirframeSampler

_FALSE_TRACK_COST = 5  # in frames with the drone detected
_FLIGHT_DURATION_S, _FLIGHT_RATE_HZ, _FLIGHT_RANGE_SPANS = 6, 10, 13


@dataclass(frozen=True)
class ValidationResult:
    """Scores on held-out frames. False tracks are too rare for those, so all frames count."""

    position_errors_m: Array  # of each held-out frame; NaN where the drone was missed
    log_range_errors: Array  # likewise
    false_tracks_per_frame: float

    @property
    def coverage(self) -> float:
        return float(np.isfinite(self.position_errors_m).mean())

    @property
    def detection_score(self) -> float:
        """The score that selects between two detectors. Higher is better."""
        return self.coverage - _FALSE_TRACK_COST * self.false_tracks_per_frame

    @property
    def rms_log_range_error(self) -> float:
        """Zero if the drone was never found."""
        errors = self.log_range_errors[np.isfinite(self.log_range_errors)]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else 0.0

    def compute_error_ratio(self, reference: "ValidationResult") -> float:
        """Return the mean position error over that of `reference`, on the frames that both cover.

        It is 1 without such frames.
        """
        is_shared = np.isfinite(self.position_errors_m + reference.position_errors_m)
        reference_m = reference.position_errors_m[is_shared].sum()
        return float(self.position_errors_m[is_shared].sum() / reference_m) if reference_m else 1.0


def validate_on_flight(
    path: Path,
    replay_options: ReplayOptions,
    parameters: Parameters,
    *,
    hover_position_m: Array | None,
    held_out_start_s: float,
) -> ValidationResult:
    """Score the models on the adaptation flight, ignoring any external detections."""
    parameters = replace(parameters, boxes_topic="")
    replay = Replay(path, parameters, replace(replay_options, boxes_path=None))
    labels = label_flight(replay, parameters, hover_position_m=hover_position_m)
    frames = [frame for frame in labels.frames if np.isfinite(frame.true_position_m).all()]
    held_out_frames = [frame for frame in frames if frame.time_s >= held_out_start_s]
    errors = [_compute_errors(frame, parameters.target_size) for frame in held_out_frames]
    position_errors_m, log_range_errors = np.transpose(errors)
    false_tracks_per_frame = float(np.mean([frame.false_track_count for frame in frames]))
    return ValidationResult(position_errors_m, log_range_errors, false_tracks_per_frame)


def write_validation_flights(
    config: TrainingConfig, sample_airframe: AirframeSampler, size_m: float
) -> list[Path]:
    """Simulate one to six flights of the airframe, as bags in the checkpoint directory."""
    rng, paths = config.make_rng("validation"), []
    for seed in range(config.scale_count(per_minute=1, min_count=1, max_count=6)):
        range_m = _FLIGHT_RANGE_SPANS * size_m
        world = World.create("random", _FLIGHT_DURATION_S, seed, size_m=size_m, range_m=range_m)
        paths.append(config.checkpoint_directory / f"flight_{seed}")
        write_flight(replace(world, airframes=[sample_airframe(rng)]), _FLIGHT_RATE_HZ, paths[-1])
    return paths


def validate_on_simulation(paths: Sequence[Path], parameters: Parameters) -> ValidationResult:
    """Score the models on every frame of the bags from `write_validation_flights`."""
    series = concatenate_series(
        [
            compare_estimators(Replay(path, Parameters()), {"mdsan": parameters})["mdsan"]
            for path in paths
        ]
    )
    ranges_m, true_ranges_m = (
        np.linalg.norm(states[:, :3], axis=1) for states in (series.estimate, series.truth)
    )
    return ValidationResult(
        series.position_error_m,
        np.log(ranges_m / true_ranges_m),
        compute_metrics(series).false_tracks_per_frame,
    )


def _compute_errors(frame: LabeledFrame, size_m: float) -> tuple[float, float]:
    """Return the position error, and the log range error at `size_m` instead of a learned size."""
    if frame.observation is None:
        return np.nan, np.nan
    target, true_range_m = frame.observation.target, np.linalg.norm(frame.true_position_m)
    return (
        float(np.linalg.norm(target.position_m - frame.true_position_m)),
        float(np.log(target.range_m * size_m / target.size_m / true_range_m)),
    )
