"""The proposal network: a cheap search of image tiles for anything that may be a drone."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logit

from mdsan_ros.detection.detections import Detections
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import PROPOSAL_MODEL, get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession

STRIDE_PX = 8
REFERENCE_SIZE_PX = 24
_INPUT_MULTIPLE_PX = 32
_MAX_TARGET_SIZE_PX = 96  # in the network's input; larger targets need a coarser level
_LOCAL_TARGET_SIZE_PX = 64
_TILE_OVERLAP_PX = 24
_PEAK_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Tile:
    """A rectangle of the image, in pixels, which the network sees reduced by `scale`."""

    left: int
    top: int
    width: int
    height: int
    scale: int


class ProposalNetwork:
    """Returns the peaks of a drone heatmap as square boxes."""

    def __init__(self, model_directory: str, provider: str) -> None:
        self._session = OnnxSession(get_model_path(model_directory, PROPOSAL_MODEL), provider)
        self._session.warm_up((1, _INPUT_MULTIPLE_PX, _INPUT_MULTIPLE_PX, 3))

    def propose_boxes(self, image: Array, tile: Tile, min_score: float) -> Detections:
        """Return the proposals in one tile of a BGR image, in image coordinates, best first."""
        scale = tile.scale
        width, height = tile.width // scale, tile.height // scale
        if not width or not height:
            return Detections.empty()
        pixels = image[tile.top : tile.top + height * scale, tile.left : tile.left + width * scale]
        if scale > 1:
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        bottom, right = -height % _INPUT_MULTIPLE_PX, -width % _INPUT_MULTIPLE_PX
        pixels = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)

        output = self._session(pixels[None])[0][0]
        logits = output[0]
        is_peak = logits >= np.maximum(cv2.dilate(logits, _PEAK_KERNEL), logit(min_score))
        rows, columns = np.nonzero(is_peak)
        if not len(rows):
            return Detections.empty()
        peaks = output[:, rows, columns].astype(float)
        cells = np.array([columns, rows]) + 0.5 + peaks[1:3]
        x, y = cells * STRIDE_PX * scale - 0.5 + [[tile.left], [tile.top]]
        sizes_px = REFERENCE_SIZE_PX * scale * np.exp(peaks[3].clip(-2, 2))
        proposals = Detections(np.column_stack([x, y, sizes_px, sizes_px]), expit(peaks[0]))
        return proposals.sort_by_score()


def generate_tile_pyramid(width: int, height: int, max_side_px: int, ratio: int) -> list[Tile]:
    """Cover an image at scales 1, `ratio`, `ratio`² and so on, up to a drone that fills it.

    No tile is larger than `max_side_px` in the network's input.
    """
    level_count = 1 + max(0, math.ceil(math.log(max(width, height) / _MAX_TARGET_SIZE_PX, ratio)))
    return [
        Tile(left, top, tile_width, tile_height, scale)
        for scale in (ratio**level for level in reversed(range(level_count)))
        for top, tile_height in _split_axis(height, max_side_px * scale, _TILE_OVERLAP_PX * scale)
        for left, tile_width in _split_axis(width, max_side_px * scale, _TILE_OVERLAP_PX * scale)
    ]


def make_tile_around(box: Array, radius_px: float, width: int, height: int) -> Tile:
    """Return the part of the image that holds a (4,) box displaced by up to `radius_px`."""
    size_px = max(box[2], box[3])
    half_side_px = max(radius_px + size_px, _INPUT_MULTIPLE_PX)
    left, top = (box[:2] - half_side_px).clip(0, (width, height)).astype(int).tolist()
    right, bottom = (box[:2] + half_side_px).clip(0, (width, height)).astype(int).tolist()
    return Tile(left, top, right - left, bottom - top, math.ceil(size_px / _LOCAL_TARGET_SIZE_PX))


def _split_axis(length_px: int, max_tile_px: int, overlap_px: int) -> list[tuple[int, int]]:
    """Return the start and length of the fewest equal, overlapping intervals."""
    count = max(1, math.ceil((length_px - overlap_px) / (max_tile_px - overlap_px)))
    tile_px = math.ceil((length_px + (count - 1) * overlap_px) / count)
    return [(round(start), tile_px) for start in np.linspace(0, length_px - tile_px, count)]
