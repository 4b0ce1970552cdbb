"""The camera image annotated with each track's box, id and range."""

import math
from collections.abc import Iterable, Mapping

import cv2

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import SizeSource, Target, Track
from mdsan_ros.visualization.text_label import LABEL_HEIGHT_PX, draw_text_label

_MAX_WIDTH_PX = 960  # an overlay is often sent over a radio link
_MARGIN_PX = 3
_MAX_COORDINATE_PX = 1e4  # a predicted box can be far outside the image
_PALETTE_RGB = [(255, 196, 0), (0, 200, 255), (255, 90, 200), (255, 110, 60), (170, 140, 255)]
_COASTING_RGB = (170, 170, 170)


def get_track_color_rgb(track_id: int, measured: bool) -> tuple[int, int, int]:
    """Return the track's color (0 to 255), or gray while it coasts."""
    return _PALETTE_RGB[(track_id - 1) % len(_PALETTE_RGB)] if measured else _COASTING_RGB


def draw_overlay(image: Array, tracks: list[Track], range_labels: Mapping[int, str]) -> Array:
    """Return an annotated copy of a BGR image, at most 960 px wide.

    `range_labels` maps a track id to the text that follows the id in its label.
    """
    scale = min(1.0, _MAX_WIDTH_PX / image.shape[1])
    canvas = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for track in tracks:
        color_bgr = get_track_color_rgb(track.id, track.measured)[::-1]
        center, half_size = scale * track.box[:2], scale * track.box[2:] / 2 + _MARGIN_PX
        (left, top), (right, bottom) = map(_round_corner, (center - half_size, center + half_size))
        cv2.rectangle(canvas, (left, top), (right, bottom), color_bgr, 2 if track.measured else 1)

        label = f"#{track.id} {range_labels.get(track.id, '')}".strip()
        label_space_px = LABEL_HEIGHT_PX + _MARGIN_PX
        label_bottom = top - _MARGIN_PX if top > label_space_px else bottom + label_space_px
        draw_text_label(canvas, label, (left, label_bottom), color_bgr)
    return canvas


def format_target_labels(targets: Iterable[Target]) -> dict[int, str]:
    """Return each target's range and speed: in the world frame, or else relative to the camera."""
    labels = {}
    for target in targets:
        world_mps = target.world_velocity_mps
        speed_mps = math.hypot(*(target.velocity_mps if world_mps is None else world_mps))
        suffix = "?" if target.size_source == SizeSource.ASSUMED else ""
        labels[target.id] = f"{target.range_text}  {speed_mps:.1f}m/s{suffix}"
    return labels


def _round_corner(corner_px: Array) -> list[int]:
    return corner_px.clip(-_MAX_COORDINATE_PX, _MAX_COORDINATE_PX).round().astype(int).tolist()
