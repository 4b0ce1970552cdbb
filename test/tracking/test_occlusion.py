import numpy as np
import pytest

from mdsan_ros.tracking.occlusion import OcclusionDetector


@pytest.mark.parametrize(
    ("get_size", "expected"),
    [
        pytest.param(lambda time_s: (24, 14), True, id="behind a post"),
        pytest.param(lambda time_s: np.array([48, 14]) / (1 + time_s), False, id="receding"),
        pytest.param(lambda time_s: (34, 30), False, id="banking"),
    ],
)
def test_update_flags_only_a_box_that_loses_length_alone(get_size, expected):
    detector = OcclusionDetector()
    assert not any(detector.update(np.array([0.0, 0, 48, 14]), 0.1) for _ in range(10))
    flags = {detector.update(np.array([0.0, 0, *get_size(t)]), 0.1) for t in np.arange(0, 3, 0.1)}
    assert flags == {expected}
