"""Errors of every estimator on simulated flights, end to end through the detector.

python benchmarks/accuracy.py [scenarios] [hover] [conditions] [sizes] [paths] [--backgrounds DIR]
"""

import dataclasses
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from simulated_flights import (
    DURATION_S,
    SCENARIOS,
    TUNED_NOISE_CONFIGS,
    build_parser,
    create_world,
    evaluate_flight,
    list_paper_flights,
    list_seeds,
    make_parameters,
    print_row,
)

from mdsan_ros.evaluation.comparison import make_estimator_variants
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.observations import SizeSource, View
from mdsan_ros.observer import Observer
from mdsan_ros.simulation.recorded_paths import read_recorded_path
from mdsan_ros.simulation.trajectories import STEP_S, Trajectory, compute_gimbal_angles
from mdsan_ros.simulation.world import World, make_camera
from mdsan_ros.timestamps import to_nanoseconds


@dataclasses.dataclass(frozen=True)
class Condition:
    rate_hz: int = 30
    fisheye: bool = False
    drop_probability: float = 0.0
    outlier_probability: float = 0.0
    scale: int = 1


CONDITIONS = {
    "30 Hz": Condition(),
    "5 Hz": Condition(rate_hz=5),
    "60 Hz": Condition(rate_hz=60),
    "fisheye": Condition(fisheye=True),
    "20% missing": Condition(drop_probability=0.2),
    "5% outliers": Condition(outlier_probability=0.05),
    "10 times as far": Condition(scale=10),
}
SIZE_CASES = [("circle", 0), ("circle", 0.8), ("circle", 1.2), ("follow", 0), ("random", 0)]
SIZE_METRICS = ("learned", "size_error", "range_error")


def evaluate_scenario(options, scenario, seed):
    world = create_world(options, scenario, seed)
    variants = make_estimator_variants(make_parameters(options, world.size_m))
    return evaluate_flight(world, variants, noise_configs=TUNED_NOISE_CONFIGS)


def evaluate_condition(options, condition, scenario, seed):
    """Return MDSAN's metrics, with ADE and AVE divided by the condition's scale."""
    camera = make_camera(fisheye=condition.fisheye)
    world = create_world(options, scenario, seed, condition.scale, camera=camera)
    metrics = evaluate_flight(
        world,
        {"mdsan": make_parameters(options, world.size_m)},
        condition.rate_hz,
        condition.drop_probability,
        condition.outlier_probability,
    )["mdsan"]
    keys = [key for key in ("ade_m", "ave_mps") if metrics[key] is not None]
    return metrics | {key: metrics[key] / condition.scale for key in keys}


def evaluate_hover(options, seed):
    """Return the coverage, and the mean and maximum error over range, after the first second."""
    world = World.create("hover", 60, seed, background_directory=options.backgrounds)
    observer = Observer(make_parameters(options, world.size_m))
    times_s, errors = np.arange(0, 60, 0.2), []
    for time_s in times_s:
        view = View(world.camera, CameraPose(world.get_view(time_s).pose.world_from_camera))
        targets = observer.update(to_nanoseconds(1 + time_s), world.render(time_s)[0], view).targets
        truth = world.flight.relative_state(time_s)[:3]
        if targets and time_s >= 1:
            errors.append(np.linalg.norm(targets[0].position_m - truth) / np.linalg.norm(truth))
    return len(errors) / (times_s >= 1).sum(), np.mean(errors or 0), max(errors, default=0)


def evaluate_size(options, scenario, size_ratio, seed):
    """Sample a size of 0.15 to 1.2 m, and set target_size to `size_ratio` times it."""
    size_m = np.exp(np.random.default_rng(seed).uniform(np.log(0.15), np.log(1.2)))
    world = create_world(options, scenario, seed, size_m=size_m, range_m=14 * size_m)
    variants, main_targets = {"mdsan": make_parameters(options, size_ratio * size_m)}, []

    def record_main_target(frame, image, result):
        main_targets.extend(result.targets[:1])

    metrics = evaluate_flight(world, variants, rate_hz=10, on_frame=record_main_target)["mdsan"]
    if not main_targets:
        return metrics | dict.fromkeys(SIZE_METRICS)
    final_target = main_targets[-1]
    final_range_m = np.linalg.norm(world.flight.relative_state(DURATION_S - 0.1)[:3])
    return metrics | {
        "learned": final_target.size_source == SizeSource.LEARNED,
        "size_error": abs(final_target.size_m / size_m - 1),
        "range_error": abs(final_target.range_m / final_range_m - 1),
    }


def evaluate_recorded_path(options, csv_path, seed):
    """The target flies a recorded path, and the observer follows a smoothed copy 6 m behind."""
    times_s = np.arange(-2, DURATION_S + 2, STEP_S)
    path_m = read_recorded_path(csv_path)
    target = path_m[np.minimum(np.arange(len(times_s)) + int(2 / STEP_S), len(path_m) - 1)]
    observer = gaussian_filter1d(target, 25, axis=0) + [-6, 0, 0.5]
    gimbal_angles = compute_gimbal_angles(target - observer, 0.5)
    world = create_world(options, "hover", seed)
    world.flight = dataclasses.replace(
        world.flight,
        observer=Trajectory(times_s, observer, gimbal_angles[:, 0]),
        targets=[Trajectory(times_s, target, np.full_like(times_s, seed))],
        gimbal=CubicSpline(times_s, gimbal_angles),
    )
    return evaluate_flight(world, make_estimator_variants(make_parameters(options, world.size_m)))


def compute_mean(flights, key):
    """Average a metric over the flights that have it. An untracked flight lowers only coverage."""
    return np.mean([metrics[key] for metrics in flights if metrics[key] is not None])


def format_errors(flights):
    return f"{compute_mean(flights, 'ade_m'):.3f} / {compute_mean(flights, 'ave_mps'):.3f}"


def format_coverage_and_calibration(flights):
    by_axis = [metrics["within_2_sigma"] for metrics in flights]
    fractions = [compute_mean(by_axis, axis) for axis in by_axis[0]]
    return f"{compute_mean(flights, 'coverage'):.1%} | {min(fractions):.0%} to {max(fractions):.0%}"


def report_scenarios(options, pool):
    pending = [
        pool.map(partial(evaluate_scenario, options, scenario), list_seeds(options, group))
        for group, scenario in enumerate(SCENARIOS)
    ]
    results = [list(runs) for runs in pending]
    print_row("ADE m / AVE m/s", *SCENARIOS, "mean", "Covered", "Within 2 sigma")
    for estimator in results[0][0]:
        by_scenario = [[run[estimator] for run in runs] for runs in results]
        flights = sum(by_scenario, [])
        errors = map(format_errors, [*by_scenario, flights])
        print_row(estimator, *errors, format_coverage_and_calibration(flights))


def report_hover(options, pool):
    seeds = range(options.seed, options.seed + 20)
    results = np.array(list(pool.map(partial(evaluate_hover, options), seeds)))
    _, mean_errors, max_errors = results[results[:, 0] >= 0.9].T
    print(
        f"{len(results)} airframes hover for 60 s, with attitude only. {len(mean_errors)} are "
        f"tracked in 90% of frames, with a mean error of {mean_errors.mean():.1%} of the range; "
        f"{(max_errors < 0.1).sum()} stay within 10%"
    )


def report_conditions(options, pool):
    scenarios, seeds = zip(*list_paper_flights(options)[:: max(1, options.count // 2)], strict=True)
    print_row("Condition", "ADE m / AVE m/s", "Covered", "Within 2 sigma")
    for name, condition in CONDITIONS.items():
        flights = list(pool.map(partial(evaluate_condition, options, condition), scenarios, seeds))
        print_row(name, format_errors(flights), format_coverage_and_calibration(flights))


def report_sizes(options, pool):
    print_row(
        "Flight", "Size given", "Learned", "Size error", "Range error", "Covered", "Within 2 sigma"
    )
    for group, (scenario, size_ratio) in enumerate(SIZE_CASES, start=3):
        evaluate_seed = partial(evaluate_size, options, scenario, size_ratio)
        flights = list(pool.map(evaluate_seed, list_seeds(options, group)))
        print_row(
            scenario,
            f"{size_ratio:.0%}" if size_ratio else "none",
            *(f"{compute_mean(flights, key):.1%}" for key in SIZE_METRICS),
            format_coverage_and_calibration(flights),
        )


def report_paths(options, pool):
    print_row("Recorded paths", "Estimator", "ADE m / AVE m/s", "Covered", "Within 2 sigma")
    for directory in options.flights:
        rng = np.random.default_rng(options.seed)
        csv_paths = rng.choice(sorted(directory.glob("*.csv")), options.count, replace=False)
        evaluate_path = partial(evaluate_recorded_path, options)
        runs = list(pool.map(evaluate_path, csv_paths, list_seeds(options, 9)))
        for estimator in ("mdsan", "bearing-angle", "dynamic-bearing-angle"):
            flights = [run[estimator] for run in runs]
            cells = format_errors(flights), format_coverage_and_calibration(flights)
            print_row(directory.name, estimator, *cells)


REPORTS = {
    "scenarios": report_scenarios,
    "hover": report_hover,
    "conditions": report_conditions,
    "sizes": report_sizes,
    "paths": report_paths,
}

if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("reports", nargs="*", default=list(REPORTS))
    parser.add_argument(
        "--flights", type=Path, nargs="+", default=[], help="directories of CSV paths"
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as executor:
        for report_name in arguments.reports:
            REPORTS[report_name](arguments, executor)
            print()
