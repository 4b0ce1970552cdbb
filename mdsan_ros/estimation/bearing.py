"""The direction and angular size of a box, measured between undistorted rays."""

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_MARGIN
from mdsan_ros.observations import BearingMeasurement, View

# The mean ratio of a box's longer side to the airframe's span, which is its widest diagonal.
APPARENT_SPAN = 0.92
# The center, then the left, right, top and bottom edges, in units of the box's longer side.
_SAMPLE_OFFSETS = np.array([[0, 0], [-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]])


def measure_bearing(box: Array, view: View) -> BearingMeasurement | None:
    """Measure a box (center x, center y, width, height in pixels) in world axes.

    The angle is that of the longer side, so it is unchanged if the camera is mounted on its side.
    Returns None outside the lens model's domain.
    """
    width, height = box[2:]
    pixels = box[:2] + _SAMPLE_OFFSETS * max(width, height)
    rays = view.camera.unproject_pixels(pixels) @ view.pose.world_from_camera.T
    if not np.isfinite(rays).all():
        return None
    # Intersect each edge's ray with the plane at unit distance along the central ray.
    direction, edges = rays[0], rays[1:] / (rays[1:] @ rays[0])[:, None]
    extents = edges[1::2] - edges[::2]
    longer_extent = extents[int(height > width)]
    angle = float(np.sqrt(longer_extent @ longer_extent))
    return BearingMeasurement(direction, angle, CROP_MARGIN * extents)


def estimate_position_from_box(measurement: BearingMeasurement) -> Array:
    """Return the relative position (3,) in spans, from the box alone."""
    return measurement.direction * APPARENT_SPAN / measurement.angle


def apply_box_correction(measurement: BearingMeasurement, correction: Array) -> Array:
    """Return the relative position (3,) in spans, refined by the encoder.

    `correction` (3,) is log(span / box side), then the center's offset in crop widths and heights.
    """
    ray = measurement.direction + correction[1:] @ measurement.crop_axes
    return ray / (np.sqrt(ray @ ray) * measurement.angle * np.exp(correction[0]))
