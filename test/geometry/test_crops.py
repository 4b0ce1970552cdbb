import numpy as np
import pytest

from mdsan_ros.geometry.crops import crop_and_resize


@pytest.mark.parametrize("side_px", [8, 16, 30, 40])
def test_crop_and_resize_is_centered_at_any_scale(side_px):
    coordinates = np.dstack(np.meshgrid(np.arange(64), np.arange(48))).astype(np.float32)
    crop = crop_and_resize(coordinates, np.array([30.25, 24.5]), side_px, 16)
    np.testing.assert_allclose(crop.mean(axis=(0, 1)), [30.25, 24.5], atol=0.03)
