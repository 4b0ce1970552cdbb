"""Offline segmentation of a source into an output directory, scored if there is ground truth."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
from tqdm import tqdm

from mdsan_ros.errors import ArgumentError, FrameError, MdsanError
from mdsan_ros.evaluation.segmentation_metrics import ConfusionMatrix, SegmentationMetrics
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.images import FilenameMatcher
from mdsan_ros.io.tables import SEGMENTATION_COLUMNS, escape_formula, write_json, write_table
from mdsan_ros.io.video_writer import write_video
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.error_counter import ErrorCounter
from mdsan_ros.replay.rgbt_frames import RgbtFrame, RgbtSource
from mdsan_ros.segmentation.segmenter import CAMERAS, Segmentation, Segmenter
from mdsan_ros.timestamps import format_stamp
from mdsan_ros.visualization.segmentation_overlay import draw_segmentation_overlay

_LABELS, _OVERLAY, _FRAMES = "labels", "overlay.mp4", "frames.csv"
_CLASSES, _METRICS = "classes.json", "metrics.json"


@dataclass(frozen=True)
class SegmentationSummary:
    frame_count: int
    errors: ErrorCounter  # dropped messages, skipped frames and camera failures
    metrics: SegmentationMetrics | None


def segment_to_directory(
    source: RgbtSource,
    parameters: Parameters,
    output_directory: Path,
    *,
    truth_directory: Path | None = None,
    independent_frames: bool = False,
    overwrite: bool = False,
) -> SegmentationSummary:
    """Write labels/, overlay.mp4, frames.csv and classes.json, either all or none of them.

    Args:
        truth_directory: Label images, matched to frames by name or else by number. With them,
            metrics.json is written too.
        independent_frames: Segment each frame as a single image, with no temporal context.
    """
    if overwrite and not truth_directory and (output_directory / _METRICS).exists():
        raise ArgumentError(
            f"{output_directory / _METRICS} would be stale: delete it, or give the ground truth "
            "labels",
            "labels",
        )
    inputs = [*source.paths, *([truth_directory] if truth_directory else [])]
    segmenter = Segmenter(parameters)
    confusion = ConfusionMatrix(segmenter.classes)
    truth = FilenameMatcher(truth_directory, source.image_names) if truth_directory else None
    output_names = [_LABELS, _OVERLAY, _FRAMES, _CLASSES, *([_METRICS] if truth else [])]
    frame_count, metrics = 0, None
    with (
        stage_outputs(output_directory, output_names, overwrite, inputs=inputs) as directory,
        write_video(directory / _OVERLAY, source.rate_hz) as write_overlay,
        write_table(directory / _FRAMES, SEGMENTATION_COLUMNS) as write_rows,
    ):
        write_json(directory / _CLASSES, asdict(segmenter.classes))
        for frame, result in _segment_frames(source, segmenter, independent_frames):
            _write_labels(directory / _LABELS / f"{frame.name}.png", result.labels)
            write_overlay(draw_segmentation_overlay(result, segmenter.classes), frame.stamp_ns)
            statuses = [result.sensor_status[camera].value for camera in CAMERAS]
            write_rows([[escape_formula(frame.name), format_stamp(frame.stamp_ns), *statuses]])
            if truth and (truth_path := truth.find_match(frame.name)):
                confusion.add_label_file(truth_path, result.labels)
            frame_count += 1
        if not frame_count:
            errors = source.errors.get_most_common(1)
            raise MdsanError(errors[0][0] if errors else "the input has no frames")
        if truth:
            if not confusion.frame_count:
                raise MdsanError(f"no image in {truth_directory} has the name or number of a frame")
            metrics = confusion.compute_metrics()
            write_json(directory / _METRICS, asdict(metrics))
    return SegmentationSummary(frame_count, source.errors, metrics)


def _segment_frames(
    source: RgbtSource, segmenter: Segmenter, independent_frames: bool
) -> Iterator[tuple[RgbtFrame, Segmentation]]:
    """Skip unusable frames. Their errors, and camera failures, are added to `source.errors`."""
    total = source.estimated_frame_count
    for frame in tqdm(source.frames, "segmenting", total, unit="frame", disable=None):
        if independent_frames:
            segmenter.reset()
        try:
            result = segmenter.update(frame.stamp_ns, frame.bgr, frame.thermal)
        except FrameError as error:
            source.errors.add(str(error))
            continue
        if result.warning:
            source.errors.add(result.warning)
        yield frame, result


def _write_labels(path: Path, labels: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", labels)[1].data)
