"""The MAV6D dataset (github.com/WindyLab/MAV6D), presented as a bag."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.datasets.splits import read_split
from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.io.bag.record import Record
from mdsan_ros.io.images import find_images
from mdsan_ros.messages import standard_msgs
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.image_codec import read_encoded_size
from mdsan_ros.messages.topics import CAMERA_INFO_TYPE, TF_TYPE
from mdsan_ros.messages.typestore import ROSBAGS, serialize_message
from mdsan_ros.timestamps import SECOND_NS

CAMERA_FROM_VICON = np.array(
    [
        [0.6685859, -0.74342, 0.01787715, -0.38141428],
        [0.01558769, -0.01002444, -0.99982825, 1.60483689],
        [0.74347153, 0.66874974, 0.004886, 3.03557416],
        [0, 0, 0, 1],
    ]
)
_DISTORTION = (-0.2306, 0.1497, -0.00089582, -0.00086321, -0.0522086)

_IMAGE_DIRECTORY = "JPEGImages"
_NAME_PART_COUNT = 3  # scene/sequence/frame
_LABEL_VALUE_COUNT = 16
_CAMERA_STAMP, _DRONE_STAMP, _POSITION, _QUATERNION = 0, 8, slice(9, 12), slice(12, 16)
# The center of the 3D box in MAV6D's util.py, in the drone's motion-capture frame.
BOX_CENTER_M = (-0.01, 0.01, -0.055)
_MIN_EPOCH_STAMP_S = 1e9
_MAX_DRONE_STAMP_OFFSET_NS = SECOND_NS // 10  # a larger offset means another clock
_MAX_FRAME_INDEX = 10**15  # a larger filename is a stamp in nanoseconds
_FRAME_PERIOD_NS = SECOND_NS // 20
_SEQUENCE_GAP_NS = 20 * SECOND_NS  # ends every track between two sequences

_WORLD_FRAME = "vicon"
_OPTICAL_FRAME = "camera_optical"
_TF_TOPIC = "/tf_static"
_INFO_TOPIC = "/camera/camera_info"
_TRUTH_TOPIC = "/ground_truth/target"
_IMAGE_TOPIC = "/camera/image_raw/compressed"
_TYPES_BY_TOPIC = {
    _TF_TOPIC: TF_TYPE,
    _INFO_TOPIC: CAMERA_INFO_TYPE,
    _TRUTH_TOPIC: "geometry_msgs/msg/PoseStamped",
    _IMAGE_TOPIC: "sensor_msgs/msg/CompressedImage",
}


def is_mav6d(path: Path) -> bool:
    """Return whether `path` is the dataset, one drone, a part of `JPEGImages`, or a split list."""
    if path.suffix == ".txt":
        return path.exists() and _find_drone_directory(path) is not None
    return path.is_dir() and (
        _IMAGE_DIRECTORY in path.absolute().parts
        or any(path.glob(_IMAGE_DIRECTORY))
        or any(path.glob(f"*/{_IMAGE_DIRECTORY}"))
    )


def make_camera(width: int, height: int) -> Camera:
    """Return the published calibration, scaled from 1920×1080 to the image size."""
    scale_x, scale_y = width / 1920, height / 1080
    fx, fy = 1979.4 * scale_x, 1979.1 * scale_y
    cx, cy = (976.8189 + 0.5) * scale_x - 0.5, (533.9717 + 0.5) * scale_y - 0.5
    return Camera(width, height, fx, fy, cx, cy, "plumb_bob", _DISTORTION)


class Mav6dStorage:
    """A `Storage` that generates TF, CameraInfo, ground truth and an image for each frame."""

    is_truncated = False

    def __init__(self, path: Path) -> None:
        candidates = _read_split_images(path) if path.is_file() else find_images(path.absolute())
        image_paths = [image for image in candidates if _IMAGE_DIRECTORY in image.parts]
        for image_path in image_paths:
            if not image_path.stem.isdecimal():
                raise MdsanError(f"{image_path}: a MAV6D filename must be a frame index or a stamp")
        image_paths.sort(key=lambda image: (image.parent, int(image.stem)))
        self._frames = list(_assign_stamps(image_paths))
        self.counts = Counter(dict.fromkeys(_TYPES_BY_TOPIC.items(), len(self._frames)))

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        for stamp_ns, image_path in self._frames:
            for topic, message in _generate_messages(stamp_ns, image_path):
                if topic in topics:
                    yield Record(
                        topic, _TYPES_BY_TOPIC[topic], stamp_ns, serialize_message(message)
                    )


def _assign_stamps(image_paths: list[Path]) -> Iterator[tuple[int, Path]]:
    """Use each label's camera stamp, else a stamp in the filename, else the frame index at 20 Hz.

    In a labeled sequence, an unlabeled frame is counted from the nearest earlier labeled one.
    """
    stamp_ns = 0
    for _, sequence in groupby(image_paths, lambda image: image.parent):
        paths = list(sequence)
        numbers = [int(path.stem) for path in paths]
        times_ns = [n if n > _MAX_FRAME_INDEX else n * _FRAME_PERIOD_NS for n in numbers]
        offsets_ns = {
            path: label_ns - time_ns
            for path, time_ns in zip(paths, times_ns, strict=True)
            if (label := _read_label(path)) is not None
            and (label_ns := _parse_stamp_ns(label[_CAMERA_STAMP]))
        }
        default_offset_ns = 0 if numbers[0] > _MAX_FRAME_INDEX else stamp_ns + _SEQUENCE_GAP_NS
        offset_ns = next(iter(offsets_ns.values()), default_offset_ns)
        for path, time_ns in zip(paths, times_ns, strict=True):
            offset_ns = offsets_ns.get(path, offset_ns)
            stamp_ns = time_ns + offset_ns
            yield stamp_ns, path


def _parse_stamp_ns(value: float) -> int:
    """Convert a Unix time in s, ms, µs or ns, by its magnitude. Any other value gives 0."""
    for scale in (1, 10**3, 10**6, 10**9):
        if _MIN_EPOCH_STAMP_S <= value / scale < 2**31:
            return round(value * (SECOND_NS // scale))
    return 0


def _generate_messages(stamp_ns: int, image_path: Path) -> Iterator[tuple[str, RosMessage]]:
    """Yield the topics and messages of one frame, with the image last."""
    vicon_from_camera = np.linalg.inv(CAMERA_FROM_VICON)
    position_m, rotation = vicon_from_camera[:3, 3], vicon_from_camera[:3, :3]
    transform = standard_msgs.make_transform(
        ROSBAGS, stamp_ns, _WORLD_FRAME, _OPTICAL_FRAME, position_m, rotation
    )
    yield _TF_TOPIC, standard_msgs.make_tf_message(ROSBAGS, [transform])

    jpeg = image_path.read_bytes()
    try:
        camera = make_camera(*read_encoded_size(jpeg))
    except FrameError:
        pass  # replay reports the corrupt image when it parses the image message
    else:
        yield _INFO_TOPIC, standard_msgs.make_camera_info(ROSBAGS, stamp_ns, _OPTICAL_FRAME, camera)

    if (label := _read_label(image_path)) is not None:
        offset_ns = _parse_stamp_ns(label[_DRONE_STAMP]) - _parse_stamp_ns(label[_CAMERA_STAMP])
        truth_ns = stamp_ns + (offset_ns if abs(offset_ns) <= _MAX_DRONE_STAMP_OFFSET_NS else 0)
        center_m = label[_POSITION] + Rotation.from_quat(label[_QUATERNION]).apply(BOX_CENTER_M)
        yield (
            _TRUTH_TOPIC,
            standard_msgs.make_pose_stamped(ROSBAGS, truth_ns, _WORLD_FRAME, center_m),
        )
    yield _IMAGE_TOPIC, standard_msgs.make_compressed_image(ROSBAGS, stamp_ns, _OPTICAL_FRAME, jpeg)


def _read_label(image_path: Path) -> Array | None:
    """Return the 16 numbers of an image's label, or None for an unlabeled image."""
    image_root = next(parent for parent in image_path.parents if parent.name == _IMAGE_DIRECTORY)
    relative_path = image_path.relative_to(image_root).with_suffix(".txt")
    for directory_name in ("labels", "label"):
        label_path = image_root.parent / directory_name / relative_path
        if label_path.is_file():
            return _parse_label_file(label_path)
    return None


def _parse_label_file(path: Path) -> Array:
    try:
        words = path.read_text(encoding="utf-8-sig").split()
        label = np.array(words, float).reshape(_LABEL_VALUE_COUNT)
    except ValueError:
        raise MdsanError(
            f"{path} must contain {_LABEL_VALUE_COUNT} numbers, separated by spaces"
        ) from None
    if not np.linalg.norm(label[_QUATERNION]) > 0:
        raise MdsanError(f"{path}: the last 4 numbers must be a quaternion, not {words[-4:]}")
    return label


def _find_drone_directory(split_path: Path) -> Path | None:
    """Return the split list's parent or grandparent, whichever contains `JPEGImages`."""
    parents = split_path.absolute().parents[:2]
    return next((parent for parent in parents if (parent / _IMAGE_DIRECTORY).is_dir()), None)


def _read_split_images(split_path: Path) -> list[Path]:
    drone_directory = _find_drone_directory(split_path)
    if drone_directory is None:
        raise MdsanError(f"there is no {_IMAGE_DIRECTORY} directory beside {split_path}")
    paths_by_name = {
        "/".join(path.with_suffix("").parts[-_NAME_PART_COUNT:]): path
        for path in find_images(drone_directory / _IMAGE_DIRECTORY)
    }
    return read_split(split_path, paths_by_name, _NAME_PART_COUNT)
