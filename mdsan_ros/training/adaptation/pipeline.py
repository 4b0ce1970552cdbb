"""Adaptation from end to end: label, fine-tune, validate, and write a model directory."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mdsan_ros.errors import ArgumentError
from mdsan_ros.estimation.target_size import MIN_SPAN_LOG_SIGMA, get_span_log_sigma
from mdsan_ros.inference.model_store import (
    MANIFEST,
    PROPOSAL_MODEL,
    list_model_files,
    write_manifest,
)
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay, ReplayOptions
from mdsan_ros.training.adaptation.dataset import build_flight_dataset
from mdsan_ros.training.adaptation.hard_negatives import HardNegativeMiner
from mdsan_ros.training.adaptation.pseudo_labels import label_flight
from mdsan_ros.training.adaptation.train import fine_tune_on_flight, fine_tune_on_mesh
from mdsan_ros.training.adaptation.validation import (
    ValidationResult,
    validate_on_flight,
    validate_on_simulation,
    write_validation_flights,
)
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.meshes import MESH_SUFFIXES, make_mesh_airframe_sampler

_MAX_DETECTOR_ERROR_RATIO = 1.05  # a detector that finds more must not also raise the error
_SIGMA_INFLATION = 1.25  # the held-out frames are few, correlated, and show few viewpoints


class Decision(NamedTuple):
    """Whether a fine-tuned network is kept, with the scores without and with it."""

    network: str  # "detector" or "mdsan": the prefix of its files
    is_kept: bool
    reference: ValidationResult
    candidate: ValidationResult


@dataclass(frozen=True)
class AdaptationReport:
    target_size_m: float
    validation_set: str  # a description of the held-out data
    before: ValidationResult
    after: ValidationResult
    decisions: list[Decision]
    span_sigma: float  # the calibrated relative error of the range


class _FineTuningResult(NamedTuple):
    target_size_m: float
    validation_set: str
    validate: Callable[[Parameters], ValidationResult]


def adapt_models(
    source_path: Path,
    parameters: Parameters,
    replay_options: ReplayOptions,
    config: TrainingConfig,
    overwrite: bool = False,
) -> AdaptationReport:
    """Fine-tune `parameters.models` to the airframe of a bag or a mesh.

    The output directory of `config` receives every model and the manifest, or nothing. A
    fine-tuned network replaces the initial one only if it scores better on held-out data.
    Checkpoints are temporary, so an interrupted run starts again.
    """
    parameters = replace(parameters, estimator="mdsan", detector_model="")
    initial_paths = [path for path in list_model_files(parameters.models) if path.name != MANIFEST]
    names = [*(path.name for path in initial_paths if path.name != PROPOSAL_MODEL), MANIFEST]
    is_mesh = source_path.suffix.lower() in MESH_SUFFIXES

    # The proposal network is optional: a directory from 0.2.0 gains one only with a new detector.
    staging = stage_outputs(config.output_directory, names, overwrite, pattern=PROPOSAL_MODEL)
    with staging as staging_directory:
        _copy_files(initial_paths, staging_directory)
        config = replace(
            config,
            output_directory=staging_directory,
            checkpoint_directory=staging_directory / "checkpoints",
            initial_models=parameters.models,
        )
        size_m, validation_set, validate = (
            _adapt_to_mesh(source_path, parameters.target_size, config)
            if is_mesh
            else _adapt_to_flight(source_path, parameters, replay_options, config)
        )
        # Each network is scored alone, beside the networks that have been selected so far.
        candidate_directory = staging_directory / "candidates"
        candidate_directory.mkdir()
        for path in list(staging_directory.glob("*.onnx")):
            path.replace(candidate_directory / path.name)
        _copy_files(initial_paths, staging_directory)
        staged = replace(parameters, target_size=size_m, models=str(staging_directory))
        before = after = validate(staged)
        decisions = []
        for network in ("mdsan",) if is_mesh else ("detector", "mdsan"):
            _copy_files(candidate_directory.glob(f"{network}*"), staging_directory)
            candidate = validate(staged)
            is_kept = _is_better(network, candidate, after)
            decisions.append(Decision(network, is_kept, after, candidate))
            if is_kept:
                after = candidate
            else:
                _restore_network(network, initial_paths, staging_directory)

        is_adapted = decisions[-1].is_kept
        min_sigma = MIN_SPAN_LOG_SIGMA if is_adapted else get_span_log_sigma(parameters.models)
        span_sigma = max(min_sigma, _SIGMA_INFLATION * after.rms_log_range_error)
        write_manifest(staging_directory, size_m, span_sigma)
    return AdaptationReport(size_m, validation_set, before, after, decisions, span_sigma)


def _is_better(network: str, candidate: ValidationResult, reference: ValidationResult) -> bool:
    error_ratio = candidate.compute_error_ratio(reference)
    if network == "mdsan":
        return error_ratio < 1
    finds_more = candidate.detection_score > reference.detection_score
    return finds_more and error_ratio <= _MAX_DETECTOR_ERROR_RATIO


def _adapt_to_mesh(path: Path, size_m: float, config: TrainingConfig) -> _FineTuningResult:
    if not size_m:
        raise ArgumentError(
            "a mesh needs target_size: the span in meters across the propeller tips or guards",
            "target_size",
        )
    sample_airframe = make_mesh_airframe_sampler(path, size_m)
    fine_tune_on_mesh(config, sample_airframe)
    bags = write_validation_flights(config, sample_airframe, size_m)
    validation_set = f"{len(bags)} simulated flight(s)"
    return _FineTuningResult(size_m, validation_set, partial(validate_on_simulation, bags))


def _adapt_to_flight(
    path: Path, parameters: Parameters, replay_options: ReplayOptions, config: TrainingConfig
) -> _FineTuningResult:
    replay = Replay(path, parameters, replay_options)
    labels = label_flight(replay, parameters, miner=HardNegativeMiner(parameters))
    flight = build_flight_dataset(labels, parameters.target_size)
    fine_tune_on_flight(config, flight)
    validate = partial(
        validate_on_flight,
        path,
        replay_options,
        hover_position_m=labels.hover_position_m,
        held_out_start_s=flight.held_out_start_s,
    )
    reference = "ground truth" if labels.hover_position_m is None else "triangulation"
    validation_set = f"the last fifth of the flight, which was held out, against {reference}"
    return _FineTuningResult(flight.target_size_m, validation_set, validate)


def _restore_network(network: str, initial_paths: list[Path], directory: Path) -> None:
    for path in directory.glob(f"{network}*.onnx"):
        path.unlink()
    _copy_files((path for path in initial_paths if path.match(f"{network}*.onnx")), directory)


def _copy_files(paths: Iterable[Path], directory: Path) -> None:
    for path in paths:
        shutil.copyfile(path, directory / path.name)
