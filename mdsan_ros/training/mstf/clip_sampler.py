"""Training clips, synthesized by moving a virtual camera over labeled images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mdsan_ros.datasets.rgbt import ImagePair, RgbtSample
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import read_image, read_labels, read_thermal
from mdsan_ros.segmentation.classes import IGNORE_INDEX
from mdsan_ros.segmentation.labels import LOGIT_STRIDE
from mdsan_ros.segmentation.metadata import ModelMetadata
from mdsan_ros.segmentation.resizing import Size
from mdsan_ros.segmentation.temporal_cache import REFERENCE_AGES_S
from mdsan_ros.training.distributed import count_cores
from mdsan_ros.training.mstf.augmentation import SensorAugmentation

_MAX_CACHED_IMAGES = 2000
_SOURCE_SCALE = 4 / 3  # source size over input size, which leaves detail to zoom into
_PLAIN_BACKGROUND_PROBABILITY = 0.06
_FRAME_COPY_PASTE_PROBABILITY = 0.3
_CLIP_COPY_PASTE_PROBABILITY = 0.6
_RARE_CLASS_FOCUS_PROBABILITY = 0.7


class Clip(NamedTuple):
    bgr: Array  # (time, height, width, 3), uint8
    thermal: Array  # (time, height, width), uint8
    valid_mask: Array  # (time, 2, height / 4, width / 4), float32
    labels: Array  # (time, height, width), uint8


@dataclass(frozen=True)
class CameraMotion:
    """The path of a crop over an image. Pixels are those of the network's input size."""

    center_px: Array  # at time 0
    zoom: Array  # x and y; a negative x mirrors the image
    roll_rad: float
    rates: Array  # per second: x and y in pixels, logarithm of the zoom, roll in radians
    jitter_px: float

    def sample_transform(self, time_s: float, crop_size: Size, rng: np.random.Generator) -> Array:
        """Return the (2, 3) affine transform from image pixels to crop pixels, with jitter."""
        *shift_px, log_zoom, roll_change_rad = self.rates * time_s
        cos, sin = np.cos(self.roll_rad + roll_change_rad), np.sin(self.roll_rad + roll_change_rad)
        linear = np.array([[cos, -sin], [sin, cos]]) * self.zoom * np.exp(log_zoom)
        crop_center_px = np.divide(crop_size, 2) + shift_px + rng.normal(0, self.jitter_px, 2)
        return np.column_stack([linear, crop_center_px - linear @ self.center_px])


class ClipSampler:
    """Sample augmented clips. All randomness comes from the generator that each call receives.

    The constructor decodes up to 2000 images, so that forked loader workers share one copy.
    Any others are read on each use.
    """

    def __init__(self, samples: Sequence[RgbtSample], metadata: ModelMetadata) -> None:
        self.input_size = metadata.size
        self._samples, self._metadata = samples, metadata
        self._source_size = [round(_SOURCE_SCALE * side) for side in metadata.size]
        self._augmentation = SensorAugmentation(metadata.size)
        pairs = [sample.images for sample in samples]
        pairs += [pair for sample in samples for pair in sample.references]
        pairs = list(dict.fromkeys(pairs))[:_MAX_CACHED_IMAGES]
        paths = [sample.labels for sample in samples[:_MAX_CACHED_IMAGES]]
        with ThreadPoolExecutor(count_cores()) as pool:
            self._images = dict(zip(pairs, pool.map(self._read_images, pairs), strict=True))
            self._labels = dict(zip(paths, pool.map(self._read_labels, paths), strict=True))

    def sample_clip(
        self, rng: np.random.Generator, crop_size: Size, times_s: Sequence[float] = (0.0,)
    ) -> Clip:
        """Return a clip with one frame of `crop_size` at each of `times_s`, which end at 0."""
        frames, labels = self._sample_crops(rng, crop_size, times_s)
        is_video = len(times_s) > 1
        probability = _CLIP_COPY_PASTE_PROBABILITY if is_video else _FRAME_COPY_PASTE_PROBABILITY
        if rng.random() < probability:
            _paste_objects(frames, labels, *self._sample_crops(rng, crop_size, times_s), rng)
        bgr, thermal, valid_mask = self._augmentation.augment_frames(frames, rng)
        valid_mask = valid_mask[..., ::LOGIT_STRIDE, ::LOGIT_STRIDE].astype(np.float32)
        return Clip(bgr, thermal, valid_mask, labels)

    def _sample_crops(
        self, rng: np.random.Generator, crop_size: Size, times_s: Sequence[float]
    ) -> tuple[Array, Array]:
        """Return (time, height, width, 4) crops of one sample, BGR and thermal, and labels."""
        sample = self._samples[int(rng.integers(len(self._samples)))]
        labels = self._get_labels(sample.labels)
        motion = _sample_camera_motion(labels, self.input_size, crop_size, rng)
        background = None
        if rng.random() < _PLAIN_BACKGROUND_PROBABILITY:
            background = _sample_plain_background(labels.shape, rng)
        image_crops, label_crops = [], []
        for time_s in times_s:
            image = self._get_images(_select_image_pair(sample, age_s=-time_s))
            if background is not None:
                image = np.where(labels[..., None] == 0, background, image)
            transform = motion.sample_transform(time_s, crop_size, rng)
            transform[:, :2] /= _SOURCE_SCALE
            image_crops.append(_warp_image(image, transform, crop_size, cv2.INTER_LINEAR))
            label_crops.append(_warp_image(labels, transform, crop_size, cv2.INTER_NEAREST))
        return np.stack(image_crops), np.stack(label_crops)

    def _get_images(self, pair: ImagePair) -> Array:
        return self._images[pair] if pair in self._images else self._read_images(pair)

    def _get_labels(self, path: Path) -> Array:
        return self._labels[path] if path in self._labels else self._read_labels(path)

    def _read_images(self, pair: ImagePair) -> Array:
        thermal = self._metadata.thermal_normalization.normalize_image(read_thermal(pair.thermal))
        return np.dstack(
            [
                cv2.resize(image, self._source_size, interpolation=cv2.INTER_AREA)
                for image in (read_image(pair.rgb), thermal)
            ]
        )

    def _read_labels(self, path: Path) -> Array:
        classes = self._metadata.classes
        labels = read_labels(path, len(classes.names))
        labels[np.isin(labels, classes.ignored)] = IGNORE_INDEX
        return cv2.resize(labels, self._source_size, interpolation=cv2.INTER_NEAREST_EXACT)


def _select_image_pair(sample: RgbtSample, age_s: float) -> ImagePair:
    """Return the oldest of the sample's frames whose age does not exceed `age_s`."""
    reference_count = sum(reference_age_s <= age_s for reference_age_s in REFERENCE_AGES_S)
    return [sample.images, *sample.references[:reference_count]][-1]


def _sample_camera_motion(
    labels: Array, input_size: Size, crop_size: Size, rng: np.random.Generator
) -> CameraMotion:
    """Sample a motion that usually ends near a pixel of a class other than the most frequent."""
    zoom = np.exp(rng.uniform(-0.35, 0.5) + rng.normal(0, 0.07, 2))
    footprint_px = crop_size / zoom
    center_px = rng.random(2) * input_size
    stride = 8
    coarse_labels = labels[::stride, ::stride]
    class_ids, pixel_counts = np.unique(coarse_labels, return_counts=True)
    if len(class_ids) > 1 and rng.random() < _RARE_CLASS_FOCUS_PROBABILITY:
        class_id = rng.choice(np.delete(class_ids, pixel_counts.argmax()))
        source_px = stride * rng.choice(np.argwhere(coarse_labels == class_id)[:, ::-1])
        center_px = source_px / _SOURCE_SCALE + rng.uniform(-0.35, 0.35, 2) * footprint_px
    margin_px = np.minimum(footprint_px, input_size) / 2
    speed_scale = rng.choice([0.05, 0.3, 1.0, 3.0], p=[0.25, 0.35, 0.3, 0.1])
    return CameraMotion(
        center_px=np.clip(center_px, margin_px, input_size - margin_px),
        zoom=zoom * [rng.choice([-1, 1]), 1],
        roll_rad=rng.normal(0, rng.choice([0.03, 0.03, 0.15])),
        rates=speed_scale * rng.normal(0, [60, 30, 0.12, 0.08]),
        jitter_px=0.5 * speed_scale,
    )


def _sample_plain_background(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return a (height, width, 4) low-texture image with a horizon, like a field or the sea.

    Street datasets have none, and a network trained on them alone labels it as a nearby person.
    """
    height, width = shape
    cell_count = max(2, int(width / np.exp(rng.uniform(1.2, 4.2))))
    channels = [0, 0, 0, 1]  # B, G and R share one texture, and thermal has another
    texture = rng.normal(0, 1, (cell_count, cell_count, 2)) * rng.uniform(1, 18, 2)
    background = cv2.resize(
        texture[..., channels].astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    for region in np.split(background, [rng.integers(height)]):
        region += np.append(rng.uniform(10, 200) + rng.normal(0, 20, 3), rng.uniform(0, 140))
    return background.clip(0, 255).astype(np.uint8)


def _paste_objects(
    frames: Array, labels: Array, source: Array, source_labels: Array, rng: np.random.Generator
) -> None:
    """Copy up to two foreground classes of the `source` clip over `frames` and `labels`."""
    class_ids = np.unique(source_labels[-1, ::4, ::4])
    class_ids = rng.permutation(class_ids[(class_ids > 0) & (class_ids < IGNORE_INDEX)])[:2]
    mask = np.isin(source_labels, class_ids)
    # As uint32, the four channels of a pixel are copied in one operation.
    np.copyto(frames.view(np.uint32), source.view(np.uint32), where=mask[..., None])
    np.copyto(labels, source_labels, where=mask)


def _warp_image(image: Array, transform: Array, size: Size, interpolation: int) -> Array:
    return cv2.warpAffine(
        image, transform, size, flags=interpolation, borderMode=cv2.BORDER_REFLECT
    )
