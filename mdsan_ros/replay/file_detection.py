"""Run the detector alone on image and video files, without calibration or poses."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.images import IMAGE_SUFFIXES, find_images, read_image, report_other_files
from mdsan_ros.io.tables import (
    DETECTIONS_FILE,
    FILE_DETECTION_COLUMNS,
    escape_formula,
    format_box,
    write_table,
)
from mdsan_ros.io.video import VIDEO_SUFFIXES, VideoReader
from mdsan_ros.io.video_writer import VIDEO_FILE, write_video
from mdsan_ros.observations import Track
from mdsan_ros.parameters import Parameters
from mdsan_ros.timestamps import SECOND_NS
from mdsan_ros.tracking.detector import Detector
from mdsan_ros.visualization.overlay import draw_overlay

_logger = logging.getLogger(__name__)
_STILL_RATE_HZ = 1.0


class _DetectedFrame(NamedTuple):
    number: int
    time_ns: int | None  # None for a single image
    image: Array
    tracks: list[Track]


def detect_to_directory(
    paths: Sequence[Path],
    parameters: Parameters,
    output_directory: Path,
    overwrite: bool = False,
    video: bool = False,
) -> Path:
    """Write detections.csv for images, videos and directories of them, and return its path.

    A video's boxes have track ids. An image's boxes are numbered from 1. With `video`,
    annotated.mp4 shows every source in turn. An unreadable file is skipped with a warning, unless
    `paths` names it or there is no readable one.
    """
    names = [DETECTIONS_FILE, *([VIDEO_FILE] if video else [])]
    sources = [source for path in paths for source in _find_sources(path)]
    detector, errors = Detector(parameters.detector), []
    with (
        stage_outputs(output_directory, names, overwrite, inputs=sources) as staging,
        write_table(staging / DETECTIONS_FILE, FILE_DETECTION_COLUMNS) as write_rows,
        write_video(staging / VIDEO_FILE, _STILL_RATE_HZ)
        if video
        else nullcontext() as write_frame,
    ):

        def detect_in_source(source: Path) -> Iterator[_DetectedFrame]:
            is_image = source.suffix.lower() in IMAGE_SUFFIXES
            try:
                yield from (_detect_in_image if is_image else _track_in_video)(detector, source)
            except MdsanError as error:
                errors.append(error)
                if source in paths or len(errors) == len(sources):
                    raise
                _logger.warning("skipping %s", error)

        for source in tqdm(sources, desc="detecting", unit="file", disable=None):
            name = escape_formula(str(source))
            for frame in detect_in_source(source):
                write_rows(
                    [name, frame.number, track.id, *format_box(track.box, track.score)]
                    for track in frame.tracks
                    if track.measured
                )
                if write_frame:
                    labels = {track.id: f"{track.score:.2f}" for track in frame.tracks}
                    write_frame(draw_overlay(frame.image, frame.tracks, labels), frame.time_ns)
    return output_directory / DETECTIONS_FILE


def _find_sources(path: Path) -> list[Path]:
    if not path.exists():
        raise MdsanError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    sources = find_images(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    report_other_files(path, sources)
    return sources


def _detect_in_image(detector: Detector, path: Path) -> Iterator[_DetectedFrame]:
    image = read_image(path)
    detections = detector.detect_image(image)
    tracks = [
        Track(index + 1, 0, box, detections.scores[index], measured=True, clipped=False, crop=None)
        for index, box in enumerate(detections.boxes)
    ]
    yield _DetectedFrame(0, None, image, tracks)


def _track_in_video(detector: Detector, path: Path) -> Iterator[_DetectedFrame]:
    video = VideoReader(path)
    detector.reset()
    frames = video.read_bgr_frames()
    for frame, image in tqdm(frames, None, video.frame_count, False, unit="frame", disable=None):
        tracks = detector.update(SECOND_NS + frame.time_ns, image)  # a zero stamp is invalid
        yield _DetectedFrame(frame.number, frame.time_ns, image, tracks)
