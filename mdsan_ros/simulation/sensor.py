"""Camera sensor model: blur, sharpening, tone tone_curve, noise and JPEG compression."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array

_NOISE_BLOCK_LENGTH = 2**20


@dataclass(frozen=True)
class Sensor:
    """The image degradation of one camera. `black_level` and `noise_sigma` are 8-bit levels."""

    blur_px: float = 0.6
    sharpening: float = 0.0
    gain: float = 1.0
    gamma: float = 1.0
    black_level: float = 0.0
    noise_sigma: float = 2.0
    jpeg_quality: int = 90

    @classmethod
    def sample(cls, rng: np.random.Generator, severity: float = 1.0) -> "Sensor":
        """Sample a sensor. `severity` goes from 0 (clean) to 1 (the full training range)."""
        blur, sharpening, black, noise, compression = severity * rng.random(5) ** 2
        return cls(
            blur_px=0.3 + 1.2 * blur,
            sharpening=1.2 * sharpening,
            gain=float(np.exp(severity * rng.uniform(-0.9, 0.35))),
            gamma=float(np.exp(severity * rng.normal(0, 0.2))),
            black_level=35 * black,
            noise_sigma=0.5 + 8 * noise,
            jpeg_quality=int(95 - 65 * compression),
        )

    def apply_effects(self, image: Array, rng: np.random.Generator, motion_blur_px: Array) -> Array:
        """Apply all but compression. `motion_blur_px` is the (x, y) motion during the exposure."""
        image = cv2.GaussianBlur(image, (0, 0), self.blur_px)
        if np.abs(motion_blur_px).max() > 1:
            image = cv2.filter2D(image, -1, _make_motion_blur_kernel(motion_blur_px))
        if self.sharpening > 0.1:
            blurred = cv2.GaussianBlur(image, (0, 0), 1.5)
            image = cv2.addWeighted(image, 1 + self.sharpening, blurred, -self.sharpening, 0)
        tone_curve = self.black_level + 255 * self.gain * np.linspace(0, 1, 256) ** self.gamma
        image = cv2.LUT(image, tone_curve.clip(0, 255).astype(np.uint8))
        noise_table = _get_noise_table(max(_NOISE_BLOCK_LENGTH, 2 ** (image.size.bit_length() + 1)))
        start = rng.integers(len(noise_table) - image.size)
        noise = noise_table[start : start + image.size].reshape(image.shape)
        gain = self.noise_sigma / 32
        return cv2.addWeighted(image, 1, noise, gain, -128 * gain)

    def encode_jpeg(self, image: Array) -> Array:
        """Return the JPEG file as a uint8 array."""
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1]


@cache
def _get_noise_table(length: int) -> Array:
    """Return Gaussian noise of mean 128 and sigma 32. Slicing it is cheaper than sampling."""
    rng, noise_table = np.random.default_rng(0), np.empty(length, np.uint8)
    for block in noise_table.reshape(
        -1, _NOISE_BLOCK_LENGTH
    ):  # as floats, all of it would take 1 GB at 4K
        block[:] = (128.5 + 32 * rng.standard_normal(_NOISE_BLOCK_LENGTH, np.float32)).clip(0, 255)
    return noise_table


def _make_motion_blur_kernel(motion_blur_px: Array) -> Array:
    motion_blur_px = np.clip(motion_blur_px, -30, 30)
    radius = int(np.abs(motion_blur_px).max() / 2) + 1
    x, y = (radius + np.linspace(-0.5, 0.5, 64)[:, None] * motion_blur_px).round().astype(int).T
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    np.add.at(kernel, (y, x), 1 / 64)
    return kernel
