"""Labeled inputs of the temporal network, from the filter and the window that inference uses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mdsan_ros.estimation.bearing import apply_box_correction
from mdsan_ros.estimation.motion_prior import MotionPrior
from mdsan_ros.estimation.sliding_window import WINDOW_CLASSES, EncodedCrop, WindowFeatures
from mdsan_ros.estimation.target_size import ASSUMED_SIZE, SizeEstimate
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import BearingMeasurement
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.training.mdsan.model import Encoder, encode_crops


class TrackObservation(NamedTuple):
    time_s: float
    measurement: BearingMeasurement
    crop: Array


@dataclass(frozen=True)
class EncodedTrack:
    """One track, with the encoder's outputs for each observation."""

    times_s: tuple[float, ...]
    measurements: tuple[BearingMeasurement, ...]
    crops: tuple[EncodedCrop, ...]
    get_true_state: Callable[[Array], Array]  # (n,) seconds to (n, 6) spans and spans per second
    get_observer_state: Callable[[Array], Array] | None = None  # in meters; None if unknown
    size: SizeEstimate = ASSUMED_SIZE  # as the estimator has it, which may be wrong


@dataclass(frozen=True)
class WindowSample:
    time_s: float
    features: WindowFeatures
    target: Array  # (pooled steps, 6): the true correction of the features' prior


def encode_track(
    observations: Sequence[TrackObservation],
    encoder: Encoder,
    get_true_state: Callable[[Array], Array],
) -> EncodedTrack:
    """Run the encoder on the crop of each observation."""
    times_s, measurements, crops = zip(*observations, strict=True)
    encoded_crops = tuple(map(EncodedCrop, *encode_crops(encoder, np.stack(crops))))
    return EncodedTrack(times_s, measurements, encoded_crops, get_true_state)


def generate_windows(track: EncodedTrack, variant: str) -> Iterator[WindowSample]:
    """Yield the window that ends at each observation."""
    window, times_s = WINDOW_CLASSES[variant](), np.array(track.times_s)
    get_observer_state = track.get_observer_state
    observer_states = get_observer_state(times_s) if get_observer_state else [None] * len(times_s)
    prior, previous_time_s = None, 0.0
    for time_s, measurement, crop, observer_state in zip(
        times_s, track.measurements, track.crops, observer_states, strict=True
    ):
        position = apply_box_correction(measurement, crop.correction)
        if prior:
            prior.predict(time_s - previous_time_s, observer_state, track.size)
            prior.filter.update(position, crop.noise_scale)
        else:
            prior = MotionPrior(position, observer_state, track.size)
        previous_time_s = time_s
        features = window.add(to_nanoseconds(time_s), measurement, position, crop, prior)

        ages_s = window.step_ages_s
        true_states = track.get_true_state(time_s - ages_s)
        # The labels are as seen by an observer that keeps its newest velocity.
        if get_observer_state and observer_state is not None and variant == "ours":
            deviations = get_observer_state(time_s - ages_s) - observer_state
            deviations[:, :3] += ages_s[:, None] * observer_state[3:]
            true_states = true_states + deviations / track.size.meters
        target = true_states @ features.world_from_state / features.range_spans - features.prior
        target[:, :3] += ages_s[:, None] * features.prior[3:]  # the prior moves in a straight line
        yield WindowSample(time_s, features, target)


def stack_windows(samples: Sequence[WindowSample]) -> dict[str, Tensor]:
    """Return the network's inputs and `target`, with one row for each sample."""
    columns = {
        "visual": np.array([sample.features.visual for sample in samples], np.float16),
        "physical": np.array([sample.features.physical for sample in samples], np.float32),
        "geometric": np.array([sample.features.geometric for sample in samples], np.float32),
        "target": np.array([sample.target for sample in samples], np.float32),
    }
    return {name: torch.from_numpy(column) for name, column in columns.items()}
