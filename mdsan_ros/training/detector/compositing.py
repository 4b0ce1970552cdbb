"""Draw sprites, shadows and occluders into a training window, and keep its labels."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.sprite import Sprite
from mdsan_ros.training.augmentation import sample_sprite_transform

_POST_BEHIND_PROBABILITY = 0.08  # so that a post beside a drone does not imply occlusion
_MIN_SHADOW_TEXTURE = 7.0  # on a plain surface, a shadow is the same as a silhouette in haze


@dataclass
class Window:
    """A square BGR training image under construction. Boxes are (4,) arrays in its pixels."""

    image: Array
    drone_boxes: list[Array] = field(default_factory=list)
    distractor_boxes: list[Array] = field(default_factory=list)
    occluder_mask: Array | None = None

    def paste_sprite(self, sprite: Sprite, is_drone: bool, rng: np.random.Generator) -> None:
        """Paste at a random place and size, unless it would overlap a box or be invisible."""
        center_px, transform = self._sample_placement(sprite, rng)
        box = sprite.compute_box(center_px, transform)
        for other in self.drone_boxes + self.distractor_boxes:
            if (np.abs(other[:2] - box[:2]) < 0.48 * (other[2:] + box[2:])).all():
                return
        if rng.random() < _POST_BEHIND_PROBABILITY and not self.drone_boxes:
            self._draw_post(box, None, rng)
        region = _get_region(self.image, box, padding_px=4)
        before = region.copy()
        gains = np.exp(rng.normal(0, 0.22) + rng.normal(0, 0.04, 3))
        pixels = cv2.multiply(sprite.pixels, (*gains, 1))  # type: ignore[call-overload]
        replace(sprite, pixels=pixels).paste(self.image, center_px, transform)

        change = cv2.norm(region, before, cv2.NORM_L1) / (3 * box[2] * box[3])
        texture = float(cv2.meanStdDev(before)[1].mean())
        if change < 2.4 + (32 + 5 * texture) / box[2:].max():
            region[:] = before  # a label on an invisible object would only be noise
        else:
            (self.drone_boxes if is_drone else self.distractor_boxes).append(box)

    def cast_shadow(self, sprite: Sprite, rng: np.random.Generator) -> None:
        """Darken a textured surface with a drone's blurred silhouette, as a distractor."""
        center_px, transform = self._sample_placement(sprite, rng)
        transform = np.array([[1, rng.normal(0, 0.4)], [0, rng.uniform(0.4, 1)]]) @ transform
        box = sprite.compute_box(center_px, transform)
        texture = cv2.meanStdDev(_get_region(self.image, box))[1].mean()
        if self.drone_boxes or box[2] < 16 or texture < _MIN_SHADOW_TEXTURE:
            return
        silhouette = np.full_like(self.image, 255)
        replace(sprite, pixels=sprite.pixels * np.array([0, 0, 0, 1], np.uint8)).paste(
            silhouette, center_px, transform
        )
        blurred = cv2.GaussianBlur(silhouette, (0, 0), box[2] * rng.uniform(0.008, 0.04))
        opacity = rng.uniform(0.25, 0.6)
        self.image[:] = self.image * (1 - opacity + opacity / 255 * blurred.astype(np.float32))
        self.distractor_boxes.append(box)

    def occlude_box(self, box: Array, texture: Array, rng: np.random.Generator) -> None:
        """Draw a post or a wall's edge in front of a box. `texture` has the window's shape."""
        self.occluder_mask = self._draw_post(box, texture, rng)

    def measure_occlusion(self, box: Array) -> float:
        """Return the fraction of the box that the occluder covers."""
        if self.occluder_mask is None:
            return 0.0
        return cv2.mean(_get_region(self.occluder_mask, box))[0] / 255

    def _sample_placement(self, sprite: Sprite, rng: np.random.Generator) -> tuple[Array, Array]:
        side_px = len(self.image)
        span_px = np.exp(rng.triangular(np.log(7), np.log(34), np.log(min(side_px, 130))))
        span_px = min(span_px, sprite.span_px * rng.uniform(0.8, 1.4))  # no detail to enlarge
        return rng.uniform(0.03, 0.97, 2) * side_px, sample_sprite_transform(rng, span_px)

    def _draw_post(self, box: Array, texture: Array | None, rng: np.random.Generator) -> Array:
        size_px = box[2:].max()
        width_px = size_px * np.exp(rng.uniform(np.log(0.08), np.log(2.0)))
        angle = rng.normal(0, 0.08) if rng.random() < 0.75 else rng.uniform(0, np.pi)
        normal = np.array([np.cos(angle), np.sin(angle)])
        along = 2 * len(self.image) * np.array([-normal[1], normal[0]])
        inner_edge = box[:2] + normal * size_px * rng.uniform(-0.45, 0.45)
        outer_edge = inner_edge + rng.choice([-1, 1]) * width_px * normal
        corners = [inner_edge - along, inner_edge + along, outer_edge + along, outer_edge - along]
        mask = np.zeros(self.image.shape[:2], np.uint8)
        cv2.fillConvexPoly(mask, np.round(corners).astype(np.int32), (255,))
        if texture is None or rng.random() < 0.6:
            color = (rng.uniform(10, 235) + rng.normal(0, 12, 3)).clip(0, 255)
            texture = np.full_like(self.image, color)
        cv2.copyTo(texture, mask, self.image)
        return mask


def _get_region(image: Array, box: Array, padding_px: int = 0) -> Array:
    """Return a view of the box's pixels. It is never empty."""
    x, y, width, height = box.tolist()
    last = len(image) - 1
    left = min(max(int(x - width / 2) - padding_px, 0), last)
    top = min(max(int(y - height / 2) - padding_px, 0), last)
    right = max(int(x + width / 2) + padding_px, left) + 1
    bottom = max(int(y + height / 2) + padding_px, top) + 1
    return image[top:bottom, left:right]
