import numpy as np
import pytest

from mdsan_ros.estimation.ego_motion import EgoMotion
from mdsan_ros.estimation.motion_prior import MotionPrior
from mdsan_ros.estimation.target_size import SizeEstimate
from mdsan_ros.observations import SizeSource
from mdsan_ros.simulation.trajectories import plan_flight

SIZE = SizeEstimate(0.4, 0.05, SizeSource.GIVEN)
STEP_S = 1 / 30


def compute_errors(flight, has_position=True, hidden_from_s=np.inf, jump_m=0.0):
    """Return each frame's (6,) error in meters, from ranges with 2% of white noise."""
    rng, ego_motion, prior, errors = np.random.default_rng(0), EgoMotion(), None, []
    for time_s in np.arange(0, flight.duration_s, STEP_S):
        truth = flight.relative_state(time_s)
        position = truth[:3] / SIZE.meters * (1 + rng.normal(0, 0.02))
        reported_m = flight.observer.position_m(time_s) + jump_m * (time_s > 3)
        ego_motion.update(reported_m if has_position else None, STEP_S)
        if prior is None:
            prior = MotionPrior(position, ego_motion.state, SIZE)
        else:
            prior.predict(STEP_S, ego_motion.state, SIZE)
            if time_s < hidden_from_s:
                prior.filter.update(position)
        errors.append(SIZE.meters * prior.filter.state - truth)
    return np.array(errors)


def make_flight(scenario, duration_s, seed=0, **options):
    return plan_flight(scenario, duration_s, np.random.default_rng(seed), **options)


def test_observer_position_removes_velocity_error_of_braking():
    with_position, attitude_only = (
        np.linalg.norm(compute_errors(make_flight("brake", 8), has_position)[30:, 3:], axis=1)
        for has_position in (True, False)
    )
    assert with_position.mean() < 0.15
    assert 3 * with_position.mean() < attitude_only.mean() < 1.2


def test_coasted_position_follows_observer_maneuver():
    errors = compute_errors(make_flight("brake", 5.4), hidden_from_s=4.0)
    assert np.linalg.norm(errors[-1, :3]) < 0.3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("speed_mps", [3, 10])
def test_closing_speed_does_not_shrink(speed_mps, seed):
    flight = make_flight("approach", 2.0, seed, range_m=2.5 + 2 * speed_mps)
    velocity_error_mps = compute_errors(flight)[30:, 3:].mean(axis=0)
    assert np.linalg.norm(velocity_error_mps) < 0.1 * speed_mps


@pytest.mark.parametrize("jump_m", [0.1, 20.0])
def test_odometry_jump_does_not_move_relative_state(jump_m):
    flight = make_flight("brake", 5)
    difference = compute_errors(flight, jump_m=jump_m) - compute_errors(flight)
    assert np.abs(difference[:, :3]).max() < 0.02
    assert np.abs(difference[:, 3:]).max() < 0.1


def test_predict_stays_finite_over_long_gap():
    prior = MotionPrior(np.array([10.0, 0, 0]), None, SIZE)
    prior.predict(3600.0, None, SIZE)
    assert (np.linalg.eigvalsh(prior.filter.covariance) > 0).all()
