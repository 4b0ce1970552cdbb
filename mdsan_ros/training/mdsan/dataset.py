"""Synthetic crop samples, and the batches of MDSAN's two networks."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.simulation.sensor import Sensor
from mdsan_ros.simulation.sprite import Light, render_sprite
from mdsan_ros.training.augmentation import (
    apply_camera_augmentation,
    apply_sensor,
    perturb_box,
    sample_background,
    sample_box_error,
    sample_sprite_transform,
)
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.mdsan.crop_samples import CropSample
from mdsan_ros.training.synthetic import load_backgrounds, render_drone_sprites

_ENCODER_BATCH_SIZE = 64
_TEMPORAL_BATCH_SIZE = 128
_MAX_SEQUENCE_SPAN_PX = 150
_SEQUENCE_BACKGROUND_PX = 320


class Viewpoint(NamedTuple):
    """How the camera sees the target in one frame of a sequence."""

    time_s: float
    view_from_body: Array
    range_spans: float


CropSampler = Callable[[np.random.Generator], CropSample]
SequenceSampler = Callable[[Sequence[Viewpoint], np.random.Generator], Iterator[CropSample]]


class SyntheticCrops:
    """Rendered airframes over backgrounds, as single samples and as sequences."""

    def __init__(self, config: TrainingConfig) -> None:
        self._sample_airframe = config.sample_airframe
        self._backgrounds = load_backgrounds(config)
        self._sprites = render_drone_sprites(config, time_fraction=0.1, sprites_per_step=3)

    def sample_crop(self, rng: np.random.Generator) -> CropSample:
        """Composite one prerendered sprite, 11 to 130 pixels across."""
        sprite, view_from_body = self._sprites[rng.integers(len(self._sprites))]
        span_px = np.exp(rng.triangular(*np.log([11, 45, 130])))
        pixels_from_spans = sample_sprite_transform(rng, span_px)
        image = sample_background(self._backgrounds, rng, _compute_image_side_px(span_px))
        center_px = len(image) / 2 + rng.random(2)
        sprite.paste(image, center_px, pixels_from_spans)
        thrust_axis = view_from_body[:, 2]
        return CropSample(
            apply_camera_augmentation(image, rng, severity=0.8),
            sprite.compute_box(center_px, pixels_from_spans),
            center_px,
            pixels_from_spans,
            np.append(pixels_from_spans @ thrust_axis[:2] / span_px, thrust_axis[2]),
        )

    def sample_sequence(
        self, viewpoints: Sequence[Viewpoint], rng: np.random.Generator
    ) -> Iterator[CropSample]:
        """Render one airframe from each viewpoint, with one light, sensor and background."""
        airframe = self._sample_airframe(rng)
        light, sensor = Light.sample(rng), Sensor.sample(rng, severity=0.7)
        midpoint_span_px = np.exp(rng.triangular(*np.log([12, 45, 110])))
        focal_length_px = midpoint_span_px * viewpoints[len(viewpoints) // 2].range_spans
        background = sample_background(self._backgrounds, rng, _SEQUENCE_BACKGROUND_PX)
        pan_px_per_s = rng.normal(0, 40, 2) * (rng.random() < 0.6)
        roll_rad = rng.normal(0, 0.08) if rng.random() < 0.93 else rng.uniform(-np.pi, np.pi)
        roll = Rotation.from_euler("z", roll_rad).as_matrix()[:2, :2]

        for time_s, view_from_body, range_spans in viewpoints:
            sprite = render_sprite(airframe, view_from_body, range_spans, light, rng)
            span_px = min(focal_length_px / range_spans, _MAX_SEQUENCE_SPAN_PX)
            side_px, pixels_from_spans = _compute_image_side_px(span_px), span_px * roll
            background_center_px = len(background) / 2 + pan_px_per_s * (time_s - 1)
            image = crop_and_resize(background, background_center_px, side_px, side_px)
            center_px = side_px / 2 + rng.random(2)
            sprite.paste(image, center_px, pixels_from_spans)
            yield CropSample(
                apply_sensor(image, sensor, rng, motion_blur_px=np.zeros(2)),
                sprite.compute_box(center_px, pixels_from_spans),
                center_px,
                pixels_from_spans,
            )


def sample_encoder_batch(sample_crop: CropSampler, rng: np.random.Generator) -> dict[str, Array]:
    """Return `crop`, `correction` and `thrust_axis`, for boxes with a detector's errors."""
    samples = [sample_crop(rng) for _ in range(_ENCODER_BATCH_SIZE)]
    crops, corrections = zip(
        *(
            sample.extract_crop(perturb_box(sample.box, sample_box_error(rng)))
            for sample in samples
        ),
        strict=True,
    )
    return {
        "crop": np.stack(crops),
        "correction": np.array(corrections, np.float32),
        "thrust_axis": np.array([sample.thrust_axis for sample in samples], np.float32),
    }


def sample_temporal_batch(
    windows: dict[str, Tensor], rng: np.random.Generator
) -> dict[str, Tensor]:
    """Return random rows of the result of `stack_windows`, as float32."""
    indices = torch.from_numpy(rng.integers(len(windows["target"]), size=_TEMPORAL_BATCH_SIZE))
    return {name: column[indices].float() for name, column in windows.items()}


def _compute_image_side_px(span_px: float) -> int:
    """Leave room for the crop of a box with errors."""
    return int(2 * span_px) + 8
