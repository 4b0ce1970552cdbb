"""The images and sprites that training windows are composed from."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from mdsan_ros.datasets.yolo import DetectionSample
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.sprite import Sprite
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.detector.cutouts import extract_foreground
from mdsan_ros.training.distributed import count_cores
from mdsan_ros.training.synthetic import (
    load_backgrounds,
    render_distractor_sprites,
    render_drone_sprites,
)

_MIN_LEVEL_SIDE_PX = 24
_BACKGROUND_UNIT_AREA = 100_000  # a background is listed once for each such area in pixels
_MIN_CUTOUT_SIZE_PX = 14
_NO_BOXES = np.zeros((0, 4))


@dataclass(frozen=True)
class SourceImage:
    """An image pyramid, and the (n, 4) boxes of its drones and its birds or aircraft."""

    levels: list[Array]  # BGR; each has half the resolution of the one before
    drone_boxes: Array
    distractor_boxes: Array

    @property
    def size_px(self) -> Array:
        return np.array(self.levels[0].shape[1::-1])

    def warp_into(self, window: Array, source_from_window: Array, border_mode: int) -> None:
        """Resample into `window` through a (2, 3) affine map, from a level that does not alias."""
        scale = np.hypot(*source_from_window[:, 0])
        level = min(max(int(np.log2(scale) + 0.35), 0), len(self.levels) - 1)
        matrix = source_from_window / 2**level
        matrix[:, 2] += 0.5 / 2**level - 0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(self.levels[level], matrix, window.shape[:2], window, flags, border_mode)


@dataclass(frozen=True)
class Sources:
    """All training material. The three lists of indices into `images` are disjoint."""

    images: list[SourceImage]
    drone_indices: list[int]
    distractor_indices: list[int]
    background_indices: list[int]
    rendered_drones: list[Sprite]
    rendered_distractors: list[Sprite]
    drone_cutouts: list[Sprite]
    distractor_cutouts: list[Sprite]


def load_sources(
    config: TrainingConfig,
    drones: Sequence[DetectionSample],
    distractors: Sequence[DetectionSample],
    extra_backgrounds: Sequence[Array],
) -> Sources:
    """Render the sprites, extract the cutouts, and build every image's pyramid."""
    rendered_drones = [drone.sprite for drone in render_drone_sprites(config, 0.02, 6)]
    rendered_distractors = render_distractor_sprites(config, len(rendered_drones) // 3)
    entries = [
        *((sample.image, sample.boxes, _NO_BOXES) for sample in drones),
        *((sample.image, _NO_BOXES, sample.boxes) for sample in distractors),
        *((image, _NO_BOXES, _NO_BOXES) for image in load_backgrounds(config)),
        *((image, _NO_BOXES, _NO_BOXES) for image in extra_backgrounds),
    ]
    with ThreadPoolExecutor(count_cores()) as pool:
        images = list(pool.map(lambda entry: SourceImage(_halve(entry[0]), *entry[1:]), entries))
        drone_cutouts, distractor_cutouts = (
            [sprite for sprites in pool.map(_extract_cutouts, samples) for sprite in sprites]
            for samples in (drones, distractors)
        )
    has_drone = np.array([len(image.drone_boxes) > 0 for image in images])
    has_distractor = np.array([len(image.distractor_boxes) > 0 for image in images])
    background_indices = np.flatnonzero(~has_drone & ~has_distractor)
    areas = np.array([images[index].size_px.prod() for index in background_indices])
    return Sources(
        images,
        np.flatnonzero(has_drone).tolist(),
        np.flatnonzero(has_distractor).tolist(),
        np.repeat(background_indices, (areas // _BACKGROUND_UNIT_AREA).clip(1, 16)).tolist(),
        rendered_drones,
        rendered_distractors,
        drone_cutouts,
        distractor_cutouts,
    )


def _halve(image: Array) -> list[Array]:
    """Return the image and its successive halvings."""
    levels = [image]
    while min(levels[-1].shape[:2]) >= 2 * _MIN_LEVEL_SIDE_PX:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return levels


def _extract_cutouts(sample: DetectionSample) -> list[Sprite]:
    boxes = sample.boxes[sample.boxes[:, 2:].max(axis=1) >= _MIN_CUTOUT_SIZE_PX]
    return [sprite for box in boxes if (sprite := extract_foreground(sample.image, box))]
