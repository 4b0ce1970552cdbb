import numpy as np
import pytest

from mdsan_ros.estimation.baselines import (
    BearingAngleFilter,
    BearingOnlyFilter,
    DynamicBearingAngleFilter,
)
from mdsan_ros.estimation.kalman import FilterNoiseConfig

STEP_S = 0.02
TARGET_M = np.array([0, 10.0, 0])
# Ning et al.: 0.001 m/s and 0.0001 m of noise in each step.
PAPER_NOISE = FilterNoiseConfig(0.01, 0.01, 0.001**2 / STEP_S, 0.0001**2 / STEP_S)


def get_orbit_position(time_s):
    return TARGET_M + 5 * np.array([np.sin(0.6 * time_s), -np.cos(0.6 * time_s), 0])


def get_radial_position(time_s):
    return np.array([0, 5 + 4 * np.sin(np.pi * time_s / 4), 0])


def compute_final_error_m(filter_class, get_position, seed, outlier_probability=0.0):
    rng, length = np.random.default_rng(seed), filter_class.STATE_LENGTH
    state_filter = filter_class(
        np.array([0, 13, 0, 0, 0, 0, 1.6])[:length], 0.1 * np.eye(length), PAPER_NOISE
    )
    for time_s in np.arange(0, 12, STEP_S):
        offset = TARGET_M - get_position(time_s)
        noise = rng.normal(0, 0.01, 4) * (30 if rng.random() < outlier_probability else 1)
        ray = offset / np.linalg.norm(offset) + noise[:3]
        state_filter.predict(STEP_S)
        state_filter.update(
            get_position(time_s), ray / np.linalg.norm(ray), 1 / np.linalg.norm(offset) + noise[3]
        )
    return np.linalg.norm(state_filter.state[:3] - TARGET_M)


@pytest.mark.parametrize(
    ("filter_class", "get_position", "min_error_m", "max_error_m"),
    [
        (BearingOnlyFilter, get_orbit_position, 0, 0.06),
        (BearingAngleFilter, get_orbit_position, 0, 0.08),
        (DynamicBearingAngleFilter, get_orbit_position, 0, 0.08),
        (BearingOnlyFilter, get_radial_position, 1, np.inf),
        (BearingAngleFilter, get_radial_position, 0, 0.05),
        (DynamicBearingAngleFilter, get_radial_position, 0, 0.05),
    ],
)
def test_filters_reproduce_the_observability_cases_of_ning_et_al(
    filter_class, get_position, min_error_m, max_error_m
):
    assert (
        min_error_m
        < np.median([compute_final_error_m(filter_class, get_position, seed) for seed in range(15)])
        < max_error_m
    )


def test_dynamic_filter_is_robust_to_outliers():
    fixed_error_m, dynamic_error_m = (
        np.median(
            [
                compute_final_error_m(
                    filter_class, get_orbit_position, seed, outlier_probability=0.05
                )
                for seed in range(5)
            ]
        )
        for filter_class in (BearingAngleFilter, DynamicBearingAngleFilter)
    )
    assert dynamic_error_m < fixed_error_m / 3
