"""Square image crops. Pixel centers have integer coordinates, as in CameraInfo."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array

CROP_PX = 64
CROP_MARGIN = 1.5  # a crop's side over the longer side of its box

_MAX_SUPERSAMPLING = 4


def crop_and_resize(image: Array, center_px: Array, side_px: float, output_px: int) -> Array:
    """Resample the square around `center_px` (x, y) to `output_px`, replicating the border."""
    scale = side_px / output_px
    # Supersample and average, so that thin structures do not alias when downscaled.
    supersampling = min(int(np.ceil(scale - 0.25)), _MAX_SUPERSAMPLING) if scale > 1.25 else 1
    step_px, sample_count = scale / supersampling, output_px * supersampling
    left, top = np.asarray(center_px) - step_px * (sample_count - 1) / 2
    crop = cv2.warpAffine(
        image,
        np.array([[step_px, 0, left], [0, step_px, top]]),
        (sample_count, sample_count),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if supersampling == 1:
        return crop
    return cv2.resize(crop, (output_px, output_px), interpolation=cv2.INTER_AREA)


def crop_target(image: Array, box: Array) -> Array:
    """Return the encoder's (64, 64, 3) input for a box: center x, center y, width, height."""
    return crop_and_resize(image, box[:2], CROP_MARGIN * box[2:].max(), CROP_PX)
