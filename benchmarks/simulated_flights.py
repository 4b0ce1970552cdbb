"""The simulated flights that accuracy.py, experiments.py and tune_filters.py share."""

import argparse
import dataclasses
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mdsan_ros.detection.detections import Detections
from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.estimation.estimator import BearingAngleStage
from mdsan_ros.estimation.kalman import FilterNoiseConfig
from mdsan_ros.evaluation.comparison import compare_estimators
from mdsan_ros.evaluation.matching import find_matching_track
from mdsan_ros.evaluation.metrics import compute_metrics
from mdsan_ros.io.bag.writer import write_bag
from mdsan_ros.io.tables import DETECTION_COLUMNS, format_detection_rows, write_table
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay, ReplayOptions
from mdsan_ros.simulation.recording import IMAGE_TOPIC, generate_messages
from mdsan_ros.simulation.world import World
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.detector import Detector

SCENARIOS = ("circle", "follow", "hover")
DURATION_S = 15
FIXED_AIRFRAME_SIZE_M = 0.45
BOX_NOISE_SIGMA = 0.03
# From tune_filters.py. They suit the paper's calm scenarios, and lag behind a maneuvering drone.
TUNED_NOISE_CONFIGS = {
    "bearing-only": FilterNoiseConfig(0.03, 0.15, 0.0003),
    "bearing-angle": FilterNoiseConfig(0.03, 0.45, 0.003),
    "dynamic-bearing-angle": FilterNoiseConfig(0.01, 0.45, 0.03),
}


def build_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backgrounds", type=Path, help="real images to use as backgrounds")
    parser.add_argument("--models", default="")
    parser.add_argument(
        "--airframe",
        default="",
        help=f"one {FIXED_AIRFRAME_SIZE_M} m airframe for all flights: a mesh, or a simulator seed",
    )
    parser.add_argument("--seed", type=int, default=20_000, help="tuning uses lower seeds")
    parser.add_argument("--count", type=int, default=6, help="flights per scenario")
    parser.add_argument(
        "--true-boxes", action="store_true", help="true boxes with 3%% noise replace the detector"
    )
    return parser


def list_seeds(options, group):
    return [options.seed + 100 * group + index for index in range(options.count)]


def list_paper_flights(options):
    """Return (scenario, seed) pairs for the paper's three scenarios."""
    return [
        (scenario, seed)
        for group, scenario in enumerate(SCENARIOS)
        for seed in list_seeds(options, group)
    ]


def make_parameters(options, size_m):
    return Parameters(target_size=size_m, models=options.models, threads=1)


def create_world(options, scenario, seed, scale=1, duration_s=DURATION_S, **overrides):
    """Sample a world whose target size and range are multiplied by `scale`."""
    arguments = {
        "size_m": scale * np.random.default_rng(seed).uniform(0.35, 0.5),
        "range_m": 6 * scale,
        "background_directory": options.backgrounds,
    } | overrides
    if options.airframe:
        arguments["size_m"] = scale * FIXED_AIRFRAME_SIZE_M
    world = World.create(scenario, duration_s, seed, **arguments)
    if options.airframe.isdigit():
        world.airframes = World.create("hover", 1, int(options.airframe)).airframes
    elif options.airframe:
        from mdsan_ros.training.meshes import make_mesh_airframe_sampler

        sample_airframe = make_mesh_airframe_sampler(Path(options.airframe), FIXED_AIRFRAME_SIZE_M)
        world.airframes = [sample_airframe(world.rng)]
    return world


def observe_world(options, world, time_s, is_hidden=False):
    """Return the JPEG-compressed image, the view, and with --true-boxes the detections."""
    image, true_boxes = (dataclasses.replace(world, airframes=[]) if is_hidden else world).render(
        time_s
    )
    image = cv2.imdecode(world.sensor.encode_jpeg(image), cv2.IMREAD_COLOR)
    if not options.true_boxes:
        return image, world.get_view(time_s), None
    boxes = np.reshape(list(true_boxes.values()), (-1, 4))
    noise = world.rng.normal(0, BOX_NOISE_SIGMA, boxes.shape)
    boxes += noise * boxes[:, [2, 2, 2, 3]] * [0.5, 0.5, 1, 1]
    ids = np.array(list(true_boxes), int) + 1
    return image, world.get_view(time_s), Detections(boxes, np.ones(len(boxes)), ids)


def track_target(options, world, rate_hz=30, hidden_interval_s=(0, 0)):
    """Return (time_s, track, view) for each frame in which a track is on the target."""
    detector = Detector(make_parameters(options, world.size_m).detector, options.true_boxes)
    frames = []
    for time_s in np.arange(0, world.flight.duration_s, 1 / rate_hz):
        is_hidden = hidden_interval_s[0] <= time_s < hidden_interval_s[1]
        image, view, detections = observe_world(options, world, time_s, is_hidden)
        stamp_ns = to_nanoseconds(1 + time_s)
        tracks = {track.id: track for track in detector.update(stamp_ns, image, view, detections)}
        measurements = {track.id: measure_bearing(track.box, view) for track in tracks.values()}
        if track_id := find_matching_track(world.flight.relative_state(time_s)[:3], measurements):
            frames.append((time_s, tracks[track_id], view))
    return frames


def compute_filter_errors(world, frames, estimator, noise_config):
    """Return the (n, 2) position and velocity errors of a baseline on `track_target`'s frames."""
    parameters = Parameters(target_size=world.size_m, estimator=estimator)
    stage = BearingAngleStage(parameters.estimation, noise_config)
    errors = [
        bearing.state * bearing.size_m - world.flight.relative_state(time_s)
        for time_s, track, view in frames
        for bearing in stage.update(to_nanoseconds(1 + time_s), [track], view)
    ]
    return np.linalg.norm(np.reshape(errors, (-1, 2, 3)), axis=2)


def evaluate_flight(
    world,
    variants,
    rate_hz=30,
    drop_probability=0.0,
    outlier_probability=0.0,
    on_frame=None,
    noise_configs=None,
):
    """Record the flight, replay it with each variant, and return each one's metrics as a dict."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        bag_path, boxes_path = Path(directory, "bag"), None
        with write_bag(bag_path) as write_record:
            for message in generate_messages(world, rate_hz):
                if message.topic != IMAGE_TOPIC or rng.random() >= drop_probability:
                    write_record(message.to_record())
        if outlier_probability:
            boxes_path = Path(directory, "boxes.csv")
            with write_table(boxes_path, DETECTION_COLUMNS) as write_rows:
                write_boxes = partial(_write_perturbed_boxes, write_rows, outlier_probability, rng)
                compare_estimators(Replay(bag_path, Parameters()), variants, write_boxes)
        replay = Replay(bag_path, Parameters(), ReplayOptions(boxes_path=boxes_path))
        runs = compare_estimators(replay, variants, on_frame, noise_configs)
    return {name: dataclasses.asdict(compute_metrics(series)) for name, series in runs.items()}


def _write_perturbed_boxes(write_rows, outlier_probability, rng, frame, image, result):
    """An outlier is displaced by up to one width, and scaled by 0.5 to 2."""
    for track in result.tracks:
        box = track.box.copy()
        if rng.random() < outlier_probability:
            box[:2] += rng.uniform(-1, 1, 2) * box[2]
            box[2:] *= 2 ** rng.uniform(-1, 1)
        write_rows(format_detection_rows(frame.stamp_ns, [dataclasses.replace(track, box=box)]))


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
