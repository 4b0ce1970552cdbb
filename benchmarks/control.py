"""The state as a controller uses it: approaches, ego-motion, occlusion and a wrong size.

python benchmarks/control.py [ROW...] [--count 20] [--true-boxes]

Each flight is tracked once, and every estimator runs on those tracks at its default settings.
Errors count from one second after the first estimate. Other frames lower the coverage.
"""

import dataclasses
from typing import NamedTuple

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from simulated_flights import build_parser, create_world, make_parameters, print_row, track_target

from mdsan_ros.observer import StateEstimator
from mdsan_ros.timestamps import to_nanoseconds

SETTLING_TIME_S = 1.0
HIDDEN_INTERVAL_S = (4.0, 5.2)


class Row(NamedTuple):
    scenario: str
    duration_s: float
    range_m: float = 6.0
    rate_hz: int = 10
    hidden_interval_s: tuple = (0, 0)


ROWS = {
    "circle": Row("circle", 15),
    "follow": Row("follow", 13),
    "hover": Row("hover", 6),
    "closing at 3 m/s": Row("approach", 11.5 / 3, range_m=14, rate_hz=30),
    "closing at 6 m/s": Row("approach", 15.5 / 6, range_m=18, rate_hz=30),
    "closing at 10 m/s": Row("approach", 19.5 / 10, range_m=22, rate_hz=30),
    "braking": Row("brake", 7),
    "hidden": Row("brake", 5.2, hidden_interval_s=HIDDEN_INTERVAL_S),
    "concentric": Row("concentric", 12, range_m=4),
    "random": Row("random", 6),
}
# The estimator, and target_size over the true size.
VARIANTS = {
    "mdsan": ("mdsan", 1.0),
    "mdsan, size 10% wrong": ("mdsan", None),
    "mdsan, no size": ("mdsan", 0.0),
    "mdsan, attitude only": ("mdsan", 1.0),
    "dynamic-bearing-angle": ("dynamic-bearing-angle", 1.0),
    "bearing-angle": ("bearing-angle", 1.0),
}


class Run(NamedTuple):
    """One estimator on one flight: a row for each scored frame."""

    times_s: np.ndarray
    states: np.ndarray
    sigmas: np.ndarray
    true_states: np.ndarray
    coverage: float


def track_flight(options, row, seed):
    """Return the flight, the target's size and the tracked frames."""
    world = create_world(
        options, row.scenario, seed, duration_s=row.duration_s, range_m=row.range_m
    )
    frames = track_target(options, world, row.rate_hz, row.hidden_interval_s)
    return world.flight, world.size_m, frames


def remove_position(view):
    return dataclasses.replace(view, pose=dataclasses.replace(view.pose, position_m=None))


def run_estimator(options, row, variant, seed, flight, size_m, frames):
    estimator_name, size_ratio = VARIANTS[variant]
    size_ratio = (0.9, 1.1)[seed % 2] if size_ratio is None else size_ratio
    parameters = make_parameters(options, size_ratio * size_m)
    estimator = StateEstimator(dataclasses.replace(parameters, estimator=estimator_name).estimation)
    if variant.endswith("attitude only"):
        frames = [(time_s, track, remove_position(view)) for time_s, track, view in frames]
    rows = [
        [time_s, *target.position_m, *target.velocity_mps, *target.covariance.diagonal() ** 0.5]
        for time_s, track, view in frames
        for target in estimator.update(to_nanoseconds(1 + time_s), [track], view).targets
    ]
    rows = np.reshape(rows, (-1, 13))
    coverage = len(rows) / np.ceil(row.duration_s * row.rate_hz)
    start_s = max(rows[0, 0] + SETTLING_TIME_S, row.hidden_interval_s[0]) if len(rows) else 0
    rows = rows[rows[:, 0] >= start_s]
    true_states = np.reshape([flight.relative_state(time_s) for time_s in rows[:, 0]], (-1, 6))
    return Run(rows[:, 0], rows[:, 1:7], rows[:, 7:], true_states, coverage)


def compute_range_rates(states):
    return np.sum(states[:, :3] * states[:, 3:], axis=1) / np.linalg.norm(states[:, :3], axis=1)


def fit_gain_and_delay(runs):
    """Fit estimated range rate = gain × (true rate - delay × its derivative) to all flights."""
    runs = [run for run in runs if len(run.times_s) > 1]
    if not runs:
        return np.nan, np.nan
    true_rates = [compute_range_rates(run.true_states) for run in runs]
    derivatives = map(np.gradient, true_rates, (run.times_s for run in runs))
    design = np.column_stack([np.concatenate(true_rates), np.concatenate(list(derivatives))])
    rates = np.concatenate([compute_range_rates(run.states) for run in runs])
    gain, slope = np.linalg.lstsq(design, rates, rcond=None)[0]
    return gain, -slope / gain


def format_runs(row, runs):
    states, sigmas, truth = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("states", "sigmas", "true_states")
    )
    errors = states - truth
    ade_m, ave_mps = np.linalg.norm(errors.reshape(-1, 2, 3), axis=2).mean(axis=0)
    is_final = np.concatenate([run.times_s >= row.duration_s - 2 for run in runs])
    range_ratios = np.linalg.norm(states[:, :3], axis=1) / np.linalg.norm(truth[:, :3], axis=1)
    rate_errors = np.abs(compute_range_rates(states) - compute_range_rates(truth))
    gain, delay_s = fit_gain_and_delay(runs)
    within = (np.abs(errors) < 2 * sigmas).mean(axis=0)
    return [
        f"{ade_m:.2f} / {ave_mps:.2f}",
        f"{np.linalg.norm(errors[is_final, :3], axis=1).mean():.2f}",
        f"{np.abs(range_ratios - 1).mean():.1%}",
        f"{rate_errors.mean():.2f} of {np.abs(compute_range_rates(truth)).mean():.1f}",
        f"{gain:.2f}; {delay_s:.2f} s" if row.scenario in ("brake", "random") else "",
        *(f"{part.min():.0%} to {part.max():.0%}" for part in (within[:3], within[3:])),
        f"{np.mean([run.coverage for run in runs]):.0%}",
    ]


def main(options):
    print_row(
        *("Flight", "Estimator", "ADE m / AVE m/s", "ADE, last 2 s", "Range error"),
        *("Range rate error m/s", "Its gain; delay", "Position in 2 sigma"),
        *("Velocity in 2 sigma", "Coverage"),
    )
    for group, (name, row) in enumerate(ROWS.items()):
        if options.rows and name not in options.rows:
            continue
        seeds = range(options.seed + 100 * group, options.seed + 100 * group + options.count)
        flights = [track_flight(options, row, seed) for seed in seeds]
        for variant in options.variants:
            runs = [
                run_estimator(options, row, variant, seed, *flight)
                for seed, flight in zip(seeds, flights, strict=True)
            ]
            print_row(name, variant, *format_runs(row, runs))


def parse_arguments(arguments=None):
    parser = build_parser(__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.set_defaults(count=20)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    main(parse_arguments())
