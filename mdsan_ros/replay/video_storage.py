"""A video or an image directory, with a fixed or moving camera, presented as a bag."""

import heapq
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import ArgumentError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.bag.record import Record
from mdsan_ros.io.images import (
    IMAGE_SUFFIXES,
    convert_to_bgr,
    find_images,
    make_natural_sort_key,
    read_samples,
    report_other_files,
)
from mdsan_ros.io.poses import read_poses
from mdsan_ros.io.video import VIDEO_SUFFIXES, VideoReader
from mdsan_ros.messages import standard_msgs
from mdsan_ros.messages.auto_gain import AutoGain
from mdsan_ros.messages.topics import TF_TYPE
from mdsan_ros.messages.typestore import ROSBAGS, serialize_message
from mdsan_ros.timestamps import to_nanoseconds

_logger = logging.getLogger(__name__)
_IMAGE_TOPIC, _IMAGE_TYPE = "/camera/image_raw", "sensor_msgs/msg/Image"
_WORLD_FRAME, _OPTICAL_FRAME = "odom", "camera_optical"
_BODY_FROM_OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_MAX_ELEVATION_SINE = 0.8  # a z axis that points higher probably belongs to a body frame


@dataclass(frozen=True)
class VideoOptions:
    """What a video or an image directory lacks, compared with a bag."""

    camera_pitch_deg: float | None = None  # of a fixed camera, positive upward
    poses_path: Path | None = None  # the camera's poses in a z-up world
    pose_axes: str = ""  # "optical" (z forward) or "body" (x forward); empty: optical, if plausible
    first_stamp_s: float = 0.0  # the first frame's stamp
    rate_hz: float = 30.0  # of an image directory


def is_video_source(path: Path) -> bool:
    """Return whether `path` is a video file, or a directory that directly contains images."""
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES
    suffixes = {child.suffix.lower() for child in path.iterdir()}
    return bool(suffixes & IMAGE_SUFFIXES) and not suffixes & {".mcap", ".db3", ".bag", ".zstd"}


class VideoStorage:
    """A `Storage` that generates TF and an image for each frame. It has no CameraInfo.

    Without `serialize_images`, an image record holds the message itself, which saves three copies.
    """

    is_truncated = False  # the video reader reports damage itself

    def __init__(self, path: Path, options: VideoOptions, serialize_images: bool) -> None:
        self._serializes_images = serialize_images
        self._options = options
        self._video = None if path.is_dir() else VideoReader(path)
        self._image_paths = [] if self._video else _list_images(path)
        frame_count = self._video.frame_count if self._video else len(self._image_paths)
        if options.poses_path:
            self._tf_topic, self._poses = "/tf", _read_optical_poses(options.poses_path, options)
            rate_hz = self._video.rate_hz if self._video else options.rate_hz
            self._check_pose_interval(frame_count / rate_hz or np.inf)
        else:
            self._tf_topic, self._poses = "/tf_static", _make_fixed_pose(options)
        self.counts = Counter({(_IMAGE_TOPIC, _IMAGE_TYPE): max(frame_count, 1)})
        self.counts[self._tf_topic, TF_TYPE] = len(self._poses)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        return heapq.merge(
            self._generate_transforms() if self._tf_topic in topics else (),
            self._generate_images() if _IMAGE_TOPIC in topics else (),
            key=lambda record: record.time_ns,
        )

    def _check_pose_interval(self, duration_s: float) -> None:
        (start_s, end_s), first_s = self._poses[[0, -1], 0], self._options.first_stamp_s
        if end_s < first_s or start_s > first_s + duration_s:
            raise ArgumentError(
                f"{self._options.poses_path} covers {start_s:.3f} to {end_s:.3f} s, but the frames "
                f"cover {first_s:.3f} to {first_s + duration_s:.3f} s: give the first frame's "
                "stamp on the clock of the poses",
                "first_stamp",
            )

    def _to_stamp_ns(self, time_ns: int) -> int:
        """A stamp of zero means that there is none, so it becomes 1 ns."""
        return max(to_nanoseconds(self._options.first_stamp_s) + time_ns, 1)

    def _generate_transforms(self) -> Iterator[Record]:
        """Each pose is received at the previous one's stamp, so that no image has to wait."""
        receive_time_ns = self._to_stamp_ns(0)
        for pose in self._poses:
            stamp_ns, rotation = to_nanoseconds(pose[0]), Rotation.from_quat(pose[4:]).as_matrix()
            transform = standard_msgs.make_transform(
                ROSBAGS, stamp_ns, _WORLD_FRAME, _OPTICAL_FRAME, pose[1:4], rotation
            )
            data = serialize_message(standard_msgs.make_tf_message(ROSBAGS, [transform]))
            yield Record(self._tf_topic, TF_TYPE, receive_time_ns, data)
            receive_time_ns = max(receive_time_ns, stamp_ns)

    def _generate_images(self) -> Iterator[Record]:
        auto_gain = AutoGain()
        for time_ns, samples in self._read_samples():
            stamp_ns, image = (
                self._to_stamp_ns(time_ns),
                convert_to_bgr(samples, auto_gain, time_ns),
            )
            message = standard_msgs.make_image(ROSBAGS, stamp_ns, _OPTICAL_FRAME, image)
            data = serialize_message(message) if self._serializes_images else message
            yield Record(_IMAGE_TOPIC, _IMAGE_TYPE, stamp_ns, data)

    def _read_samples(self) -> Iterator[tuple[int, Array]]:
        if self._video:
            yield from ((frame.time_ns, frame.samples) for frame in self._video.read_frames())
        for index, path in enumerate(self._image_paths):
            try:
                yield to_nanoseconds(index / self._options.rate_hz), read_samples(path)
            except MdsanError as error:
                _logger.warning("skipping %s", error)


def _list_images(directory: Path) -> list[Path]:
    """Return the directory's own images in natural order. A subdirectory is another sequence."""
    paths = [path for path in find_images(directory) if path.parent == directory]
    report_other_files(directory, paths)
    return sorted(paths, key=lambda path: make_natural_sort_key(path.name))


def _make_fixed_pose(options: VideoOptions) -> Array:
    pitch_deg = options.camera_pitch_deg or 0.0
    attitude = f"pitched up by {pitch_deg:g}°" if pitch_deg else "level"
    _logger.info("no poses: the camera is fixed and %s; the world is x forward, z up", attitude)
    rotation = Rotation.from_euler("y", -pitch_deg, degrees=True) * _BODY_FROM_OPTICAL
    return np.array([[options.first_stamp_s, 0, 0, 0, *rotation.as_quat()]])


def _read_optical_poses(path: Path, options: VideoOptions) -> Array:
    poses = read_poses(path)
    rotations = Rotation.from_quat(poses[:, 4:])
    if options.pose_axes == "body":
        poses[:, 4:] = (rotations * _BODY_FROM_OPTICAL).as_quat()
    elif not options.pose_axes and np.median(rotations.as_matrix()[:, 2, 2]) > _MAX_ELEVATION_SINE:
        raise ArgumentError(
            f"the z axis of the poses in {path} points up: check that their world is z-up, and "
            "state whether their axes are 'body' (x forward) or 'optical' (z forward)",
            "pose_axes",
        )
    if not poses[:, 1:4].any():
        _logger.info("%s has no x, y and z, so it gives only the camera's attitude", path)
    return poses
