"""Random training windows: real drones, distractors and hard negatives, with sprites on top."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from torch.utils.data import Dataset

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.sprite import Sprite
from mdsan_ros.training.augmentation import apply_camera_augmentation
from mdsan_ros.training.detector.compositing import Window
from mdsan_ros.training.detector.hard_negatives import HardNegativeTable
from mdsan_ros.training.detector.sources import Sources
from mdsan_ros.training.trainer import make_step_rng

T = TypeVar("T")

MAX_BOX_COUNT = 6
WINDOW_SIDES_PX = (128, 96, 192, 128)  # by step, in a cycle

# What a window is cut from. The remainder is a random part of a background.
_DRONE_FRACTION, _DISTRACTOR_FRACTION = 0.36, 0.08
_HARD_NEGATIVE_FRACTION, _DRONE_SCENE_FRACTION = 0.2, 0.08

_CUTOUT_PROBABILITY = 0.4
_SHADOW_PROBABILITY = 0.06
_OCCLUDER_PROBABILITY = 0.1
_THERMAL_PROBABILITY = 0.04  # an inverted gray image: warm objects under a cold sky
_INSET_PROBABILITY = 0.1
_MIN_VISIBLE_FRACTION = 0.3
_MIN_SIZE_PX = 4.5


class WindowDataset(Dataset[dict[str, Array]]):
    """Maps a step index to a batch of n windows of one size.

    Keys:
        images: BGR bytes, (n, side, side, 3).
        drone_boxes, distractor_boxes: (n, MAX_BOX_COUNT, 4), clipped to the window. An unused
            row is zero.
        occlusions: The hidden fraction of each drone box, (n, MAX_BOX_COUNT).
        source_indices, source_from_window: The source image, and the (n, 2, 3) map into it.
        step: The step index.
    """

    def __init__(self, sources: Sources, batch_pixel_count: int, seed: int) -> None:
        self.hard_negatives = HardNegativeTable()
        self._sources, self._batch_pixel_count, self._seed = sources, batch_pixel_count, seed

    def __getitem__(self, step: int) -> dict[str, Array]:
        rng, hard_negatives = make_step_rng(self._seed, step), self.hard_negatives.get_rows(step)
        side_px = WINDOW_SIDES_PX[step % len(WINDOW_SIDES_PX)]
        count = self._batch_pixel_count // side_px**2
        samples = [self._sample_window(side_px, hard_negatives, rng) for _ in range(count)]
        batch = {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}
        return batch | {"step": np.array(step)}

    def _sample_window(
        self, side_px: int, hard_negatives: Array, rng: np.random.Generator
    ) -> dict[str, Array]:
        sources = self._sources
        source_index, point_px, scale = self._sample_source(side_px, hard_negatives, rng)
        matrix = _sample_affine(point_px, scale, side_px, rng)
        window = self._cut_window(source_index, matrix, side_px, rng)
        is_real = bool(window.drone_boxes or window.distractor_boxes)

        if rng.random() < _SHADOW_PROBABILITY:
            window.cast_shadow(_choose(sources.rendered_drones, rng), rng)
        for is_drone, probability in ((True, 0.65), (False, 0.5), (True, 0.2)):
            if rng.random() < probability * (0.3 if is_real else 1):
                window.paste_sprite(self._choose_sprite(is_drone, rng), is_drone, rng)
        boxes = window.drone_boxes + window.distractor_boxes
        if boxes and rng.random() < _OCCLUDER_PROBABILITY:
            window.occlude_box(_choose(boxes, rng), self._sample_background(side_px, rng), rng)

        image = window.image
        if rng.random() < _THERMAL_PROBABILITY:
            image = cv2.cvtColor(255 - cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        severity = rng.uniform(0, 0.6 if is_real else 1.0)
        drone_boxes, occlusions = _clip_boxes(window, window.drone_boxes)
        return {
            "images": apply_camera_augmentation(image, rng, severity) if severity > 0.1 else image,
            "drone_boxes": drone_boxes,
            "distractor_boxes": _clip_boxes(window, window.distractor_boxes)[0],
            "occlusions": occlusions,
            "source_indices": np.array(source_index),
            "source_from_window": matrix.astype(np.float32),
        }

    def _sample_source(
        self, side_px: int, hard_negatives: Array, rng: np.random.Generator
    ) -> tuple[int, Array, float]:
        """Return a source image's index, a point in it, and source pixels per window pixel."""
        sources, draw = self._sources, rng.random()
        for indices, fraction in (
            (sources.drone_indices, _DRONE_FRACTION),
            (sources.distractor_indices, _DISTRACTOR_FRACTION),
        ):
            if 0 <= draw < fraction and indices:
                index = _choose(indices, rng)
                image = sources.images[index]
                boxes = image.drone_boxes if len(image.drone_boxes) else image.distractor_boxes
                box = boxes[rng.integers(len(boxes))]
                return index, box[:2], _sample_object_scale(box[2:].max(), side_px, rng)
            draw -= fraction
        if 0 <= draw < _HARD_NEGATIVE_FRACTION and len(hard_negatives):
            row = hard_negatives[rng.integers(len(hard_negatives))]
            return int(row[0]), row[1:3], row[3] * np.exp(rng.normal(0, 0.2))
        is_drone_scene = draw > 1 - _DRONE_FRACTION - _DISTRACTOR_FRACTION - _DRONE_SCENE_FRACTION
        indices = sources.drone_indices if is_drone_scene else []
        index = _choose(indices or sources.background_indices, rng)
        return index, rng.random(2) * sources.images[index].size_px, _sample_scene_scale(rng)

    def _cut_window(
        self, source_index: int, matrix: Array, side_px: int, rng: np.random.Generator
    ) -> Window:
        """Resample the source. Beyond its edge lies another scene, or its edge pixels repeated."""
        source = self._sources.images[source_index]
        corners = np.array([[0, 0, 1], [side_px, 0, 1], [0, side_px, 1], [side_px, side_px, 1]])
        source_corners = corners @ matrix.T
        covers_window = ((source_corners >= 0) & (source_corners <= source.size_px)).all()
        if covers_window or rng.random() < 0.45:
            image, border_mode = np.empty((side_px, side_px, 3), np.uint8), cv2.BORDER_REPLICATE
        else:
            image, border_mode = self._sample_background(side_px, rng), cv2.BORDER_TRANSPARENT
        source.warp_into(image, matrix, border_mode)
        window = Window(
            image,
            _project_boxes(source.drone_boxes, matrix),
            _project_boxes(source.distractor_boxes, matrix),
        )
        # A downscaled close-up is a small inset. Negatives need insets too, or one means a drone.
        if not len(source.drone_boxes) and rng.random() < _INSET_PROBABILITY:
            inset = self._sources.images[_choose(self._sources.background_indices, rng)]
            scale = inset.size_px.max() / (side_px * rng.uniform(0.15, 0.9))
            inset_matrix = _sample_affine(inset.size_px / 2, scale, side_px, rng)
            inset.warp_into(image, inset_matrix, cv2.BORDER_TRANSPARENT)
        return window

    def _sample_background(self, side_px: int, rng: np.random.Generator) -> Array:
        source = self._sources.images[_choose(self._sources.background_indices, rng)]
        point_px = rng.random(2) * source.size_px
        matrix = _sample_affine(point_px, _sample_scene_scale(rng), side_px, rng)
        image = np.empty((side_px, side_px, 3), np.uint8)
        source.warp_into(image, matrix, cv2.BORDER_REFLECT)
        return image

    def _choose_sprite(self, is_drone: bool, rng: np.random.Generator) -> Sprite:
        sources = self._sources
        rendered = sources.rendered_drones if is_drone else sources.rendered_distractors
        cutouts = sources.drone_cutouts if is_drone else sources.distractor_cutouts
        return _choose(cutouts if cutouts and rng.random() < _CUTOUT_PROBABILITY else rendered, rng)


def _choose(items: Sequence[T], rng: np.random.Generator) -> T:
    return items[int(rng.random() * len(items))]


def _sample_scene_scale(rng: np.random.Generator) -> float:
    return 1.0 if rng.random() < 0.25 else float(np.exp(rng.triangular(-1.1, -0.1, 2.0)))


def _sample_object_scale(size_px: float, side_px: int, rng: np.random.Generator) -> float:
    """Keep a small object near its native size, and shrink a large one to fit the window."""
    zoom = 1.0 if rng.random() < 0.25 else np.exp(rng.uniform(-0.55, 0.55))
    max_size_px = np.exp(rng.triangular(np.log(14), np.log(60), np.log(min(side_px, 140))))
    return float(size_px / max(min(size_px * zoom, max_size_px), min(size_px, 8)))


def _sample_affine(point_px: Array, scale: float, side_px: int, rng: np.random.Generator) -> Array:
    """Return a (2, 3) `source_from_window` that puts the source point somewhere in the window."""
    is_native = scale == 1.0  # as on a camera frame: no interpolation
    angle = 0.0 if is_native else rng.normal(0, _choose((0.06, 0.06, 0.12, 0.12, 0.4), rng))
    stretch = 1.0 if is_native else np.exp(rng.normal(0, 0.08))
    cos, sin, flip = np.cos(angle), np.sin(angle), _choose((-1, 1), rng)
    linear = scale * np.array([[flip * cos, -sin * stretch], [flip * sin, cos * stretch]])
    shift = point_px - linear @ (side_px * rng.triangular(-0.05, 0.5, 1.05, 2))
    return np.column_stack([linear, shift.round() if is_native else shift])


def _project_boxes(boxes: Array, source_from_window: Array) -> list[Array]:
    """Map source boxes into the window. A size becomes that of the rotated inscribed ellipse."""
    if not len(boxes):
        return []
    linear = np.linalg.inv(source_from_window[:, :2])
    centers = (boxes[:, :2] - source_from_window[:, 2]) @ linear.T
    return list(np.hstack([centers, np.sqrt(boxes[:, 2:] ** 2 @ (linear**2).T)]))


def _clip_boxes(window: Window, boxes: list[Array]) -> tuple[Array, Array]:
    """Return the clipped boxes that are visible enough to label, and their occlusions."""
    rows = np.zeros((MAX_BOX_COUNT, 5), np.float32)
    count, limit_px = 0, len(window.image) - 0.5
    for box in boxes:
        x, y, width, height = box.tolist()
        left, right = max(x - width / 2, -0.5), min(x + width / 2, limit_px)
        top, bottom = max(y - height / 2, -0.5), min(y + height / 2, limit_px)
        if right <= left or bottom <= top or max(right - left, bottom - top) < _MIN_SIZE_PX:
            continue
        occlusion = window.measure_occlusion(box)
        visible_area = (1 - occlusion) * (right - left) * (bottom - top)
        if visible_area > _MIN_VISIBLE_FRACTION * width * height and count < MAX_BOX_COUNT:
            center = (left + right) / 2, (top + bottom) / 2
            rows[count] = *center, right - left, bottom - top, occlusion
            count += 1
    return rows[:, :4], rows[:, 4]
