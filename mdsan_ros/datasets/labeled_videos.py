"""Videos with coarse boxes: `videos/` and `boxes.csv` side by side."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import find_images
from mdsan_ros.io.table_reader import read_rows
from mdsan_ros.io.video import VIDEO_SUFFIXES

_log = logging.getLogger(__name__)


class VideoLabel(NamedTuple):
    is_drone: bool
    box: Array  # center x, center y, width and height in pixels; it may be far too large


def read_video_labels(directory: Path) -> dict[Path, dict[int, list[VideoLabel]]]:
    """Return the labels by video path and frame index."""
    paths = find_images(directory / "videos", VIDEO_SUFFIXES)
    paths_by_name = {name.lower(): path for path in paths for name in (path.stem, path.name)}
    labels: dict[Path, dict[int, list[VideoLabel]]] = {path: {} for path in paths}
    negative_classes, missing_videos = set(), set()
    table_path = directory / "boxes.csv"
    for row in read_rows(table_path, ("video", "frame", "class", *"xywh")):
        left, top, width, height = map(row.parse_float, "xywh")
        box = np.array([left + width / 2, top + height / 2, width, height])
        label = VideoLabel(row.get_text("class").lower() == "drone", box)
        if not label.is_drone:
            negative_classes.add(row.get_text("class"))
        if path := paths_by_name.get(row.get_text("video").lower()):
            labels[path].setdefault(row.parse_int("frame"), []).append(label)
        else:
            missing_videos.add(row.get_text("video"))
    if not any(labels.values()):
        raise MdsanError(f"{table_path} names none of the videos in {directory / 'videos'}")
    if negative_classes:
        _log.info("these classes are used as negatives: %s", sorted(negative_classes)[:20])
    if missing_videos:
        count, example = len(missing_videos), min(missing_videos)
        _log.warning("%d video(s) in boxes.csv are missing, such as %r", count, example)
    return labels
