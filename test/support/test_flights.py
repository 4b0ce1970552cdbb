"""The shared fixture is trackable at any seed, and the shared assertion can fail."""

from functools import cache

import numpy as np
import pytest

from support.flights import assert_estimates_match_truth, make_world, run_observer


@cache
def estimate_flight(seed):
    rows = []
    for time_s, result in run_observer(make_world(seed=seed)):
        for target in result.targets:
            sigmas = np.sqrt(np.diag(target.covariance))
            rows.append([time_s, target.id, *target.position_m, *target.velocity_mps, *sigmas])
    return np.array(rows)


@pytest.mark.parametrize("seed", range(4))
def test_make_world_is_tracked_accurately_at_any_seed(seed):
    assert_estimates_match_truth(estimate_flight(seed), make_world(seed=seed))


@pytest.mark.parametrize(
    ("columns", "factor", "expected_message"),
    [
        (slice(2, 3), -1, "bearing error"),
        (slice(2, 5), 1.25, "range error"),
        (slice(5, 8), 0, "velocity error"),
        (slice(8, 14), 0, "smallest sigma"),
        (slice(8, 11), 0.1, "z-score of the position"),
        (slice(8, 11), 10, "z-score of the position"),
        (slice(11, 14), 0.1, "z-score of the velocity"),
        (slice(11, 14), 10, "z-score of the velocity"),
    ],
)
def test_assert_estimates_match_truth_rejects_scaled_columns(columns, factor, expected_message):
    rows = estimate_flight(0).copy()
    rows[:, columns] *= factor
    with pytest.raises(AssertionError, match=expected_message):
        assert_estimates_match_truth(rows, make_world())
