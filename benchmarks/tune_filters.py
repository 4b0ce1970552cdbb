"""Grid-search each baseline filter's noise on training flights, so that the comparison is fair.

python benchmarks/tune_filters.py [--backgrounds DIR] [--count 4]
"""

import itertools
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from simulated_flights import (
    TUNED_NOISE_CONFIGS,
    build_parser,
    compute_filter_errors,
    create_world,
    list_paper_flights,
    list_seeds,
    track_target,
)

from mdsan_ros.estimation.kalman import FilterNoiseConfig

BASELINES = list(TUNED_NOISE_CONFIGS)
GRID = [
    FilterNoiseConfig(*values)
    for values in itertools.product([0.003, 0.01, 0.03], [0.15, 0.45], [3e-4, 3e-3, 3e-2, 0.3])
]
ERROR_WEIGHTS = (0.7, 0.3)  # of ADE and AVE, as in MDSAN's loss


def evaluate_grid(options, scenario, seed):
    """Return ADE and AVE, shape (baselines, grid points, 2). NaN if the target is never tracked."""
    world = create_world(options, scenario, seed)
    if not (frames := track_target(options, world)):
        return np.full((len(BASELINES), len(GRID), 2), np.nan)
    errors = [
        compute_filter_errors(world, frames, estimator, noise_config).mean(axis=0)
        for estimator, noise_config in itertools.product(BASELINES, GRID)
    ]
    return np.reshape(errors, (-1, len(GRID), 2))


def main(options):
    # Without maneuvers, the best filter would be one that assumes a stationary target.
    maneuvering_flights = [("random", seed) for seed in list_seeds(options, 3)]
    scenarios, seeds = zip(*list_paper_flights(options), *maneuvering_flights, strict=True)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(evaluate_grid, options), scenarios, seeds))
    for estimator, errors in zip(BASELINES, np.nanmean(results, axis=0), strict=True):
        best_index = int((errors @ ERROR_WEIGHTS).argmin())
        ade_m, ave_mps = errors[best_index]
        print(f"{estimator}: {GRID[best_index]}, ADE {ade_m:.3f} m, AVE {ave_mps:.3f} m/s")


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.set_defaults(seed=1000, count=4)
    main(parser.parse_args())
