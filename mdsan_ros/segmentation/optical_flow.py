"""Optical flow between consecutive frames, with which the network warps the previous logits."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array

# Thermal has the larger weight because smoke and darkness do not affect it.
_MODALITY_WEIGHTS = (1, 2)
# From flow-input pixels to logit cells, and from gray levels to the range 0 to 1.
_OUTPUT_SCALES = np.array([0.5, 0.5, 1 / 255], np.float32)[:, None, None]


def make_flow_input(bgr: Array, thermal: Array, valid_mask: Array) -> Array:
    """Blend the valid modalities into one grayscale image of half the size.

    Args:
        bgr: Shape (height, width, 3), uint8.
        thermal: Normalized and registered, shape (height, width), uint8.
        valid_mask: Shape (2, rows, columns): RGB, then thermal. Zero where a modality is missing.
    """
    weights = valid_mask.max(axis=(1, 2)) * _MODALITY_WEIGHTS
    rgb_weight, thermal_weight = weights / weights.sum()
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    blended = cv2.addWeighted(gray, rgb_weight, thermal, thermal_weight, 0)
    return cv2.resize(blended, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


class OpticalFlow:
    """Dense inverse search (DIS) flow at the resolution of the logits."""

    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(1)

    def compute_flow(self, current: Array, previous: Array) -> Array:
        """Compute the backward flow between two outputs of `make_flow_input`.

        Returns:
            Shape (3, rows, columns), float32: the x and y offset in cells from each cell to its
            position in `previous`, and the photometric residual after warping, from 0 to 1.
        """
        height, width = current.shape
        flow_px = self._dis.calc(current, previous, np.empty(0))
        pixel_grid = np.mgrid[:height, :width][::-1].astype(np.float32)
        map_x, map_y = pixel_grid + flow_px.transpose(2, 0, 1)
        warped = cv2.remap(
            previous, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        residual = cv2.absdiff(current, warped).astype(np.float32)
        channels = cv2.merge([*cv2.split(flow_px), residual])
        cells = cv2.resize(channels, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        return cells.transpose(2, 0, 1) * _OUTPUT_SCALES
