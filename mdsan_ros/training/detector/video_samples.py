"""Training samples from videos with coarse boxes. The detector's own boxes replace those."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mdsan_ros.datasets.labeled_videos import VideoLabel, read_video_labels
from mdsan_ros.datasets.yolo import DetectionSample
from mdsan_ros.detection.yolo import Yolo
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.io.video import VideoReader
from mdsan_ros.parameters import Parameters

_PATCH_PX = 224
_DRONE_FRAME_INTERVAL = 8
_DISTRACTOR_FRAME_INTERVAL = 4  # birds are fewer than drones, and change shape between frames
_MAX_DISTRACTORS_PER_FRAME = 3
_MIN_DRONE_SCORE = 0.02


class VideoSamples(NamedTuple):
    drones: list[DetectionSample]
    distractors: list[DetectionSample]
    backgrounds: list[Array]


def read_video_samples(directories: Sequence[Path], model_directory: str) -> VideoSamples:
    """Cut a patch around each label in every few frames, and refine its box with YOLO.

    A drone that YOLO does not find inside its label is skipped, because range is computed from
    box size. A distractor keeps its coarse box.
    """
    samples = VideoSamples([], [], [])
    videos = [video for directory in directories for video in read_video_labels(directory).items()]
    if not videos:
        return samples
    yolo = Yolo(Parameters(models=model_directory).detector)
    for path, labels_by_frame in tqdm(videos, "reading videos", disable=None):
        for index, image in enumerate(VideoReader(path)):
            labels = labels_by_frame.get(index, [])
            has_drone = any(label.is_drone for label in labels)
            interval = _DRONE_FRAME_INTERVAL if has_drone else _DISTRACTOR_FRAME_INTERVAL
            if index % interval or not labels or (has_drone and len(labels) > 1):
                continue
            for label in labels[:_MAX_DISTRACTORS_PER_FRAME]:
                if sample := _cut_sample(yolo, image, label):
                    (samples.drones if has_drone else samples.distractors).append(sample)
            if index == 0:
                samples.backgrounds.append(_cut_background(image, labels[0]))
    return samples


def _cut_sample(yolo: Yolo, image: Array, label: VideoLabel) -> DetectionSample | None:
    patch = crop_and_resize(image, label.box[:2].round() + 0.5, _PATCH_PX, _PATCH_PX)
    coarse_box = np.array([(_PATCH_PX - 1) / 2, (_PATCH_PX - 1) / 2, *label.box[2:]])
    margin_px = (_PATCH_PX - yolo.input_sizes_px[-1]) // 2
    detections = yolo.detect(patch[margin_px:-margin_px, margin_px:-margin_px], _MIN_DRONE_SCORE)
    for box in detections.sort_by_score().boxes + [margin_px, margin_px, 0, 0]:
        is_inside = (np.abs(box[:2] - coarse_box[:2]) < coarse_box[2:] / 3).all()
        if is_inside and box[2] < 1.2 * coarse_box[2]:
            return DetectionSample(patch, box[None])
    return None if label.is_drone else DetectionSample(patch, coarse_box[None])


def _cut_background(image: Array, label: VideoLabel) -> Array:
    """Return the frame, or if it shows a drone, the wider of the parts beside the drone."""
    if not label.is_drone:
        return image
    left, right = (int(max(label.box[0] + sign * label.box[2] / 2, 0)) for sign in (-1, 1))
    return max(image[:, :left], image[:, right:], key=np.size).copy()
