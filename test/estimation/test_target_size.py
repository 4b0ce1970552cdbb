import numpy as np
import pytest

from mdsan_ros.estimation.target_size import SizeEstimator, load_size_prior
from mdsan_ros.inference.model_store import write_manifest
from mdsan_ros.observations import SizeSource
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.trajectories import plan_flight, sample_smooth_noise
from mdsan_ros.timestamps import to_nanoseconds

SIZE_M = 0.3
TIMES_S = np.arange(0, 30, 0.04)


def estimate_sizes(observer_m, target_m, configured_m, seed, **parameters):
    """Return the size after each step, with range errors that drift as an encoder's do."""
    drift = sample_smooth_noise(np.random.default_rng(seed), len(TIMES_S), 1, 0.5)
    relative = (target_m - observer_m) / SIZE_M * np.exp(0.02 * drift)
    prior = load_size_prior(Parameters(target_size=configured_m, **parameters).estimation)
    estimator, sizes = SizeEstimator(prior), []
    for time_s, observer_position_m, position_in_spans in zip(
        TIMES_S, observer_m, relative, strict=True
    ):
        estimator.update(to_nanoseconds(time_s), observer_position_m, position_in_spans)
        sizes.append(estimator.size)
    return sizes


def assert_errors_within_three_sigma(sizes):
    for size in sizes:
        assert abs(np.log(size.meters / SIZE_M)) < 3 * size.log_sigma


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("configured_m", [0, 0.8 * SIZE_M, 1.2 * SIZE_M])
def test_size_is_estimated_from_orbit_and_retained_in_hover(configured_m, seed):
    angles_rad = 0.5 * np.minimum(TIMES_S, 15)
    observer = 6 * np.column_stack([np.cos(angles_rad), np.sin(angles_rad), 0 * angles_rad])
    for size in estimate_sizes(observer, np.zeros(3), configured_m, seed)[len(TIMES_S) // 2 :]:
        assert size.source == SizeSource.LEARNED
        assert size.meters == pytest.approx(SIZE_M, rel=0.03)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("scenario", ["hover", "follow", "random"])
def test_size_sigma_covers_error_without_orbit(scenario, seed):
    flight = plan_flight(scenario, 30, np.random.default_rng(seed))
    paths = flight.observer.position_m(TIMES_S), flight.targets[0].position_m(TIMES_S)
    assert_errors_within_three_sigma(estimate_sizes(*paths, 0, seed))


@pytest.mark.parametrize("lag_s", [0.2, 0.6, 1.5])
@pytest.mark.parametrize("gain", [0.5, 1.0])
def test_size_sigma_covers_error_when_following_circling_target(lag_s, gain):
    def compute_positions_m(times_s):
        return 4 * np.column_stack([np.cos(0.6 * times_s), np.sin(0.6 * times_s), 0 * times_s])

    observer_m = gain * compute_positions_m(TIMES_S - lag_s) - [5, 0, 0]
    assert_errors_within_three_sigma(estimate_sizes(observer_m, compute_positions_m(TIMES_S), 0, 0))


@pytest.mark.parametrize(("configured_m", "expected_m"), [(0, 0.25), (0.5, 0.5)])
def test_load_size_prior_prefers_target_size_to_manifest(configured_m, expected_m, tmp_path):
    write_manifest(tmp_path, 0.25)
    prior = load_size_prior(Parameters(target_size=configured_m, models=tmp_path).estimation)
    assert (prior.meters, prior.source) == (expected_m, SizeSource.GIVEN)


@pytest.mark.parametrize("seed", range(4))
def test_concentric_circles_neither_move_given_size_nor_give_confident_one(seed):
    flight = plan_flight("concentric", 30, np.random.default_rng(seed), range_m=4)
    paths = flight.observer.position_m(TIMES_S), flight.targets[0].position_m(TIMES_S)
    assert {size.meters for size in estimate_sizes(*paths, SIZE_M, seed)} == {SIZE_M}
    for size in estimate_sizes(*paths, 0, seed):
        assert abs(size.meters - SIZE_M) < 2 * size.sigma_m


def test_wide_target_size_sigma_lets_orbit_correct_gross_error():
    flight = plan_flight("circle", 30, np.random.default_rng(0))
    paths = flight.observer.position_m(TIMES_S), flight.targets[0].position_m(TIMES_S)
    size = estimate_sizes(*paths, 2 * SIZE_M, 0, target_size_sigma=SIZE_M)[-1]
    assert size.meters == pytest.approx(SIZE_M, rel=0.03)


def test_load_size_prior_combines_target_size_sigma_and_manifest(tmp_path):
    write_manifest(tmp_path, 0.25, span_sigma=0.12)
    parameters = Parameters(target_size_sigma=0.0125, models=tmp_path).estimation
    assert load_size_prior(parameters, uses_network=True).log_sigma == pytest.approx(0.13)
