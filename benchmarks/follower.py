"""The control law of examples/follow.py in a closed loop with the simulator and the observer.

python benchmarks/follower.py [--count 20] [--true-boxes]

The target hovers, flies at 1.5 to 3 m/s, and stops. The observer's velocity follows its setpoint
with a first-order lag and a delay of one frame. Its camera keeps a fixed heading.
"""

import dataclasses
import runpy
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from scipy.interpolate import CubicSpline
from simulated_flights import build_parser, create_world, make_parameters, observe_world, print_row

from mdsan_ros.observer import Observer
from mdsan_ros.simulation.trajectories import STEP_S, Trajectory
from mdsan_ros.timestamps import to_nanoseconds

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "follow.py"))
DISTANCE_M, DURATION_S, RATE_HZ = 3.0, 14.0, 15
VELOCITY_TIME_CONSTANT_S, MAX_ACCELERATION_MPS2 = 0.25, 6.0
RAMP_TIMES_S = (2, 4, 7, 9)  # the target's speed rises, stays, and falls between these
SETTLED_TIME_S = 12.0


def create_follow_world(options, seed):
    world = create_world(options, "hover", seed, duration_s=DURATION_S, range_m=DISTANCE_M)
    flight, times_s = world.flight, np.arange(-1, DURATION_S + 1, STEP_S)
    course = flight.relative_state(0.0)[:3] * [1, 1, 0]
    course /= np.linalg.norm(course)
    speeds_mps = world.rng.uniform(1.5, 3) * np.interp(times_s, RAMP_TIMES_S, [0, 1, 1, 0])
    path_m = flight.targets[0].position_m(times_s) + np.outer(
        np.cumsum(speeds_mps), course * STEP_S
    )
    target = Trajectory(times_s, path_m, np.full_like(times_s, world.rng.uniform(0, 2 * np.pi)))
    gimbal = CubicSpline([0, 1], [flight.gimbal(0.0)] * 2)
    world.flight = dataclasses.replace(flight, targets=[target], gimbal=gimbal)
    return world


def fly_follower(options, seed):
    """Return (frames, 4) rows: time, distance error, the observer's speed, and 1 if following."""
    world, step_s = create_follow_world(options, seed), 1 / RATE_HZ
    observer = Observer(make_parameters(options, world.size_m), options.true_boxes)
    position_m = world.flight.observer.position_m(0.0)
    velocity_mps, setpoint_mps, rows = np.zeros(3), np.zeros(3), []
    for time_s in np.arange(0, DURATION_S, step_s):
        acceleration = (setpoint_mps - velocity_mps) / VELOCITY_TIME_CONSTANT_S
        acceleration /= max(1.0, np.linalg.norm(acceleration) / MAX_ACCELERATION_MPS2)
        next_position_m = position_m + step_s * (velocity_mps + step_s * acceleration / 2)
        path = Trajectory([time_s, time_s + step_s], [position_m, next_position_m], [0, 0])
        world.flight = dataclasses.replace(world.flight, observer=path)
        position_m, velocity_mps = next_position_m, velocity_mps + step_s * acceleration

        frame = observe_world(options, world, time_s)
        target = observer.update(to_nanoseconds(1 + time_s), *frame).main_target
        is_following = target is not None and target.coast_time_s <= EXAMPLE["MAX_STATE_AGE_S"]
        setpoint_mps = np.zeros(3)
        if is_following:
            setpoint_mps = EXAMPLE["compute_velocity_setpoint"](
                target.position_m, target.world_velocity_mps, DISTANCE_M
            )
        error_m = np.linalg.norm(world.flight.relative_state(time_s)[:2]) - DISTANCE_M
        rows.append([time_s, error_m, np.linalg.norm(velocity_mps), is_following])
    return np.array(rows)


def main(options):
    seeds = range(options.seed, options.seed + options.count)
    flights = np.array([fly_follower(options, seed) for seed in seeds])
    times_s, errors_m, speeds_mps, is_following = flights.transpose(2, 0, 1)
    rms_errors_m = np.sqrt(np.mean(errors_m**2, axis=1))
    is_settled = times_s[0] >= SETTLED_TIME_S
    print(f"{(rms_errors_m < 0.4).sum()} of {len(flights)} flights have an RMS error under 0.4 m.")
    print_row("Over flights", "Mean", "Median", "Minimum", "Maximum")
    for name, values in {
        "RMS distance error, m": rms_errors_m,
        "Peak-to-peak distance after the stop, m": np.ptp(errors_m[:, is_settled], axis=1),
        "Mean speed after the stop, m/s": speeds_mps[:, is_settled].mean(axis=1),
        "Fraction of frames with a main target": is_following.mean(axis=1),
    }.items():
        print_row(name, *(f"{get(values):.2f}" for get in (np.mean, np.median, np.min, np.max)))


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.set_defaults(count=20)
    main(parser.parse_args())
