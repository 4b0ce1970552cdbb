"""Small images of one drone with a known span, from which the encoder's crops are taken."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_MARGIN, crop_and_resize, crop_target
from mdsan_ros.training.augmentation import apply_camera_augmentation


@dataclass(frozen=True)
class CropSample:
    """A BGR image and its labels.

    Attributes:
        box: Center x, center y, width and height in pixels.
        center_px: The projection of the body's origin.
        pixels_from_spans: Shape (2, 2). It holds the span in pixels, and the camera's roll.
        thrust_axis: Unit vector along right, down and the line of sight. NaN if unlabeled.
    """

    image: Array
    box: Array
    center_px: Array
    pixels_from_spans: Array
    thrust_axis: Array = field(default_factory=lambda: np.full(3, np.nan))

    def extract_crop(self, box: Array) -> tuple[Array, Array]:
        """Return the encoder's input for a detected `box`, and its target.

        The target is log(span / the box's longer side), then the center's offset in crop sides.
        """
        longer_axis = int(box[3] > box[2])
        side_px = box[2 + longer_axis]
        span_px = np.linalg.norm(self.pixels_from_spans[longer_axis])
        offset = (self.center_px - box[:2]) / (CROP_MARGIN * side_px)
        return crop_target(self.image, box), np.array([np.log(span_px / side_px), *offset])

    def scale_span_label(self, factor: float) -> "CropSample":
        """Return the same image, labeled with `factor` times the span."""
        return replace(self, pixels_from_spans=factor * self.pixels_from_spans)


def augment_sample(sample: CropSample, rng: np.random.Generator) -> CropSample:
    """Return a real sample rescaled, randomly mirrored, and with camera augmentation."""
    downscale = np.exp(rng.uniform(-0.2, 0.6))
    side_px = int(2.2 * sample.box[2:].max() / downscale) + 8
    image = crop_and_resize(sample.image, sample.box[:2], side_px * downscale, side_px)
    offset_px = (sample.center_px - sample.box[:2]) / downscale
    if rng.random() < 0.5:
        image, offset_px = cv2.flip(image, 1), offset_px * [-1, 1]
    box_center_px = np.full(2, (side_px - 1) / 2)
    return CropSample(
        apply_camera_augmentation(image, rng, severity=0.4),
        np.concatenate([box_center_px, sample.box[2:] / downscale]),
        box_center_px + offset_px,
        sample.pixels_from_spans / downscale,
        sample.thrust_axis,
    )
