"""The random parts of a training image: viewpoint, background, camera and box error."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.simulation.sensor import Sensor

_LEVEL_VIEW_FROM_WORLD = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
# With smaller errors, the encoder learns to trust the box instead of the pixels.
_BOX_ERROR_SIGMAS = (0.035, 0.035, 0.16)
_BOX_OUTLIER_PROBABILITY = 0.04


def sample_view(rng: np.random.Generator) -> Array:
    """Sample the (3, 3) `view_from_body` of a tilted drone, usually from near its own altitude."""
    elevation = rng.normal(0, 0.25) if rng.random() < 0.7 else rng.uniform(-1.57, 1.57)
    world_from_body = Rotation.from_euler(
        "zxy", [rng.uniform(0, 2 * np.pi), rng.normal(0, 0.13), elevation + rng.normal(0, 0.1)]
    )
    return _LEVEL_VIEW_FROM_WORLD @ world_from_body.as_matrix()


def sample_sprite_transform(rng: np.random.Generator, span_px: float) -> Array:
    """Sample a (2, 2) `pixels_from_spans` with camera roll and slight lens distortion."""
    # In wind or in a turn a drone banks steeply, and a camera may be mounted at any roll.
    roll = rng.normal(0, rng.choice([0.12, 0.6, 3.0], p=[0.72, 0.23, 0.05]))
    cos, sin = np.cos(roll), np.sin(roll)
    return span_px * np.array([[cos, -sin], [sin, cos]]) * np.exp(rng.normal(0, 0.03, (2, 1)))


def sample_background(
    backgrounds: Sequence[Array], rng: np.random.Generator, side_px: int
) -> Array:
    """Return a new (side_px, side_px, 3) crop of one background, at a random scale."""
    source = backgrounds[int(rng.integers(len(backgrounds)))]
    source_size = np.array(source.shape[1::-1])
    source_side_px = min(side_px * np.exp(rng.uniform(-1.1, 0.9)), source_size.min())
    center_px = rng.uniform(source_side_px / 2, source_size - source_side_px / 2 + 1e-6)
    image = crop_and_resize(source, center_px, source_side_px, side_px)
    if rng.random() < 0.25:
        image = np.rot90(image, int(rng.integers(1, 4)))
    if rng.random() < 0.2:
        image = image[..., rng.permutation(3)]
    image = np.ascontiguousarray(image)
    if rng.random() < 0.25:
        _draw_clutter(image, rng)
    return image


def apply_camera_augmentation(
    image: Array, rng: np.random.Generator, severity: float = 1.0
) -> Array:
    """Return the BGR image with random color, exposure, blur, noise and JPEG compression.

    `severity` goes from 0 (a clean sensor) to 1.
    """
    saturation = 0.0 if rng.random() < 0.07 else rng.uniform(0.4, 1.3)
    color_matrix = saturation * np.eye(3) + (1 - saturation) / 3
    tint = np.exp(rng.normal(0, 0.06 * (saturation > 0), (3, 1)))
    sensor = Sensor.sample(rng, severity)
    motion_blur_px = rng.normal(0, 2.5 * severity, 2) * (rng.random() < 0.2)
    channel_order = rng.permutation(3) if rng.random() < 0.15 else np.arange(3)
    brightness = min(1.0, rng.uniform(0.25, 5))
    image = cv2.transform(image, brightness * color_matrix[channel_order] * tint)
    return apply_sensor(image, sensor, rng, motion_blur_px)


def apply_sensor(
    image: Array, sensor: Sensor, rng: np.random.Generator, motion_blur_px: Array
) -> Array:
    """Return the BGR image after the sensor's effects and a JPEG round trip."""
    jpeg = sensor.encode_jpeg(sensor.apply_effects(image, rng, motion_blur_px))
    decoded = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    assert decoded is not None
    return decoded


def sample_box_error(rng: np.random.Generator) -> Array:
    """Sample a detector's error: the center's x and y in box sides, and the log of the scale."""
    error = rng.normal(0, _BOX_ERROR_SIGMAS)
    return 2 * error if rng.random() < _BOX_OUTLIER_PROBABILITY else error


def perturb_box(box: Array, error: Array) -> Array:
    """Apply an error from `sample_box_error` to a box of center x, center y, width and height."""
    return np.concatenate([box[:2] + error[:2] * box[2:].max(), box[2:] * np.exp(error[2])])


def _draw_clutter(image: Array, rng: np.random.Generator) -> None:
    """Draw small, sharp shapes that resemble cables, lamps, fixtures and text."""
    for _ in range(rng.integers(1, 7)):
        color = (rng.choice([20, 120, 240]) + rng.uniform(-20, 20, 3)).tolist()
        x, y, end_x, end_y = rng.integers(0, len(image), 4).tolist()
        shape_index, size = rng.integers(4), int(rng.integers(2, 16))
        if shape_index == 0:
            cv2.line(image, (x, y), (end_x, end_y), color, 1 + size // 7, cv2.LINE_AA)
        elif shape_index == 1:
            axes = (size, 1 + int(size * rng.random()))
            cv2.ellipse(image, (x, y), axes, rng.normal(0, 30), 0, 360, color, -1, cv2.LINE_AA)
        elif shape_index == 2:
            thickness = int(rng.choice([cv2.FILLED, 1]))
            cv2.rectangle(image, (x, y), (x + 2 * size, y + end_x % 12), color, thickness)
        else:
            text = "".join(map(chr, rng.integers(35, 123, rng.integers(1, 5))))
            cv2.putText(image, text, (x, y), 0, 0.2 + size / 18, color, 1, cv2.LINE_AA)
