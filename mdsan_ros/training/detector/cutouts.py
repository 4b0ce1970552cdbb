"""Extract a real drone, bird or aircraft from a plain background, to paste it over other scenes.

In its own images alone, a network would learn the sky instead of the object.
"""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.simulation.sprite import Sprite

_MAX_SIZE_PX = 140
_MAX_BACKGROUND_NOISE = 12  # in 8-bit levels
_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def extract_foreground(image: Array, box: Array) -> Sprite | None:
    """Return the contents of a (4,) box as a sprite, or None if the background is not plain."""
    scale = max(1.0, box[2:].max() / _MAX_SIZE_PX)
    size_px = box[2:] / scale
    side_px = int(1.15 * size_px.max()) + 12
    patch = crop_and_resize(image, box[:2], side_px * scale, side_px).astype(np.float32)
    offsets_px = np.dstack(np.meshgrid(*[np.arange(side_px) - (side_px - 1) / 2] * 2))
    distance_outside_px = (np.abs(offsets_px) - size_px / 2).max(axis=2)
    border_mask = (distance_outside_px > 2) & (distance_outside_px < 12)
    background = _fit_color_plane(patch, offsets_px / side_px, border_mask)

    contrast = np.abs(patch - background).max(axis=2)
    noise = np.percentile(contrast[border_mask], 99)
    peak = contrast[distance_outside_px < 0].max(initial=0)
    if noise > _MAX_BACKGROUND_NOISE or peak < 20 + 3 * noise:
        return None
    opaque_contrast = (0.6 if size_px.max() < 60 else 0.25) * peak  # a small object is all edge
    alpha = ((contrast - noise) / (opaque_contrast - noise)).clip(0, 1) * (distance_outside_px <= 2)
    color = np.clip(patch - (1 - alpha[..., None]) * background, 0, 255 * alpha[..., None])

    foreground_px = offsets_px[alpha > 0.3]
    low, high = foreground_px.min(axis=0) - 0.5, foreground_px.max(axis=0) + 0.5
    if (high - low).max() < 0.7 * size_px.max():
        return None  # part of the object has the background's color
    span_px = float(size_px.max())
    # An octagon, because a rectangle's corners would enlarge the box of a rotated sprite.
    outline = np.vstack([_CORNERS * [1, 0.4], _CORNERS * [0.4, 1]]) * size_px / span_px
    pixels = cv2.convertScaleAbs(np.dstack([color, 255 * alpha]))
    return Sprite(pixels, np.full(2, (side_px - 1) / 2), span_px, outline) if span_px > 5 else None


def _fit_color_plane(patch: Array, positions: Array, mask: Array) -> Array:
    """Return the linear color gradient that best fits the masked pixels."""
    terms = np.dstack([positions, np.ones(mask.shape)])
    return terms @ np.linalg.lstsq(terms[mask], patch[mask], rcond=None)[0]
