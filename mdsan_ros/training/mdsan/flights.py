"""The temporal network's dataset: short random flights, rendered and detected frame by frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mdsan_ros.detection.detections import intersection_over_smaller
from mdsan_ros.errors import MdsanError
from mdsan_ros.estimation.bearing import apply_box_correction
from mdsan_ros.estimation.target_size import SizeEstimate
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_MARGIN, crop_target
from mdsan_ros.geometry.line_of_sight import compute_line_of_sight_frame
from mdsan_ros.observations import BearingMeasurement, SizeSource
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.recorded_paths import read_recorded_path
from mdsan_ros.simulation.trajectories import sample_smooth_noise
from mdsan_ros.tracking.detector import Detector
from mdsan_ros.training.augmentation import perturb_box, sample_box_error
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.mdsan.crop_samples import CropSample
from mdsan_ros.training.mdsan.dataset import SequenceSampler, Viewpoint
from mdsan_ros.training.mdsan.model import Encoder
from mdsan_ros.training.mdsan.motion import (
    DURATION_S,
    MAX_RANGE_SPANS,
    MIN_RANGE_SPANS,
    TrajectoryPair,
    sample_trajectory_pair,
    vary_range,
)
from mdsan_ros.training.mdsan.windows import (
    EncodedTrack,
    TrackObservation,
    encode_track,
    generate_windows,
    stack_windows,
)
from mdsan_ros.training.parallel import generate_within_budget

_RATE_PROBABILITIES = {4: 0.04, 5: 0.28, 10: 0.33, 15: 0.12, 20: 0.04, 30: 0.18, 60: 0.01}  # by Hz
_PAPER_RATE_HZ = 30  # the paper's window counts frames, so it suits one camera rate only
# The detector's errors correlate with the encoder's, so only its own boxes calibrate the sigmas.
# The other flights keep their perturbed boxes, and represent external detectors.
_REDETECTION_PROBABILITY = 0.75
_MIN_REDETECTION_OVERLAP = 0.5
_MAX_WINDOW_RATE_HZ = 8
_VARIATION_COUNT = 4  # rendering is the slow part, so each flight is reused at other ranges
_ATTITUDE_ONLY_PROBABILITY = 0.25
_SIZE_LOG_SIGMAS = (0.03, 0.05, 0.09, 0.09, 0.3, 0.8)
_MAX_RANGE_RATIO = 3.0  # within a flight, so that the target stays large enough to detect
_PARTIAL_WINDOW_WEIGHT = 0.7  # most of a real track has a full window
_CAMERA_RIGHT = np.array([0.0, -1, 0])


@dataclass(frozen=True)
class SimulatedFlight:
    trajectories: TrajectoryPair
    rate_hz: float
    observations: list[TrackObservation]  # of the frames in which the target was detected


def build_window_dataset(
    config: TrainingConfig, encoder: Encoder, sample_sequence: SequenceSampler, variant: str
) -> dict[str, Tensor]:
    """Return the stacked windows of as many flights as the budget allows.

    Worker processes render the flights and run the output directory's detector on the CPU. This
    process runs the encoder, which may be on a GPU.
    """
    parameters = Parameters(models=str(config.output_directory), provider="cpu", threads=1)
    recorded_paths = [
        read_recorded_path(path)
        for directory in config.flight_directories
        for path in sorted(directory.glob("*.csv"))
    ]
    detector = Detector(parameters.detector)
    flights = generate_within_budget(
        partial(simulate_flight, detector, sample_sequence, variant, recorded_paths),
        config,
        "flights",
        time_fraction=0.3,
        samples_per_step=0.15,
        min_count=6,
    )
    rng = config.make_rng("windows")
    window_sets: list[dict[str, Tensor]] = []
    for flight in flights:
        if flight.observations:
            get_true_state = flight.trajectories.compute_relative_state
            track = encode_track(flight.observations, encoder, get_true_state)
            window_sets += sample_windows(track, flight.trajectories, flight.rate_hz, variant, rng)
    if not window_sets:
        raise MdsanError("the detector found no target in any simulated flight")
    return {name: torch.cat([columns[name] for columns in window_sets]) for name in window_sets[0]}


def sample_windows(
    track: EncodedTrack,
    trajectories: TrajectoryPair,
    rate_hz: float,
    variant: str,
    rng: np.random.Generator,
) -> Iterator[dict[str, Tensor]]:
    """Yield stacked windows of the flight, and of its variations in range and in ego-motion."""
    probability = min(1.0, _MAX_WINDOW_RATE_HZ / rate_hz)
    for index in range(_VARIATION_COUNT if variant == "ours" else 1):
        varied_track = track
        if variant == "ours":
            varied = vary_range(trajectories, rng) if index else trajectories
            varied_track = _transfer_track(track, trajectories, varied, rng)
        windows = [
            window
            for window in generate_windows(varied_track, variant)
            if rng.random() < probability * (1 if window.time_s > 1 else _PARTIAL_WINDOW_WEIGHT)
        ]
        if windows:
            yield stack_windows(windows)


def simulate_flight(
    detector: Detector,
    sample_sequence: SequenceSampler,
    variant: str,
    recorded_paths: Sequence[Array],
    rng: np.random.Generator,
) -> SimulatedFlight:
    """Sample a camera rate and two trajectories, and observe the target in each frame."""
    rate_hz = _PAPER_RATE_HZ
    if variant == "ours":
        rate_hz = rng.choice(list(_RATE_PROBABILITIES), p=list(_RATE_PROBABILITIES.values()))
    trajectories = sample_trajectory_pair(rng, recorded_paths)
    times_s = _sample_frame_times(rate_hz, rng)
    ranges_spans = trajectories.compute_range_spans(times_s)
    max_range_spans = _MAX_RANGE_RATIO * np.quantile(ranges_spans, 0.2)
    times_s = times_s[(ranges_spans > MIN_RANGE_SPANS) & (ranges_spans < max_range_spans)]
    if len(times_s) == 0:
        return SimulatedFlight(trajectories, rate_hz, [])
    observations = _observe_target(trajectories, times_s, detector, sample_sequence, rng)
    return SimulatedFlight(trajectories, rate_hz, list(observations))


def _transfer_track(
    track: EncodedTrack, original: TrajectoryPair, varied: TrajectoryPair, rng: np.random.Generator
) -> EncodedTrack:
    """Return the track on the `varied` trajectories, with the same errors in spans and in scale.

    The labels are in the encoder's apparent spans. Its steady bias on an airframe cannot be told
    from a wrong size, so the size's sigma covers it, and the network does not memorize it.
    """
    times_s = np.array(track.times_s)
    true_positions = original.compute_relative_state(times_s)[:, :3]
    true_ranges, ranges = (pair.compute_range_spans(times_s) for pair in (original, varied))
    corrections = (crop.correction for crop in track.crops)
    measured = np.array(list(map(apply_box_correction, track.measurements, corrections)))
    range_bias = np.median(np.linalg.norm(measured, axis=1) / true_ranges)

    indices = np.flatnonzero((ranges > MIN_RANGE_SPANS) & (ranges < MAX_RANGE_SPANS))
    measurements = []
    for index in indices:
        measurement, ratio = track.measurements[index], true_ranges[index] / ranges[index]
        true_ray = true_positions[index] / true_ranges[index]
        ray = true_ray + ratio * (measurement.direction - true_ray)
        measurements.append(
            BearingMeasurement(
                ray / np.linalg.norm(ray), ratio * measurement.angle, ratio * measurement.crop_axes
            )
        )
    log_sigma = rng.choice(_SIZE_LOG_SIGMAS)
    size_m = varied.target_size_m / range_bias * np.exp(rng.normal(0, 0.8 * log_sigma))
    return replace(
        track,
        times_s=tuple(times_s[indices]),
        measurements=tuple(measurements),
        crops=tuple(track.crops[index] for index in indices),
        get_true_state=lambda times_s: range_bias * varied.compute_relative_state(times_s),
        get_observer_state=(
            None if rng.random() < _ATTITUDE_ONLY_PROBABILITY else varied.compute_observer_state
        ),
        size=SizeEstimate(size_m, log_sigma, SizeSource.GIVEN),
    )


def _sample_frame_times(rate_hz: float, rng: np.random.Generator) -> Array:
    """Return the times in seconds that remain after frame drops and an occasional occlusion."""
    times_s = np.arange(0, DURATION_S, 1 / rate_hz)
    is_visible = rng.random(len(times_s)) > rng.choice([0, 0, 0.1, 0.3])
    if rng.random() < 0.1:
        is_visible &= np.abs(times_s - rng.uniform(0.5, DURATION_S)) > rng.uniform(0.1, 0.5)
    is_visible[0] = True
    return times_s[is_visible]


def _observe_target(
    trajectories: TrajectoryPair,
    times_s: Array,
    detector: Detector,
    sample_sequence: SequenceSampler,
    rng: np.random.Generator,
) -> Iterator[TrackObservation]:
    viewpoints, world_from_views = [], []
    for time_s, state in zip(times_s, trajectories.compute_relative_state(times_s), strict=True):
        range_spans = float(np.linalg.norm(state[:3]))
        world_from_view = compute_line_of_sight_frame(state[:3] / range_spans, _CAMERA_RIGHT)
        view_from_body = world_from_view.T @ trajectories.target.world_from_body(time_s)
        viewpoints.append(Viewpoint(time_s, view_from_body, range_spans))
        world_from_views.append(world_from_view)
    box_errors = _sample_box_error_series(len(times_s), rng)
    uses_detector = rng.random() < _REDETECTION_PROBABILITY
    attitude_sigma_rad = rng.uniform(0, 0.04) ** 2

    for sample, viewpoint, world_from_view, box_error in zip(
        sample_sequence(viewpoints, rng), viewpoints, world_from_views, box_errors, strict=True
    ):
        box = perturb_box(sample.box, box_error)
        if uses_detector:
            best_boxes = detector.redetect_boxes(sample.image, box[None]).boxes[:1]
            overlaps = intersection_over_smaller(best_boxes, sample.box[None])
            if not (overlaps >= _MIN_REDETECTION_OVERLAP).any():
                continue
            box = best_boxes[0]
        ray_noise = rng.normal(0, attitude_sigma_rad, 3)
        measurement = _measure_box(box, sample, world_from_view, viewpoint.range_spans, ray_noise)
        yield TrackObservation(viewpoint.time_s, measurement, crop_target(sample.image, box))


def _sample_box_error_series(frame_count: int, rng: np.random.Generator) -> Array:
    """Sample (frame_count, 3) box errors: a bias, a drift, white noise and rare outliers."""
    bias = 0.6 * sample_box_error(rng)
    drift_sigmas = rng.uniform(0, 0.6) * np.array([0.02, 0.02, 0.07])
    drift = sample_smooth_noise(rng, frame_count, 3, 0.2) * drift_sigmas
    noise_scales = np.where(rng.random((frame_count, 1)) < 0.015, 3.0, rng.uniform(0.05, 0.4))
    return bias + drift + noise_scales * [sample_box_error(rng) for _ in range(frame_count)]


def _measure_box(
    box: Array, sample: CropSample, world_from_view: Array, range_spans: float, ray_noise: Array
) -> BearingMeasurement:
    """Convert a box to world axes, with the camera linearized at the true line of sight."""
    lateral_axes, true_ray = world_from_view[:, :2].T, world_from_view[:, 2]
    rays_per_px = np.linalg.solve(sample.pixels_from_spans.T, lateral_axes) / range_spans
    ray = true_ray + (box[:2] - sample.center_px) @ rays_per_px + ray_noise
    box_axes = box[2:].max() * rays_per_px
    return BearingMeasurement(
        ray / np.linalg.norm(ray), float(np.linalg.norm(box_axes[0])), CROP_MARGIN * box_axes
    )
