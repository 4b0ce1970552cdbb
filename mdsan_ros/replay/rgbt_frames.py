"""RGB-thermal frames from a bag, from two videos, or from image files and directories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from mdsan_ros.datasets.splits import read_split
from mdsan_ros.errors import ArgumentError, FrameError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.io.bag.topic_selection import select_rgbt_topics
from mdsan_ros.io.images import (
    IMAGE_SUFFIXES,
    FilenameMatcher,
    index_images_by_name,
    read_image,
    read_thermal,
    report_other_files,
)
from mdsan_ros.io.video import VideoReader
from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.parameters import SegmentationParameters
from mdsan_ros.replay.error_counter import ErrorCounter
from mdsan_ros.sync.rgbt_synchronizer import RgbtPair, RgbtSynchronizer
from mdsan_ros.timestamps import SECOND_NS, to_nanoseconds


@dataclass(frozen=True)
class RgbtFrame:
    name: str  # the image's relative path without its suffix, or else the frame index
    stamp_ns: int
    bgr: Array | None
    thermal: Array | None


@dataclass(frozen=True)
class RgbtSource:
    """A stream of frames, which can be iterated once."""

    frames: Iterator[RgbtFrame]
    estimated_frame_count: int
    rate_hz: float
    paths: Sequence[Path]  # the input files and directories
    image_names: Sequence[str] = ()  # of the whole directory, including those outside the split
    errors: ErrorCounter = field(default_factory=ErrorCounter)  # of messages that were dropped


def open_rgbt_bag(
    path: Path, parameters: SegmentationParameters, rgb_topic: str = "", thermal_topic: str = ""
) -> RgbtSource:
    """Pair a bag's images as the segmentation node does. An empty topic is detected."""
    bag, errors = Bag(path), ErrorCounter()
    rgb_topic, thermal_topic = select_rgbt_topics(bag, rgb_topic, thermal_topic)
    synchronizer = RgbtSynchronizer(parameters)
    handlers = {rgb_topic: synchronizer.add_rgb, thermal_topic: synchronizer.add_thermal}

    def generate_pairs() -> Iterator[RgbtPair]:
        for record in bag.read_records(handlers):
            try:
                handlers[record.topic](parse_image(deserialize_record(record)))
            except FrameError as error:
                errors.add(str(error))
            yield from synchronizer.pop_ready_pairs()
        yield from synchronizer.pop_ready_pairs(end_of_stream=True)

    frames = (
        RgbtFrame(_format_frame_name(index), pair.stamp_ns, *pair.decode_images(errors.add))
        for index, pair in enumerate(generate_pairs())
    )
    main_topic = rgb_topic or thermal_topic
    rate_hz = bag.estimate_rate_hz(main_topic)
    return RgbtSource(frames, bag.counts[main_topic], rate_hz, [path], errors=errors)


def open_rgbt_files(
    rgb_path: Path | None,
    thermal_path: Path | None,
    rate_hz: float = 30.0,
    split_path: Path | None = None,
) -> RgbtSource:
    """Open two videos, two image directories or two images. Either path may be None.

    Args:
        rate_hz: The frame rate of images. A video has its own.
        split_path: A list of the image names to read.
    """
    paths = [path for path in (rgb_path, thermal_path) if path]
    if not paths:
        raise MdsanError("rgb_path and thermal_path are both None: at least one is required")
    for path in paths:
        if not path.exists():
            raise MdsanError(f"{path} does not exist")
    videos = [p for p in paths if p.is_file() and p.suffix.lower() not in IMAGE_SUFFIXES]
    if not videos:
        return _open_images(paths[0], bool(rgb_path), thermal_path, rate_hz, split_path)
    if videos != paths:
        raise MdsanError(f"{videos[0]} is a video, so the other camera's input must be one too")
    if split_path:
        raise ArgumentError(f"a split list selects images, but {videos[0]} is a video", "split")
    return _open_videos(rgb_path, thermal_path)


def _open_videos(rgb_path: Path | None, thermal_path: Path | None) -> RgbtSource:
    """Both videos start together. Each RGB frame gets the thermal frame nearest in time.

    Thermal frames after the end of the RGB video follow alone.
    """
    rgb, thermal = (VideoReader(path) if path else None for path in (rgb_path, thermal_path))
    main_video = next(filter(None, (rgb, thermal)))

    def generate_samples() -> Iterator[tuple[int, Array | None, Array | None]]:
        thermal_frames = thermal.read_frames() if thermal else iter(())
        nearest, following = next(thermal_frames, None), next(thermal_frames, None)
        thermal_period_ns = SECOND_NS / thermal.rate_hz if thermal else 0
        time_ns = -1
        for frame, bgr in rgb.read_bgr_frames() if rgb else ():
            time_ns = frame.time_ns
            while nearest and following and nearest.time_ns + following.time_ns < 2 * time_ns:
                nearest, following = following, next(thermal_frames, None)
            if nearest and abs(time_ns - nearest.time_ns) < 0.9 * thermal_period_ns:
                yield time_ns, bgr, nearest.samples
            else:
                yield time_ns, bgr, None
        end_ns = time_ns + (SECOND_NS / rgb.rate_hz / 2 if rgb else 0)
        for frame in chain(filter(None, (nearest, following)), thermal_frames):
            if frame.time_ns > end_ns:
                yield frame.time_ns, None, frame.samples

    frames = (
        RgbtFrame(_format_frame_name(index), SECOND_NS + time_ns, bgr, samples)
        for index, (time_ns, bgr, samples) in enumerate(generate_samples())
    )
    paths = [path for path in (rgb_path, thermal_path) if path]
    return RgbtSource(frames, main_video.frame_count, main_video.rate_hz, paths)


def _open_images(
    main_path: Path,
    has_rgb: bool,
    thermal_path: Path | None,
    rate_hz: float,
    split_path: Path | None,
) -> RgbtSource:
    """Make one frame for each image in `main_path`, which holds RGB if `has_rgb`, else thermal."""
    main_paths = _list_images(main_path)
    all_names = list(main_paths)
    names = read_split(split_path, {name: name for name in all_names}) if split_path else all_names
    thermal_paths: list[Path | None] = [thermal_path] * len(names)
    if thermal_path:
        if thermal_path.is_dir():
            thermal_paths = list(map(FilenameMatcher(thermal_path, all_names).find_match, names))
        if not any(thermal_paths) or (thermal_path.is_file() and len(names) > 1):
            raise MdsanError(f"the images in {main_path} have no matching names in {thermal_path}")
    paths = [path for path in (main_path, thermal_path, split_path) if path]
    frames = (
        RgbtFrame(
            name,
            _compute_stamp_ns(index, rate_hz),
            bgr=read_image(main_paths[name]) if has_rgb else None,
            thermal=read_thermal(path) if path else None,
        )
        for index, (name, path) in enumerate(zip(names, thermal_paths, strict=True))
    )
    return RgbtSource(frames, len(names), rate_hz, paths, all_names)


def _list_images(path: Path) -> dict[str, Path]:
    """Return a directory's images, or the single image, by frame name in its original case."""
    if not path.is_dir():
        return {path.stem: path}
    image_paths = index_images_by_name(path).values()
    report_other_files(path, image_paths)
    return {
        image_path.relative_to(path).with_suffix("").as_posix(): image_path
        for image_path in image_paths
    }


def _format_frame_name(index: int) -> str:
    return f"{index:06d}"


def _compute_stamp_ns(index: int, rate_hz: float) -> int:
    """Stamps start at 1 s, because a stamp of zero means that there is none."""
    return SECOND_NS + to_nanoseconds(index / rate_hz)
