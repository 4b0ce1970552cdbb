"""Search regions: one around each predicted box, and a tile pyramid over the full frame."""

import math
from dataclasses import dataclass

import numpy as np

from mdsan_ros.detection.detections import Detections, compute_margin_px
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize

# Regions around a box. Sizes are in pixels of the network's input.
_MAX_TARGET_SIZE_PX = 64  # a larger target is downscaled: more pixels do not detect it better
_MIN_TARGET_SIZE_PX = 24  # the limit of downscaling to cover an uncertain position
_SIZE_TOLERANCE = 1.15
_REGION_PADDING_PX = 6
_EDGE_MARGIN_PX = 1.5

# The tile pyramid.
_TILE_OVERLAP_PX = 8
_PYRAMID_SCALE_RATIO = 2.7
_FULL_FRAME_PADDING = 1.3  # leaves context around a drone that fills the image


@dataclass(frozen=True)
class SearchRegion:
    """A square of the image, and the resolution at which the network receives it."""

    center_px: Array
    input_size_px: int
    scale: float  # image pixels per input pixel

    def extract_crop(self, image: Array) -> Array:
        """Return a copy of the region, shape (input_size_px, input_size_px, 3)."""
        return crop_and_resize(
            image, self.center_px, self.input_size_px * self.scale, self.input_size_px
        )

    def transform_to_image(self, detections: Detections) -> Detections:
        """Convert detections from crop coordinates to image coordinates."""
        crop_center = (self.input_size_px - 1) / 2
        boxes = (detections.boxes - (crop_center, crop_center, 0, 0)) * self.scale
        return Detections(boxes + (*self.center_px, 0, 0), detections.scores)

    def contains_boxes(self, boxes: Array) -> Array:
        """Return a mask of the (n, 4) image boxes that the region's edge does not clip."""
        half_size = (self.input_size_px / 2 - _EDGE_MARGIN_PX) * self.scale
        return compute_margin_px(boxes, self.center_px - half_size, self.center_px + half_size) > 0


def select_region(box: Array, radius_px: float, input_sizes_px: tuple[int, ...]) -> SearchRegion:
    """Return the cheapest region that contains `box` displaced by up to `radius_px`.

    A small box keeps its native resolution. `input_sizes_px` is in ascending order.
    """
    size_px = max(box[2], box[3])
    scale = max(1.0, size_px / max(_MAX_TARGET_SIZE_PX, input_sizes_px[0] / 2))
    required_px = (_SIZE_TOLERANCE * size_px + 2 * radius_px) / scale + _REGION_PADDING_PX
    input_px = next((size for size in input_sizes_px if size >= required_px), input_sizes_px[-1])
    scale *= max(1.0, min(required_px / input_px, size_px / scale / _MIN_TARGET_SIZE_PX))
    return SearchRegion(np.floor(box[:2]) + 0.5, input_px, scale)


def generate_tiles(width: int, height: int, input_size_px: int) -> list[SearchRegion]:
    """Cover an image with tiles at each scale, from one full-frame tile to native resolution."""
    full_frame_scale = max(1.0, _FULL_FRAME_PADDING * max(width, height) / input_size_px)
    level_count = math.ceil(math.log(full_frame_scale / _FULL_FRAME_PADDING, _PYRAMID_SCALE_RATIO))
    scales = [_PYRAMID_SCALE_RATIO**level for level in reversed(range(level_count))]
    return [
        SearchRegion(np.array([x, y]), input_size_px, scale)
        for scale in [full_frame_scale, *scales]
        for y in _compute_tile_centers(height, input_size_px * scale, _TILE_OVERLAP_PX * scale)
        for x in _compute_tile_centers(width, input_size_px * scale, _TILE_OVERLAP_PX * scale)
    ]


def _compute_tile_centers(length_px: int, tile_px: float, overlap_px: float) -> list[float]:
    if length_px <= tile_px + 0.5:
        return [length_px // 2 - 0.5]
    tile_count = math.ceil((length_px - overlap_px) / (tile_px - overlap_px))
    return list(np.linspace(tile_px / 2, length_px - tile_px / 2, tile_count).round() - 0.5)
