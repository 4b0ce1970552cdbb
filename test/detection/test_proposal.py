import numpy as np
import pytest

from mdsan_ros.detection.proposal import ProposalNetwork, Tile, generate_tile_pyramid

from support.flights import make_world


@pytest.mark.parametrize("seed", range(20))
def test_generate_tile_pyramid_covers_the_image_at_every_scale(seed):
    width, height = np.random.default_rng(seed).integers(1, 2000, 2).tolist()
    tiles = generate_tile_pyramid(width, height, max_side_px=384, ratio=3)
    for scale in {tile.scale for tile in tiles} | {1}:
        covered = np.zeros((height, width), bool)
        for tile in (tile for tile in tiles if tile.scale == scale):
            assert max(tile.width, tile.height) <= 384 * scale
            assert tile.left + tile.width <= width and tile.top + tile.height <= height
            covered[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width] = True
        assert covered.all()
    assert max(width, height) / tiles[0].scale <= 96


@pytest.mark.parametrize("tile", [Tile(0, 0, 640, 480, 1), Tile(151, 83, 333, 301, 2)])
def test_propose_boxes_returns_image_coordinates(tile):
    image, true_boxes = make_world().render(0.0)
    best = ProposalNetwork("", "cpu").propose_boxes(image, tile, 0.1).boxes[0]
    np.testing.assert_allclose(best[:2], true_boxes[0][:2], atol=5)
    assert best[2] == pytest.approx(true_boxes[0][2], rel=0.25)
