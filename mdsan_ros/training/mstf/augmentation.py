"""Sensor augmentation of RGB-thermal clips: exposure, noise, smoke, occlusion and failures."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.resizing import Size

_FAILURE_PROBABILITIES = {
    "none": 0.72,
    "rgb_absent": 0.11,
    "thermal_absent": 0.11,
    "narrow_thermal": 0.04,
    "undetected_noise": 0.02,
}
_MID_CLIP_FAILURE_PROBABILITY = 0.3
_BLUR_PROBABILITY = 0.15
_LOW_RESOLUTION_PROBABILITY = 0.1
_SMOKE_PROBABILITY = 0.2
_OCCLUSION_PROBABILITY = 0.15
_NOISE_SIGMAS = (0, 1.5, 3, 6)  # gray levels
_NOISE_TABLE_SIGMA = 16
_NOISE_TABLE_MARGIN_PX = 64


class SensorAugmentation:
    """Apply one random sensor condition to all frames of a clip of at most `max_size`."""

    def __init__(self, max_size: Size) -> None:
        # Cropping a fixed table at a random offset is much faster than sampling noise per frame.
        width, height = np.add(max_size, _NOISE_TABLE_MARGIN_PX)
        noise = np.random.default_rng(0).normal(0, _NOISE_TABLE_SIGMA, (height, width, 4))
        self._noise_table = noise.astype(np.int16)

    def augment_frames(self, frames: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Augment (time, height, width, 4) uint8 frames, whose channels are BGR and thermal.

        Returns:
            BGR (time, height, width, 3), thermal (time, height, width), and the boolean valid
            mask (time, 2, height, width).
        """
        frames = self._apply_photometric_effects(frames, rng)
        bgr = np.stack([cv2.cvtColor(frame, cv2.COLOR_BGRA2BGR) for frame in frames])
        thermal = frames[..., 3].copy()
        if rng.random() < _LOW_RESOLUTION_PROBABILITY:
            thermal = _reduce_resolution(thermal, rng)
        valid_mask = _apply_failure(bgr, thermal, rng)
        return bgr, thermal, valid_mask

    def _apply_photometric_effects(self, frames: Array, rng: np.random.Generator) -> Array:
        height, width = frames.shape[1:3]
        tone_curves = _sample_tone_curves(rng)
        noise_gain = rng.choice(_NOISE_SIGMAS) / _NOISE_TABLE_SIGMA
        blur_sigma_px = rng.uniform(0.5, 1.2) if rng.random() < _BLUR_PROBABILITY else 0
        augmented = np.empty_like(frames)
        for index, frame in enumerate(frames):
            frame = cv2.LUT(frame, tone_curves)
            if blur_sigma_px:
                frame = cv2.GaussianBlur(frame, (5, 5), blur_sigma_px)
            top, left = rng.integers(_NOISE_TABLE_MARGIN_PX, size=2)
            noise = self._noise_table[top : top + height, left : left + width]
            augmented[index] = cv2.addWeighted(frame, 1, noise, noise_gain, 0, dtype=cv2.CV_8U)
        return augmented


def _sample_tone_curves(rng: np.random.Generator) -> Array:
    """Return a (1, 256, 4) lookup table. Thermal varies most, since cameras set their own gain."""
    gains = np.exp(np.append(rng.normal(0, 0.25) + rng.normal(0, 0.07, 3), rng.normal(0, 0.22)))
    gammas = np.exp(np.append([rng.normal(0, 0.2)] * 3, rng.normal(0, 0.3)))
    offsets = np.append([rng.normal(0, 0.015)] * 3, rng.normal(0, 0.07))
    curves = offsets + gains * (np.arange(256)[:, None] / 255) ** gammas
    return (255 * curves).clip(0, 255).round().astype(np.uint8)[None]


def _reduce_resolution(thermal: Array, rng: np.random.Generator) -> Array:
    size = thermal.shape[2], thermal.shape[1]
    reduced_size = np.multiply(size, rng.uniform(0.25, 0.6)).astype(int).tolist()
    return np.stack([cv2.resize(cv2.resize(frame, reduced_size), size) for frame in thermal])


def _apply_failure(bgr: Array, thermal: Array, rng: np.random.Generator) -> Array:
    """Apply at most one failure or obstruction in place, and return the valid mask."""
    frame_count, height, width = thermal.shape
    valid_mask = np.ones((frame_count, 2, height, width), bool)
    failure = rng.choice(list(_FAILURE_PROBABILITIES), p=list(_FAILURE_PROBABILITIES.values()))
    onset = rng.integers(frame_count) if rng.random() < _MID_CLIP_FAILURE_PROBABILITY else 0
    if failure == "rgb_absent":
        valid_mask[onset:, 0] = False
    elif failure == "thermal_absent":
        valid_mask[onset:, 1] = False
    elif failure == "narrow_thermal":
        valid_mask[:, 1] = _sample_rectangle_mask((height, width), 0.5, 1.0, rng)
    elif failure == "undetected_noise":
        frames = (bgr, thermal)[rng.integers(2)][onset:]
        frames[:] = rng.integers(rng.integers(2, 256), size=frames.shape, dtype=np.uint8)
    elif rng.random() < _SMOKE_PROBABILITY:
        _add_smoke(bgr, rng)
    elif rng.random() < _OCCLUSION_PROBABILITY:
        frames = (bgr, thermal)[rng.integers(2)][onset:]
        gray_level = rng.integers(256)
        frames[:, _sample_rectangle_mask((height, width), 0.1, 0.4, rng)] = gray_level
    return valid_mask


def _add_smoke(bgr: Array, rng: np.random.Generator) -> None:
    """Blend a slowly changing opacity field into (time, height, width, 3) frames, in place."""
    size = bgr.shape[2], bgr.shape[1]
    opacity_grid = rng.uniform(0.5, 1.1) + rng.normal(0, 0.25, (4, 5))
    smoke = np.full_like(bgr[0], (rng.uniform(30, 220) + rng.normal(0, 12, 3)).clip(0, 255))
    for frame in bgr:
        opacity_grid += rng.normal(0, 0.02, opacity_grid.shape)
        opacity = cv2.resize(opacity_grid.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        opacity = opacity.clip(0, 1)
        frame[:] = cv2.blendLinear(smoke, frame, opacity, 1 - opacity)


def _sample_rectangle_mask(
    shape: tuple[int, int], min_fraction: float, max_fraction: float, rng: np.random.Generator
) -> Array:
    """Return a mask of one random rectangle, whose sides are the given fractions of `shape`."""
    sides = rng.uniform(min_fraction, max_fraction, 2) * shape
    corner = rng.random(2) * (shape - sides)
    (top, left), (bottom, right) = corner.astype(int), (corner + sides).astype(int)
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask
