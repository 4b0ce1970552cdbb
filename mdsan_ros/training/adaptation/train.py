"""Fine-tune the networks to one airframe, from a flight's samples or from its mesh."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdsan_ros.datasets.yolo import DetectionSample
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.training.adaptation.dataset import FlightDataset, MixedCrops
from mdsan_ros.training.config import FINE_TUNING_LEARNING_RATE_SCALE, TrainingConfig
from mdsan_ros.training.mdsan.crop_samples import CropSample
from mdsan_ros.training.mdsan.dataset import SyntheticCrops
from mdsan_ros.training.mdsan.model import Encoder, encode_crops
from mdsan_ros.training.mdsan.train import (
    build_initial_encoder,
    train_encoder,
    train_mdsan,
    train_temporal_network,
)
from mdsan_ros.training.meshes import AirframeSampler

# The detector has already found this drone, so it needs little time and small steps.
_DETECTOR_TIME_FRACTION = 0.2
_DETECTOR_LEARNING_RATE_SCALE = 0.05


def fine_tune_on_mesh(config: TrainingConfig, sample_airframe: AirframeSampler) -> None:
    """Fine-tune MDSAN only.

    A detector that is fine-tuned on renderings has more false positives in real rooms, which
    simulated validation flights cannot reveal.
    """
    config = replace(config, learning_rate_scale=FINE_TUNING_LEARNING_RATE_SCALE)
    train_mdsan(replace(config, sample_airframe=sample_airframe))


def fine_tune_on_flight(config: TrainingConfig, flight: FlightDataset) -> None:
    """Fine-tune the detector, then MDSAN, and write them to the output directory."""
    fine_tune_detector(config.scale_budget(_DETECTOR_TIME_FRACTION), flight)
    fine_tune_mdsan(config.scale_budget(1 - _DETECTOR_TIME_FRACTION), flight)


def fine_tune_detector(config: TrainingConfig, flight: FlightDataset) -> None:
    from mdsan_ros.training.detector.train import train_detector  # Ultralytics is slow to import

    config = replace(config, learning_rate_scale=_DETECTOR_LEARNING_RATE_SCALE)
    images = [DetectionSample(sample.image, sample.box[None]) for sample in flight.samples]
    train_detector(config, images, extra_backgrounds=flight.background_patches)


def fine_tune_mdsan(config: TrainingConfig, flight: FlightDataset) -> None:
    config = replace(config, learning_rate_scale=FINE_TUNING_LEARNING_RATE_SCALE)
    initial_errors = compute_log_span_errors(build_initial_encoder(config), flight.samples)
    span_bias = float(np.exp(-np.median(initial_errors)))
    crops = MixedCrops(flight, SyntheticCrops(config), span_bias)

    encoder = train_encoder(config, crops.sample_crop, span_bias)
    calibration_errors = compute_log_span_errors(encoder, crops.calibration_samples)
    log_span_sigma = float(np.sqrt(np.mean(calibration_errors**2)))
    sample_sequence = partial(crops.sample_sequence, log_span_sigma=log_span_sigma)
    train_temporal_network(config, encoder, sample_sequence)


def compute_log_span_errors(encoder: Encoder, samples: Sequence[CropSample]) -> Array:
    """Return log(predicted span / labeled span) for the crop of each sample's box."""
    crops, targets = zip(*(sample.extract_crop(sample.box) for sample in samples), strict=True)
    _, corrections, _ = encode_crops(encoder, np.stack(crops))
    return corrections[:, 0] - np.array(targets)[:, 0]
