"""Detection datasets in YOLO format: `images/` and `labels/` side by side."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import find_images, read_image
from mdsan_ros.io.table_reader import read_text_lines


@dataclass(frozen=True)
class DetectionSample:
    """A BGR image, and the (n, 4) center x, center y, width and height of its objects in pixels."""

    image: Array
    boxes: Array = field(default_factory=lambda: np.zeros((0, 4)))


def read_yolo_dataset(directory: Path) -> list[DetectionSample]:
    """Read every image. Class ids are ignored, and an image without a label file has no boxes."""
    with ThreadPoolExecutor() as pool:
        paths = find_images(directory / "images")
        samples = list(pool.map(partial(_read_sample, directory), paths))
    if not any(len(sample.boxes) for sample in samples):
        raise MdsanError(f"there are no boxes in {directory / 'labels'}")
    return samples


def _read_sample(directory: Path, image_path: Path) -> DetectionSample:
    image = read_image(image_path)
    relative_path = image_path.relative_to(directory / "images").with_suffix(".txt")
    label_path = directory / "labels" / relative_path
    lines = read_text_lines(label_path) if label_path.exists() else []
    try:
        rows = np.array([line.split() for line in lines if line.strip()], float)
        boxes = rows.reshape(len(rows), 5)[:, 1:] * np.tile(image.shape[1::-1], 2)
    except ValueError:
        raise MdsanError(f"{label_path}: each line must be 'class x y width height'") from None
    # The format's origin is the corner of the first pixel, and CameraInfo's is its center.
    return DetectionSample(image, boxes[(boxes[:, 2:] > 0).all(axis=1)] - [0.5, 0.5, 0, 0])
