"""Short simulated flights, and helpers that run the observer on them and check its estimates."""

import csv
import dataclasses
from functools import cache, lru_cache, partial

import numpy as np
from scipy.interpolate import CubicSpline

from mdsan_ros.cli.main import main
from mdsan_ros.detection.detections import Detections
from mdsan_ros.io.bag.writer import write_bag
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.airframe import Airframe, measure_span
from mdsan_ros.simulation.recording import START_NS, generate_messages
from mdsan_ros.simulation.sensor import Sensor
from mdsan_ros.simulation.shapes import loft_rings, make_circle, make_strut
from mdsan_ros.simulation.sprite import Light
from mdsan_ros.simulation.trajectories import Trajectory, compute_gimbal_angles, plan_flight
from mdsan_ros.simulation.world import World, make_camera
from mdsan_ros.timestamps import to_nanoseconds

SIZE_M = 0.45

_ESTIMATE_COLUMNS = (
    *("stamp", "track_id", "x", "y", "z", "vx", "vy", "vz"),
    *("sigma_x", "sigma_y", "sigma_z", "sigma_vx", "sigma_vy", "sigma_vz"),
)


def make_world(
    scenario="crossing",
    duration_s=1.5,
    seed=0,
    range_m=5.0,
    *,
    camera=None,
    target_count=1,
    size_m=SIZE_M,
):
    """Return a world that is easy by construction: black quadrotors on a plain sky.

    Use it to test everything but accuracy. The seed selects only the trajectories and the sensor
    noise. `scenario` is one of the simulator's, or "crossing" (see `_plan_crossing_flight`).
    """
    rng = np.random.default_rng(seed)
    plan = _plan_crossing_flight if scenario == "crossing" else partial(plan_flight, scenario)
    return World(
        flight=plan(duration_s, rng, max(target_count, 1), range_m),
        camera=camera or make_camera(),
        airframes=[_make_black_quadrotor()] * target_count,
        size_m=size_m,
        panorama=np.full((64, 128, 3), (235, 205, 180), np.uint8),
        light=Light(np.array([0.0, -1.0, 0.0]), ambient=0.6, direct=0.4, haze=0.0),
        sensor=Sensor(),
        rng=rng,
    )


def make_random_world(scenario, duration_s, seed, range_m=5.0, **options):
    """Return the simulator's own world for a seed. Accuracy tests use seeds 0 to n - 1."""
    world = _create_world(scenario, duration_s, seed, range_m=range_m, **options)
    return dataclasses.replace(world, rng=np.random.default_rng(seed))


@lru_cache(maxsize=16)  # each holds a 14 MB panorama
def _create_world(scenario, duration_s, seed, size_m=SIZE_M, **options):
    return World.create(scenario, duration_s, seed, size_m=size_m, **options)


def _plan_crossing_flight(duration_s, rng, target_count, range_m):
    """Return a flight in which the targets cross in front of a hovering observer, in a column.

    They reach 1.5 m/s at a range of 5 m, so a zero or misdirected velocity estimate is detectable.
    """
    flight = plan_flight("hover", duration_s, rng, 1, range_m)
    times_s = np.arange(-2, duration_s + 2, 0.04)
    up = np.array([0, 0, 1])
    left = np.cross(up, flight.relative_state(0.0)[:3])  # its length is the range
    positions_m = flight.targets[0].position_m(times_s) + np.outer(
        np.sin(times_s - 0.75), 0.3 * left
    )
    heights_m = 0.15 * range_m * (np.arange(target_count) - (target_count - 1) / 2)
    gimbal_angles = compute_gimbal_angles(positions_m - flight.observer.position_m(times_s), 1.0)
    return dataclasses.replace(
        flight,
        targets=[Trajectory(times_s, positions_m + z * up, 0 * times_s) for z in heights_m],
        gimbal=CubicSpline(times_s, gimbal_angles),
    )


@cache
def _make_black_quadrotor():
    """Return an X-frame with a body, four arms, four motors and four legs."""
    hubs = make_circle(4, np.pi / 4)[:-1] + [0, 0, 0.2]
    rotor_radius = 0.55
    profile = [(0, -1), (0.7, -1), (1, 0), (0.7, 1), (0, 1)]  # radius and height of each ring
    rings = np.array([radius * make_circle(8) + [0, 0, height] for radius, height in profile])
    meshes = [loft_rings(rings * [0.55, 0.35, 0.2])]
    for hub in hubs:
        motor_base = hub - [0, 0, 0.22]
        meshes.append(make_strut(np.zeros(3), motor_base, 0.08))
        meshes.append(make_strut(motor_base, hub, 0.1))
        meshes.append(make_strut(motor_base, hub - [0, 0, 0.55], 0.035))
    faces = np.concatenate(meshes)
    span = measure_span(hubs[:, None] + rotor_radius * make_circle(20))
    black = np.full(3, 25.0)
    return Airframe(
        faces=faces / span,
        colors=np.tile(black, (len(faces), 1)),
        hubs=hubs / span,
        rotor_radius=rotor_radius / span,
        rotor_color=black,
        rotor_opacity=0.3,
        blade_arc_rad=0.0,
    )


def add_gimbal_yaw(world, yaw_rad):
    """Return the world with `yaw_rad(times_s)` added to the gimbal's yaw."""
    times_s = np.arange(-1, world.flight.duration_s + 1, 0.005)
    angles = world.flight.gimbal(times_s) + np.outer(yaw_rad(times_s), [1, 0, 0])
    flight = dataclasses.replace(world.flight, gimbal=CubicSpline(times_s, angles))
    return dataclasses.replace(world, flight=flight)


def add_yaw_oscillation(world):
    """Return the world with a ±15° yaw oscillation that peaks at 180°/s."""
    return add_gimbal_yaw(world, lambda times_s: np.pi / 12 * np.sin(12 * times_s))


@cache
def get_default_messages():
    """Return the messages of `make_world()`. They are shared, so copy them before editing."""
    return tuple(generate_messages(make_world()))


def write_messages(messages, path, **options):
    """Write a bag that plays the messages in the given order, whatever their times."""
    with write_bag(path, **options) as write_record:
        time_ns = 0
        for message in messages:
            time_ns = max(time_ns + 1, message.time_ns)
            write_record(message._replace(time_ns=time_ns).to_record())
    return path


def run_mdsan(*arguments):
    """Run the command line in this process, and return its exit status."""
    return main([str(argument) for argument in arguments])


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run_replay(bag, output_directory, *options):
    """Return (n, 14) estimates: time since START_NS, id, position, velocity and six sigmas."""
    status = run_mdsan("replay", bag, "--out", output_directory, "--target-size", SIZE_M, *options)
    assert status == 0
    records = read_csv_rows(output_directory / "estimates.csv")
    rows = np.array([[record[name] for name in _ESTIMATE_COLUMNS] for record in records], float)
    rows = rows.reshape(-1, len(_ESTIMATE_COLUMNS))
    rows[:, 0] -= START_NS / 1e9
    return rows


def run_observer(world, rate_hz=30, use_true_boxes=False, get_view=None, **parameters):
    """Yield each frame's time and Observer result, on uncompressed images."""
    observer = Observer(Parameters(**{"target_size": world.size_m} | parameters), use_true_boxes)
    for time_s in np.arange(0, world.flight.duration_s, 1 / rate_hz):
        image, boxes = world.render(time_s)
        detections = _make_true_detections(boxes) if use_true_boxes else None
        view = (get_view or world.get_view)(time_s)
        yield time_s, observer.update(START_NS + to_nanoseconds(time_s), image, view, detections)


def _make_true_detections(boxes_by_index):
    boxes = np.reshape(list(boxes_by_index.values()), (-1, 4))
    return Detections(boxes, np.ones(len(boxes)), np.array(list(boxes_by_index), int) + 1)


def assert_estimates_match_truth(rows, world, min_frame_count=30, track_count=1):
    """Check the position, velocity and covariance of (n, 14) rows, as `run_replay` returns."""
    assert len(rows) >= min_frame_count
    assert len(set(rows[:, 1])) == track_count
    truth = np.array([world.flight.relative_state(time_s) for time_s in rows[:, 0]])
    states, sigmas = rows[:, 2:8], rows[:, 8:14]

    ranges_m = np.linalg.norm(states[:, :3], axis=1)
    true_ranges_m = np.linalg.norm(truth[:, :3], axis=1)
    cosines = (states[:, :3] * truth[:, :3]).sum(axis=1) / (ranges_m * true_ranges_m)
    max_bearing_error_deg = np.degrees(np.arccos(cosines.clip(-1, 1))).max()
    assert max_bearing_error_deg < 1.5, f"bearing error is {max_bearing_error_deg:.2f}°"
    range_error = np.abs(ranges_m / true_ranges_m - 1).mean()
    assert range_error < 0.12, f"mean relative range error is {range_error:.3f}"

    errors = states - truth
    velocity_error_mps = np.linalg.norm(errors[:, 3:], axis=1).mean()
    assert velocity_error_mps < 0.6, f"mean velocity error is {velocity_error_mps:.2f} m/s"

    # A calibrated covariance gives an RMS z-score of 1. One short flight scatters around that.
    assert (sigmas > 0).all(), f"smallest sigma is {sigmas.min()}"
    z_scores = errors / sigmas
    for name, block in (("position", z_scores[:, :3]), ("velocity", z_scores[:, 3:])):
        rms_z_score = np.sqrt(np.mean(block**2))
        assert 0.1 < rms_z_score < 2.5, f"RMS z-score of the {name} is {rms_z_score:.2f}"
