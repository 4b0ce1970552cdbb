"""Segmentation metrics, all computed from one confusion matrix."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdsan_ros.datasets.rgbt import ImagePair, RgbtSample
from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import read_image, read_labels, read_thermal
from mdsan_ros.segmentation.classes import IGNORE_INDEX, Classes
from mdsan_ros.segmentation.resizing import format_image_size
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.segmentation.temporal_cache import REFERENCE_AGES_S
from mdsan_ros.timestamps import SECOND_NS, to_nanoseconds


@dataclass(frozen=True)
class SegmentationMetrics:
    """Percentages over the classes that occur in the ground truth. The fields are JSON keys.

    The means are None if no pixel is labeled.
    """

    frames: int
    miou: float | None
    fwiou: float | None  # IoU weighted by each class's frequency
    dice: float | None
    iou: dict[str, float]  # by class name


class ConfusionMatrix:
    """Accumulate pixel counts by true class (rows) and predicted class (columns)."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._class_count = len(classes.names)
        self._counts = np.zeros((self._class_count, self._class_count), np.int64)
        self.frame_count = 0

    def add_frame(self, truth: Array, predicted: Array) -> None:
        """Count two label images of the same shape, except where `truth` is an ignored id."""
        is_scored = ~np.isin(truth, [IGNORE_INDEX, *self._classes.ignored])
        flat_indices = self._class_count * truth[is_scored].astype(np.intp) + predicted[is_scored]
        counts = np.bincount(flat_indices, minlength=self._counts.size)
        self._counts += counts.reshape(self._counts.shape)
        self.frame_count += 1

    def add_label_file(self, truth_path: Path, predicted: Array) -> None:
        """Count `predicted` against the ground truth in a PNG file."""
        truth = read_labels(truth_path, self._class_count)
        if truth.shape != predicted.shape:
            raise MdsanError(
                f"{truth_path} is {format_image_size(truth)}, "
                f"but its image is {format_image_size(predicted)}"
            )
        self.add_frame(truth, predicted)

    def compute_metrics(self) -> SegmentationMetrics:
        """Return the metrics of all frames so far."""
        class_ids = np.flatnonzero(self._counts.sum(axis=1))
        if not class_ids.size:
            return SegmentationMetrics(self.frame_count, None, None, None, {})
        intersection = self._counts.diagonal()[class_ids]
        true_area = self._counts.sum(axis=1)[class_ids]
        predicted_area = self._counts.sum(axis=0)[class_ids]
        iou = 100 * intersection / (true_area + predicted_area - intersection)
        names = [self._classes.names[class_id] for class_id in class_ids.tolist()]
        return SegmentationMetrics(
            frames=self.frame_count,
            miou=float(iou.mean()),
            fwiou=float(np.average(iou, weights=true_area)),
            dice=float(np.mean(200 * intersection / (true_area + predicted_area))),
            iou=dict(zip(names, iou.tolist(), strict=True)),
        )


def evaluate_samples(segmenter: Segmenter, samples: Iterable[RgbtSample]) -> SegmentationMetrics:
    """Segment each sample after its reference frames, if it has any, and score it.

    A sample whose two images are both blank has no prediction, and is not counted.
    """
    confusion = ConfusionMatrix(segmenter.classes)

    def segment_pair(pair: ImagePair, age_s: float) -> Array:
        stamp_ns = SECOND_NS - to_nanoseconds(age_s)
        return segmenter.update(stamp_ns, read_image(pair.rgb), read_thermal(pair.thermal)).labels

    for sample in samples:
        segmenter.reset()
        for pair, age_s in reversed(list(zip(sample.references, REFERENCE_AGES_S, strict=False))):
            with suppress(FrameError):
                segment_pair(pair, age_s)
        with suppress(FrameError):
            confusion.add_label_file(sample.labels, segment_pair(sample.images, age_s=0))
    return confusion.compute_metrics()


def format_metrics(metrics: SegmentationMetrics) -> str:
    """Return one line with the means, and one line with each class's IoU."""
    if not metrics.iou:
        return "no pixel is labeled"
    summary = (
        f"mIoU {metrics.miou:.1f}, FwIoU {metrics.fwiou:.1f}, Dice {metrics.dice:.1f} "
        f"on {metrics.frames} frame(s)"
    )
    return "\n".join([summary, *(f"  {name:16} {iou:5.1f}" for name, iou in metrics.iou.items())])
