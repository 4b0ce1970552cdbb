import numpy as np
import pytest

from mdsan_ros.estimation.ego_motion import EgoMotion


@pytest.mark.parametrize("rate_hz", [5, 30, 60])
def test_update_removes_odometry_reset(rate_hz):
    ego_motion = EgoMotion()
    for time_s in np.arange(0, 3, 1 / rate_hz):
        position_m = 5 * np.array([np.sin(0.6 * time_s), -np.cos(0.6 * time_s), 0])
        ego_motion.update(position_m + [20.0 * (time_s > 1), 0, 0], 1 / rate_hz)
    np.testing.assert_allclose(ego_motion.position_m, position_m, atol=0.15)


def test_velocity_does_not_lag_under_constant_acceleration():
    ego_motion = EgoMotion()
    for time_s in np.arange(0, 2.05, 0.1):
        ego_motion.update(np.array([4 * time_s**2, 0, 0]), 0.1)
    np.testing.assert_allclose(ego_motion.velocity_mps, [16, 0, 0], atol=1e-6)


@pytest.mark.parametrize("noise_m", [0.005, 0.05])
def test_velocity_variance_covers_error_of_noisy_odometry(noise_m):
    rng, ego_motion, z_scores = np.random.default_rng(0), EgoMotion(), []
    for time_s in np.arange(0, 20, 1 / 30):
        ego_motion.update(2 * time_s + rng.normal(0, noise_m, 3), 1 / 30)
        if time_s > 2:
            z_scores.append((ego_motion.velocity_mps - 2) / np.sqrt(ego_motion.velocity_variance))
    assert 0.7 < np.std(z_scores) < 1.4
