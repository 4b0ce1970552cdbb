"""RViz markers: each target's sphere, label, velocity arrow, 2-sigma ellipsoid and trail."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import Target
from mdsan_ros.timestamps import SECOND_NS
from mdsan_ros.visualization.overlay import get_track_color_rgb

MARKER_LIFETIME_NS = SECOND_NS // 2  # markers expire when the camera or a node stops
_TRAIL_PERIOD_NS = SECOND_NS // 10
_TRAIL_TIMEOUT_NS = SECOND_NS
_MAX_TRAIL_POINTS = 50
_MAX_TRUTH_SAMPLES = 200
_TRUTH_TOLERANCE_NS = SECOND_NS // 4
_TRUTH_RGB = (60, 230, 90)
_DEFAULT_TRUTH_DIAMETER_M = 0.2

_Vector = Sequence[float] | Array


class MarkerShape(IntEnum):
    """The values of the `type` field of visualization_msgs/Marker."""

    ARROW = 0
    SPHERE = 2
    LINE_STRIP = 4
    TEXT_VIEW_FACING = 9


@dataclass(frozen=True)
class Marker:
    """The fields of visualization_msgs/Marker that are used. Lengths are in meters."""

    namespace: str
    shape: MarkerShape
    scale: _Vector
    id: int
    frame_id: str
    color_rgb: tuple[int, int, int]  # 0 to 255
    alpha: float = 1.0
    position: _Vector = (0, 0, 0)
    rotation: Array | None = None  # (3, 3); None is the identity
    points: Sequence[_Vector] = ()
    text: str = ""


class _TruthSample(NamedTuple):
    stamp_ns: int
    frame_id: str
    position_m: Array


class MarkerScene:
    """Keeps the targets' trails and recent ground truth, and creates each frame's markers."""

    def __init__(self, observer_frame: str) -> None:
        self._observer_frame = observer_frame
        self._trails: dict[int, deque[list[float]]] = {}
        self._trail_stamp_ns = 0
        self._truth_samples: deque[_TruthSample] = deque(maxlen=_MAX_TRUTH_SAMPLES)

    def add_ground_truth(self, stamp_ns: int, frame_id: str, position_m: Array) -> None:
        """Store the target's true position in `frame_id`. Any thread may call this."""
        self._truth_samples.append(_TruthSample(stamp_ns, frame_id, position_m))

    def update(self, stamp_ns: int, targets: list[Target]) -> list[Marker]:
        """Extend the trails, and return the markers of the targets and of the ground truth."""
        self._update_trails(stamp_ns, targets)
        markers = [marker for target in targets for marker in self._make_target_markers(target)]
        return markers + self._make_truth_markers(stamp_ns, targets)

    def _update_trails(self, stamp_ns: int, targets: list[Target]) -> None:
        elapsed_ns = stamp_ns - self._trail_stamp_ns
        if not 0 <= elapsed_ns < _TRAIL_TIMEOUT_NS:
            self._trails.clear()
        self._trails = {
            target.id: self._trails.get(target.id, deque(maxlen=_MAX_TRAIL_POINTS))
            for target in targets
        }
        if not 0 <= elapsed_ns < _TRAIL_PERIOD_NS:
            self._trail_stamp_ns = stamp_ns
            for target in targets:
                self._trails[target.id].append(target.position_m.tolist())

    def _make_target_markers(self, target: Target) -> list[Marker]:
        position, size_m = target.position_m, target.size_m
        variances, principal_axes = np.linalg.eigh(target.covariance[:3, :3])
        principal_axes[:, 0] *= np.sign(np.linalg.det(principal_axes))  # right-handed
        make_marker = partial(
            Marker,
            id=target.id,
            frame_id=self._observer_frame,
            color_rgb=get_track_color_rgb(target.id, target.measured),
        )
        return [
            make_marker("target", MarkerShape.SPHERE, [size_m / 2] * 3, position=position),
            make_marker(
                "label",
                MarkerShape.TEXT_VIEW_FACING,
                scale=[0, 0, 0.6 * size_m],
                position=position + (0, 0, size_m),
                text=f"#{target.id}:{target.range_text}",  # RViz renders a space far too wide
            ),
            make_marker(
                "velocity",
                MarkerShape.ARROW,
                scale=[0.08 * size_m, 0.2 * size_m, 0],
                points=[position, position + target.velocity_mps],
            ),
            make_marker(
                "covariance",
                MarkerShape.SPHERE,
                scale=4 * np.sqrt(variances),  # the diameters of the 2-sigma ellipsoid
                alpha=0.3,
                position=position,
                rotation=principal_axes,
            ),
            make_marker(
                "trail",
                MarkerShape.LINE_STRIP,
                scale=[0.04 * size_m, 0, 0],
                alpha=0.7,
                points=[*(self._trails[target.id] or [position]), position],  # at least two
            ),
        ]

    def _make_truth_markers(self, stamp_ns: int, targets: list[Target]) -> list[Marker]:
        samples = list(self._truth_samples)  # a copy, because another thread appends
        nearest = min(samples, key=lambda sample: abs(sample.stamp_ns - stamp_ns), default=None)
        if nearest is None or abs(nearest.stamp_ns - stamp_ns) > _TRUTH_TOLERANCE_NS:
            return []
        diameter_m = targets[0].size_m / 2 if targets else _DEFAULT_TRUTH_DIAMETER_M
        return [
            Marker(
                "truth",
                MarkerShape.SPHERE,
                scale=[diameter_m] * 3,
                id=0,
                frame_id=nearest.frame_id,
                color_rgb=_TRUTH_RGB,
                alpha=0.8,
                position=nearest.position_m,
            )
        ]
