"""The training split of a labeled flight, and its mixture with synthetic samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mdsan_ros.errors import ArgumentError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.trajectories import sample_smooth_noise
from mdsan_ros.training.adaptation.pseudo_labels import PseudoLabelSet
from mdsan_ros.training.mdsan.crop_samples import CropSample, augment_sample
from mdsan_ros.training.mdsan.dataset import SyntheticCrops, Viewpoint

_MIN_OBSERVATION_COUNT = 40
_HELD_OUT_FRACTION = 0.2
_MAX_SIZE_RATIO = 1.5
_CALIBRATION_FRACTION = 0.15  # of the training split; the encoder does not train on it
_REAL_CROP_PROBABILITY = 0.7  # synthetic crops prevent catastrophic forgetting
# One flight shows few viewpoints, so synthetic sequences calibrate the sigmas for the others.
_REAL_SEQUENCE_PROBABILITY = 0.25


@dataclass(frozen=True)
class FlightDataset:
    """The part of a flight before `held_out_start_s`."""

    target_size_m: float
    times_s: Array  # of each sample
    samples: list[CropSample]
    background_patches: list[Array]
    held_out_start_s: float


def build_flight_dataset(labels: PseudoLabelSet, target_size_m: float) -> FlightDataset:
    """Hold out the last fifth of the observations, and label the others.

    With a `target_size_m` of 0, the size is the median that the true ranges imply.
    """
    rows = [
        (frame.time_s, frame.observation, float(np.linalg.norm(frame.true_position_m)))
        for frame in labels.frames
        if frame.observation
    ]
    if len(rows) < _MIN_OBSERVATION_COUNT:
        raise ArgumentError(
            f"the drone was detected unclipped at its true bearing in {len(rows)} frames, and "
            f"adapt needs {_MIN_OBSERVATION_COUNT}: fly longer or closer, or provide its boxes",
            "boxes",
        )
    training_count = int((1 - _HELD_OUT_FRACTION) * len(rows))
    held_out_start_s, rows = rows[training_count][0], rows[:training_count]

    implied_sizes_m = [
        observation.target.size_m * range_m / observation.target.range_m
        for _, observation, range_m in rows
    ]
    size_m = _resolve_target_size_m(target_size_m, float(np.median(implied_sizes_m)))
    training_frames = [frame for frame in labels.frames if frame.time_s < held_out_start_s]
    return FlightDataset(
        size_m,
        np.array([time_s for time_s, _, _ in rows]),
        [observation.make_crop_sample(range_m / size_m) for _, observation, range_m in rows],
        [patch for frame in training_frames for patch in frame.background_patches],
        held_out_start_s,
    )


class MixedCrops:
    """A flight's real samples, mixed with synthetic ones.

    `span_bias` is the real airframe's true span over the span that the initial encoder predicts.
    Synthetic labels are scaled by it, or the encoder would tie the bias to the flight's background.
    """

    def __init__(self, flight: FlightDataset, synthetic: SyntheticCrops, span_bias: float) -> None:
        self._flight, self._synthetic, self._span_bias = flight, synthetic, span_bias
        self._encoder_sample_count = int((1 - _CALIBRATION_FRACTION) * len(flight.samples))
        self.calibration_samples = flight.samples[self._encoder_sample_count :]

    def sample_crop(self, rng: np.random.Generator) -> CropSample:
        """Sample an input of the encoder, never from `calibration_samples`."""
        if rng.random() < _REAL_CROP_PROBABILITY:
            index = rng.integers(self._encoder_sample_count)
            return augment_sample(self._flight.samples[index], rng)
        return self._synthetic.sample_crop(rng).scale_span_label(self._span_bias)

    def sample_sequence(
        self, viewpoints: Sequence[Viewpoint], rng: np.random.Generator, *, log_span_sigma: float
    ) -> Iterator[CropSample]:
        """Yield consecutive real samples, or a synthetic sequence from these viewpoints.

        The encoder has overfitted to the real samples, so their labels drift by `log_span_sigma`,
        its error on `calibration_samples`.
        """
        if rng.random() >= _REAL_SEQUENCE_PROBABILITY:
            for sample in self._synthetic.sample_sequence(viewpoints, rng):
                yield sample.scale_span_label(self._span_bias)
            return
        flight, times_s = self._flight, np.array([viewpoint.time_s for viewpoint in viewpoints])
        flight_times_s = rng.choice(flight.times_s) + times_s - times_s.mean()
        indices = np.searchsorted(flight.times_s, flight_times_s).clip(0, len(flight.samples) - 1)
        log_errors = log_span_sigma * sample_smooth_noise(rng, len(times_s), 1, 1.0)[:, 0]
        for index, log_error in zip(indices, log_errors, strict=True):
            yield augment_sample(flight.samples[index], rng).scale_span_label(np.exp(log_error))


def _resolve_target_size_m(configured_m: float, implied_m: float) -> float:
    if configured_m and not 1 / _MAX_SIZE_RATIO < configured_m / implied_m < _MAX_SIZE_RATIO:
        raise ArgumentError(
            f"target_size is {configured_m:g} m, but the flight shows a drone of {implied_m:.2f} "
            f"m, and they may differ by a factor of at most {_MAX_SIZE_RATIO:g}: check "
            "target_size, the calibration and the ground truth",
            "target_size",
        )
    return configured_m or implied_m
