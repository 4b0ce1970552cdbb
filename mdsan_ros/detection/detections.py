"""Scored bounding boxes, and the box geometry that detection and tracking share.

A box is (center x, center y, width, height) in pixels. Pixel centers are at integer coordinates.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logit

from mdsan_ros.geometry.arrays import Array

_NMS_MAX_OVERLAP = 0.7
_MIN_SAME_OBJECT_OVERLAP, _MAX_SIZE_RATIO = 0.4, 2.0
_SCORE_LIMIT = 0.999


@dataclass(frozen=True)
class Appearance:
    """What the cascade's networks say of one box."""

    verifier_logit: float
    yolo_logit: float | None = None  # YOLO runs only on some frames
    is_occluded: bool = False


@dataclass(frozen=True, eq=False)
class Detections:
    """The boxes of one image. Like a list, it is falsy when empty."""

    boxes: Array  # (n, 4)
    scores: Array  # (n,), from 0 to 1
    track_ids: Array | None = None  # (n,) integers, if the source has tracked the boxes
    appearances: Array | None = None  # (n,) `Appearance` objects, from the cascade

    def __post_init__(self) -> None:
        count = len(self.boxes)
        if self.boxes.shape != (count, 4) or self.scores.shape != (count,):
            raise ValueError(
                f"boxes has shape {self.boxes.shape} and scores has shape {self.scores.shape}, "
                "but they must be (n, 4) and (n,)"
            )
        if self.track_ids is not None and len(self.track_ids) != count:
            raise ValueError(f"track_ids has length {len(self.track_ids)}, but boxes has {count}")

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.zeros((0, 4)), np.zeros(0))

    @classmethod
    def concatenate(cls, parts: Iterable["Detections"]) -> "Detections":
        """Join any number of parts. Track ids are discarded."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return cls.empty()
        appearances = [part.appearances for part in parts if part.appearances is not None]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            appearances=np.concatenate(appearances) if appearances else None,
        )

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, selection: Array | list[int] | slice) -> "Detections":
        """Select detections by boolean mask, indices or slice."""
        track_ids = None if self.track_ids is None else self.track_ids[selection]
        appearances = None if self.appearances is None else self.appearances[selection]
        return Detections(self.boxes[selection], self.scores[selection], track_ids, appearances)

    def get_appearance(self, index: int) -> Appearance | None:
        return None if self.appearances is None else self.appearances[index]

    @property
    def sizes_px(self) -> Array:
        """The longer side of each box, shape (n,)."""
        return self.boxes[:, 2:].max(axis=1)

    def sort_by_score(self) -> "Detections":
        """Return the detections in order of descending score. Ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]


class BoxQuery(NamedTuple):
    """Where one track is expected in the current frame."""

    box: Array
    sigma_px: float  # of the center, per axis
    is_confirmed: bool
    needs_yolo: bool


class BoxSearch(Protocol):
    """A source of boxes in BGR frames, at a bounded cost per frame.

    For each frame, call `collect_candidates`, `search_frame` and `measure_boxes` in that order.
    """

    provider: str

    def reset(self) -> None: ...

    def select_classes(self, classes: str) -> None:
        """Apply the `classes` parameter."""

    def collect_candidates(self) -> Detections:
        """Return the new targets that the search of the previous frame found."""

    def search_frame(self, image: Array, elapsed_s: float, tracked_boxes: Array) -> Detections:
        """Start this frame's part of the search in the background, and return no candidates.

        On the first frame, after a size change and after a long gap, search the full frame
        instead, and return its candidates. `tracked_boxes` (n, 4) need not be found again.
        """

    def measure_boxes(self, image: Array, queries: Sequence[BoxQuery]) -> Detections:
        """Return the detections near the tracks' predicted boxes."""

    def detect_image(self, image: Array, min_score: float) -> Detections:
        """Return the targets of a single image."""

    def redetect_boxes(self, image: Array, boxes: Array) -> Detections:
        """Return the detections near (n, 4) coarse boxes, even those with a low score."""


def intersection_over_smaller(boxes_a: Array, boxes_b: Array) -> Array:
    """Return the (n, m) intersection areas of (n, 4) and (m, 4) boxes over the smaller area."""
    intersection, area_a, area_b = _compute_areas(boxes_a, boxes_b)
    return intersection / np.maximum(np.minimum(area_a, area_b), 1e-9)


def compute_iou(boxes_a: Array, boxes_b: Array) -> Array:
    """Return the (n, m) intersection over union of (n, 4) and (m, 4) boxes."""
    intersection, area_a, area_b = _compute_areas(boxes_a, boxes_b)
    return intersection / np.maximum(area_a + area_b - intersection, 1e-9)


def match_same_objects(boxes_a: Array, boxes_b: Array) -> Array:
    """Return an (n, m) mask of the pairs that overlap and have similar sizes.

    A box on one motor does not match its drone, nor does a drone match the tree behind it.
    """
    size_ratios = boxes_a[:, 2:].max(axis=1)[:, None] / boxes_b[:, 2:].max(axis=1)
    has_similar_size = (size_ratios < _MAX_SIZE_RATIO) & (size_ratios > 1 / _MAX_SIZE_RATIO)
    return has_similar_size & (
        intersection_over_smaller(boxes_a, boxes_b) > _MIN_SAME_OBJECT_OVERLAP
    )


def _compute_areas(boxes_a: Array, boxes_b: Array) -> tuple[Array, Array, Array]:
    center_a, size_a = boxes_a[:, None, :2], boxes_a[:, None, 2:4]
    center_b, size_b = boxes_b[None, :, :2], boxes_b[None, :, 2:4]
    extent = (size_a + size_b) / 2 - np.abs(center_a - center_b)
    intersection = np.maximum(np.minimum(extent, np.minimum(size_a, size_b)), 0).prod(axis=-1)
    return intersection, size_a.prod(axis=-1), size_b.prod(axis=-1)


def non_max_suppression(
    detections: Detections,
    compute_overlap: Callable[[Array, Array], Array] = intersection_over_smaller,
) -> Detections:
    """Keep the best detection of each overlapping group, best first.

    The rank grows with box size as well as score, so that a complete drone suppresses a
    higher-scoring box on one of its motors.
    """
    if len(detections) < 2:
        return detections
    priority = logit(detections.scores.clip(0, _SCORE_LIMIT)) + np.log(detections.sizes_px)
    ranked = detections[np.argsort(-priority, kind="stable")]
    overlaps = compute_overlap(ranked.boxes, ranked.boxes) > _NMS_MAX_OVERLAP
    retained: list[int] = []
    for index in range(len(ranked)):
        if not overlaps[index, retained].any():
            retained.append(index)
    return ranked[retained]


def compute_margin_px(boxes: Array, min_corner: Array, max_corner: Array) -> Array:
    """Return each (..., 4) box's distance to a rectangle's nearest edge; negative if outside."""
    center, half_size = boxes[..., :2], boxes[..., 2:4] / 2
    return np.minimum(center - half_size - min_corner, max_corner - center - half_size).min(axis=-1)


def compute_measurement_variance(size_px: float) -> float:
    """Return the variance in px² of a detected box's center, per axis."""
    return (1.0 + 0.04 * size_px) ** 2


def compute_candidate_variance(size_px: float) -> float:
    """Return the extra center variance in px² of a search candidate, which may be a partial box."""
    return (0.25 * size_px) ** 2
