import numpy as np
import pytest

from mdsan_ros.detection.search import generate_tiles, select_region
from mdsan_ros.detection.yolo import INPUT_SIZES_PX


@pytest.mark.parametrize(("width", "height"), [(64, 64), (640, 480), (333, 901), (1920, 1080)])
def test_generate_tiles_covers_every_pixel_at_native_resolution(width, height):
    covered = np.zeros((height, width), bool)
    for tile in generate_tiles(width, height, 128):
        if tile.scale == 1:
            left, top = (tile.center_px - 63.5).round().astype(int)
            covered[max(top, 0) : top + 128, max(left, 0) : left + 128] = True
    assert covered.all()


@pytest.mark.parametrize(
    ("size_px", "radius_px", "expected_input_size_px"), [(10, 5, 64), (30, 20, 96), (300, 100, 128)]
)
def test_select_region_uses_the_smallest_input_that_contains_the_displaced_box(
    size_px, radius_px, expected_input_size_px
):
    box = np.array([500, 400, size_px, size_px / 2])
    region = select_region(box, radius_px, INPUT_SIZES_PX)
    assert region.input_size_px == expected_input_size_px
    displaced_boxes = box + np.outer([-1, 1], [radius_px, radius_px, 0, 0])
    assert region.contains_boxes(displaced_boxes).all()
