import cv2
import numpy as np
import pytest

from mdsan_ros.segmentation.optical_flow import OpticalFlow


@pytest.mark.parametrize("seed", range(4))
def test_compute_flow_points_to_previous_position_in_cells(seed):
    rng = np.random.default_rng(seed)
    previous = cv2.resize(rng.integers(256, size=(20, 30), dtype=np.uint8), (240, 160))
    shift_px = rng.integers(-6, 7, 2)
    flow = OpticalFlow().compute_flow(np.roll(previous, shift_px[::-1], (0, 1)), previous)
    np.testing.assert_allclose(np.median(flow, axis=(1, 2)), [*-shift_px / 2, 0], atol=0.1)
