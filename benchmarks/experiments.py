"""The MDSAN paper's comparison and its ablations (tables 3 to 6), on simulated flights.

python benchmarks/experiments.py [--airframe 8] [--seeds 2] [--steps 400]

As in the paper, one airframe flies in training and in the tests. Every network has the shipped
encoder, and the rest of it is trained from random weights for the same number of steps.
"""

import contextlib
import dataclasses
import io
import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from simulated_flights import (
    DURATION_S,
    FIXED_AIRFRAME_SIZE_M,
    SCENARIOS,
    TUNED_NOISE_CONFIGS,
    build_parser,
    compute_filter_errors,
    create_world,
    list_paper_flights,
    print_row,
    track_target,
)
from torch import nn

from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.estimation.sliding_window import WINDOW_CLASSES
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.observations import BearingMeasurement
from mdsan_ros.training.distributed import DEVICE
from mdsan_ros.training.mdsan.model import TEMPORAL_INPUT_NAMES, Encoder, TemporalNetwork
from mdsan_ros.training.mdsan.train import fit_temporal_network
from mdsan_ros.training.mdsan.windows import (
    EncodedTrack,
    TrackObservation,
    encode_track,
    generate_windows,
    stack_windows,
)
from mdsan_ros.training.onnx_io import load_weights
from mdsan_ros.training.trainer import Budget

TRAINING_FLIGHTS = [(name, seed) for seed, name in enumerate([*SCENARIOS, "random"] * 10)]
TRAINING_DURATION_S = 10
HEADING_COUNT = 4  # the paper's variant is not rotation invariant, so its flights are rotated


class TrackedFlight(NamedTuple):
    scenario: str
    track: EncodedTrack
    baseline_errors: dict  # ADE and AVE by estimator


def disable_scan(name, model):
    getattr(model.stas, name).forward = torch.zeros_like


def disable_mscn(model):
    for branch in model.mscn:  # the input projection and the pooling remain
        branch[1], branch[2], branch[3] = nn.Identity(), nn.Identity(), nn.Identity()


def disable_stas(model):
    model.stas.forward = partial(torch.cat, dim=2)


def set_kernel_size(size, model):
    for branch in model.mscn:
        width = branch[1].in_channels
        branch[1] = nn.Conv1d(width, width, size, padding=size // 2)


def zero_inputs(names, model):
    for name in names:
        branch = model.mscn[TEMPORAL_INPUT_NAMES.index(name)]
        branch.register_forward_pre_hook(lambda _, inputs: torch.zeros_like(inputs[0]))


ABLATIONS = {
    "complete": lambda model: None,
    "no MSCN": disable_mscn,
    "no STAS": disable_stas,
    "no temporal scan": partial(disable_scan, "temporal"),
    "no spatial scan": partial(disable_scan, "spatial"),
    **{f"kernels {size}, {size}, {size}": partial(set_kernel_size, size) for size in (3, 5, 7)},
    **{
        f"no {' or '.join(names)}": partial(zero_inputs, names)
        for count in (1, 2)
        for names in itertools.combinations(TEMPORAL_INPUT_NAMES, count)
    },
}


def track_flight(options, duration_s, scenario, seed):
    """Return a TrackedFlight, or None if the target is never tracked."""
    world = create_world(options, scenario, seed, duration_s=duration_s)
    frames = track_target(options, world)
    observations = [
        TrackObservation(time_s, measure_bearing(track.box, view), track.crop)
        for time_s, track, view in frames
        if track.crop is not None
    ]
    if not observations:
        return None
    encoder = Encoder().to(DEVICE).eval()
    load_weights(encoder, get_model_path(options.models, "mdsan_encoder.onnx"))
    track = encode_track(observations, encoder, partial(compute_states_in_spans, world.flight))
    baseline_errors = {
        estimator: compute_filter_errors(world, frames, estimator, noise_config).mean(axis=0)
        for estimator, noise_config in TUNED_NOISE_CONFIGS.items()
    }
    return TrackedFlight(scenario, track, baseline_errors)


def track_flights(options, pool, duration_s, flights):
    """Return a TrackedFlight for each (scenario, seed) pair whose target is tracked."""
    results = pool.map(partial(track_flight, options, duration_s), *zip(*flights, strict=True))
    return [result for result in results if result is not None]


def compute_states_in_spans(flight, times_s):
    return np.array([flight.relative_state(time_s) for time_s in times_s]) / FIXED_AIRFRAME_SIZE_M


def rotate_track(track, yaw_rad):
    rotation = Rotation.from_euler("z", yaw_rad).as_matrix()
    measurements = tuple(
        BearingMeasurement(
            rotation @ measurement.direction, measurement.angle, measurement.crop_axes @ rotation.T
        )
        for measurement in track.measurements
    )

    def get_true_state(times_s):
        return track.get_true_state(times_s) @ np.kron(np.eye(2), rotation).T

    return dataclasses.replace(track, measurements=measurements, get_true_state=get_true_state)


def make_windows(variant, heading_index, track):
    """Return the track's stacked windows as arrays, and the `range_m` that scales each one."""
    rotated_track = rotate_track(track, 2 * np.pi * heading_index / HEADING_COUNT)
    samples = list(generate_windows(rotated_track, variant))
    ranges_m = [sample.features.range_spans * FIXED_AIRFRAME_SIZE_M for sample in samples]
    columns = {name: column.numpy() for name, column in stack_windows(samples).items()}
    return columns | {"range_m": np.array(ranges_m, np.float32)}


def save_datasets(path, pool, variant, training_tracks, test_tracks):
    """Save a list of window sets: the training set, then one for each test track."""
    heading_indices = range(HEADING_COUNT if variant == "paper" else 1)
    pairs = itertools.product(heading_indices, training_tracks)
    parts = list(pool.map(partial(make_windows, variant), *zip(*pairs, strict=True)))
    training_set = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    datasets = [training_set, *pool.map(partial(make_windows, variant, 0), test_tracks)]
    tensors = [{name: torch.from_numpy(data[name]) for name in data} for data in datasets]
    torch.save(tensors, path)


def train_and_evaluate(datasets_path, step_count, variant, ablation, seed):
    """Train one ablated network, and return the ADE and AVE of each test flight."""
    torch.manual_seed(seed)
    training_set, *test_sets = torch.load(datasets_path, mmap=True, weights_only=True)
    model = TemporalNetwork(variant)
    ABLATIONS[ablation](model)
    with contextlib.redirect_stderr(io.StringIO()):
        fit_temporal_network(
            model,
            training_set,
            budget=Budget(minutes=1, steps=step_count),
            learning_rate=3e-3,
            checkpoint_path=datasets_path.with_name(f"{variant} {ablation} {seed}.safetensors"),
            seed=seed,
        )
    flight_errors = []
    for test_set in test_sets:
        with torch.no_grad():
            inputs = (test_set[name].float().to(DEVICE) for name in TEMPORAL_INPUT_NAMES)
            predicted = model(*inputs)[0].cpu()
        errors = (predicted - test_set["target"])[:, -1].reshape(-1, 2, 3).norm(dim=2)
        flight_errors.append((errors * test_set["range_m"][:, None]).mean(dim=0).tolist())
    return flight_errors


def format_errors(errors, scenarios):
    """Format (seeds, flights, 2) errors: each scenario, their mean, and its range over seeds."""
    by_scenario = np.array([errors[:, scenarios == name].mean(axis=1) for name in SCENARIOS])
    seed_range = np.ptp(by_scenario.mean(axis=0), axis=0)
    cells = [*by_scenario.mean(axis=1), by_scenario.mean(axis=(0, 1)), seed_range]
    return [f"{ade_m:.3f} / {ave_mps:.3f}" for ade_m, ave_mps in cells]


def main(options, directory, pool):
    paper_flights = list_paper_flights(options)
    training_flights = track_flights(options, pool, TRAINING_DURATION_S, TRAINING_FLIGHTS)
    test_flights = track_flights(options, pool, DURATION_S, paper_flights)
    print(
        f"The drone was tracked in {len(training_flights)} of {len(TRAINING_FLIGHTS)} training "
        f"flights and {len(test_flights)} of {len(paper_flights)} test flights\n"
    )
    scenarios = np.array([flight.scenario for flight in test_flights])
    training_tracks = [flight.track for flight in training_flights]
    test_tracks = [flight.track for flight in test_flights]

    print_row("ADE m / AVE m/s", *SCENARIOS, "mean", "Spread over seeds")
    for estimator in TUNED_NOISE_CONFIGS:
        errors = np.array([[flight.baseline_errors[estimator] for flight in test_flights]])
        print_row(estimator, *format_errors(errors, scenarios))
    for variant in WINDOW_CLASSES:
        save_datasets(directory / variant, pool, variant, training_tracks, test_tracks)
        run_ablation = partial(train_and_evaluate, directory / variant, options.steps, variant)
        pending = {
            ablation: pool.map(partial(run_ablation, ablation), range(options.seeds))
            for ablation in ABLATIONS
        }
        for ablation, results in pending.items():
            print_row(f"{variant}: {ablation}", *format_errors(np.array(list(results)), scenarios))


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.set_defaults(airframe="8", count=4)
    parser.add_argument("--seeds", type=int, default=2, help="training runs per network")
    parser.add_argument("--steps", type=int, default=400, help="steps per training run")
    spawn_context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ProcessPoolExecutor(None, spawn_context, torch.set_num_threads, (1,)) as executor,
    ):
        main(parser.parse_args(), Path(temporary_directory), executor)
