"""Image sizes, always as (width, height) in pixels, and resizing."""

import cv2

from mdsan_ros.geometry.arrays import Array

Size = tuple[int, int]


def get_image_size(image: Array) -> Size:
    """Return the width and height of an image of shape (height, width, ...)."""
    return image.shape[1], image.shape[0]


def format_image_size(image: Array) -> str:
    """Return the size for a message, such as "640×480"."""
    return "{}×{}".format(*get_image_size(image))


def limit_size(size: Size, max_side_px: int) -> Size:
    """Scale `size` down, keeping its aspect ratio, until no side exceeds `max_side_px`."""
    scale = min(1.0, max_side_px / max(size))
    return max(1, round(scale * size[0])), max(1, round(scale * size[1]))


def resize_image(image: Array, size: Size) -> Array:
    """Resize bilinearly, with anti-aliasing when both sides shrink by a factor of 2 or more."""
    double_size = 2 * size[0], 2 * size[1]
    if image.shape[1] >= double_size[0] and image.shape[0] >= double_size[1]:
        # INTER_AREA is fast only for an integer factor.
        return cv2.resize(cv2.resize(image, double_size), size, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size)
