import numpy as np

from mdsan_ros.evaluation.matching import find_matching_track
from mdsan_ros.observations import BearingMeasurement


def make_measurement(azimuth_deg):
    """Return the measurement of a target that subtends 1°."""
    azimuth_rad = np.radians(azimuth_deg)
    direction = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad), 0])
    return BearingMeasurement(direction, np.radians(1), np.zeros((2, 3)))


def test_find_matching_track_returns_nearest_bearing():
    measurements = {1: make_measurement(90), 2: make_measurement(2), 3: make_measurement(-1)}
    assert find_matching_track(np.array([50.0, 0, 0]), measurements) == 3


def test_find_matching_track_gates_at_3_degrees_plus_angular_size():
    true_position_m = np.array([5.0, 0, 0])
    assert find_matching_track(true_position_m, {1: make_measurement(3.9)}) == 1
    assert find_matching_track(true_position_m, {1: make_measurement(4.1)}) is None
