from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mdsan_ros.detection.detections import Detections
from mdsan_ros.detection.tile_scheduler import TileScheduler

TILES = range(40)
IMAGE = np.zeros((480, 640, 3), np.uint8)


@pytest.fixture
def scheduler():
    with ThreadPoolExecutor(1) as executor:
        yield TileScheduler(lambda width, height: TILES, 1.0, 10, executor)


def search_frame(scheduler, elapsed_s, image=IMAGE):
    """Return the tiles that were searched."""
    scheduler.submit_tiles(
        image, elapsed_s, lambda _, tile: Detections(np.ones((1, 4)), np.array([tile]))
    )
    return scheduler.collect_detections().scores.tolist()


@pytest.mark.parametrize("rate_hz", [5, 30, 60])
def test_submit_tiles_spreads_all_tiles_over_the_period_at_any_frame_rate(scheduler, rate_hz):
    search_frame(scheduler, 0.0)
    batches = [search_frame(scheduler, 1 / rate_hz) for _ in range(rate_hz + 1)]
    assert {tile for batch in batches for tile in batch} == set(TILES)
    assert max(map(len, batches)) <= len(TILES) / rate_hz + 1


def test_submit_tiles_searches_the_full_frame_after_a_gap_that_it_did_not_cause(scheduler):
    counts = [len(search_frame(scheduler, elapsed_s)) for elapsed_s in (0.0, 2.0, 0.1, 1.9)]
    assert counts == [40, 10, 4, 40]


def test_submit_tiles_searches_the_full_frame_after_a_size_change(scheduler):
    search_frame(scheduler, 0.0)
    assert len(search_frame(scheduler, 0.1, IMAGE[:240])) == len(TILES)
