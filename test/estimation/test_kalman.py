import numpy as np
import pytest

from mdsan_ros.estimation.kalman import RelativeFilter


@pytest.mark.parametrize("seed", range(10))
def test_relative_filter_has_unbiased_range_and_positive_definite_covariance(seed):
    rng = np.random.default_rng(seed)
    start, velocity = rng.normal(0, 10, 3) + [30, 0, 0], rng.normal(0, 0.3, 3) * (seed % 2)
    state_filter, time_s, range_ratios = RelativeFilter.from_position(start), 0.0, []
    for step_s in rng.choice([1 / 60, 1 / 30, 0.2], 300):
        time_s += step_s
        truth = start + velocity * time_s
        state_filter.predict(step_s)
        state_filter.update(truth * np.exp(rng.normal(0, 0.05)) + rng.normal(0, 0.03, 3))
        range_ratios.append(np.linalg.norm(state_filter.state[:3]) / np.linalg.norm(truth))
        assert np.linalg.eigvalsh(state_filter.covariance).min() > 0
    assert np.mean(range_ratios[100:]) == pytest.approx(1, abs=0.015)


def test_update_direction_corrects_lateral_position_but_not_range():
    state_filter = RelativeFilter.from_position(np.array([20.0, 0, 0]))
    state_filter.predict(0.5)
    state_filter.update_direction(np.array([np.cos(0.05), np.sin(0.05), 0]))
    x, y, z = state_filter.state[:3]
    assert np.arctan2(y, x) == pytest.approx(0.05, rel=0.05)
    assert np.linalg.norm([x, y, z]) == pytest.approx(20, rel=0.01)
