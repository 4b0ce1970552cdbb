import numpy as np

from mdsan_ros.evaluation.metrics import StateSeries
from mdsan_ros.evaluation.plots import plot_states


def test_plot_states_decimates_long_flight_and_retains_largest_error():
    truth, estimate = np.zeros((2, 54_000, 6))
    estimate[31_415, 0] = 7
    series = StateSeries(np.arange(54_000), truth, estimate, truth + 1, false_track_count=0)
    (line,) = plot_states(series, "mdsan", as_errors=True).axes[0].lines
    assert len(line.get_ydata()) <= 2000
    assert line.get_ydata().max() == 7
