import numpy as np
import pytest

from mdsan_ros.evaluation.metrics import StateSeries, compute_metrics, concatenate_series


def make_series(errors_m):
    """Return a series whose estimates have the given x errors. NaN is a frame with no estimate."""
    truth = np.zeros((len(errors_m), 6))
    estimate = np.outer(errors_m, [1, 0, 0, 0, 0, 0])
    return StateSeries(np.arange(len(errors_m)), truth, estimate, truth + 1, false_track_count=0)


def test_compute_metrics_matches_worked_example():
    truth, estimate = np.zeros((2, 5, 6))
    truth[4], estimate[0] = np.nan, np.nan
    estimate[1:4, 0], estimate[1:4, 4] = [1, 2, 6], 0.5
    series = StateSeries(np.arange(5), truth, estimate, np.ones((5, 6)), false_track_count=2)
    metrics = compute_metrics(series)
    assert (metrics.ade_m, metrics.ave_mps) == (3, 0.5)
    assert metrics.d_rmse_m == pytest.approx((41 / 3) ** 0.5)
    assert (metrics.coverage, metrics.false_tracks_per_frame) == (0.75, 0.5)
    assert metrics.within_2_sigma["x"] == pytest.approx(2 / 3)
    assert metrics.intervals["later"].ade_m is None


def test_compute_metrics_counts_intervals_from_first_estimate_of_each_flight():
    late_start = make_series([np.nan] * 5 + [1] * 21 + [4] * 20)
    metrics = compute_metrics(concatenate_series([late_start, make_series([3] * 21)]))
    assert metrics.intervals["0-20"].ade_m == 2
    assert metrics.intervals["21-40"].ade_m == 4
    assert metrics.intervals["41-100"].ade_m is None
