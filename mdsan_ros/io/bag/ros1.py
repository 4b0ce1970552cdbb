"""Conversion of ROS 1 messages to CDR, and a sequential reader of ROS 1 files without an index."""

import bz2
import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

import lz4.frame
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg
from rosbags.typesys import get_typestore as get_standard_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from mdsan_ros.messages.topics import DETECTIONS_TYPE, TF_TYPE
from mdsan_ros.messages.typestore import ROSBAGS, get_typestore, serialize_message

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE_OP, _CHUNK_OP, _CONNECTION_OP = b"\x02", b"\x05", b"\x07"
_MAX_RECORD_BYTES = 1 << 30
_DECOMPRESSORS: dict[bytes, Any] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
}
_NOETIC_VISION_MSGS = {
    "BoundingBox2D": "geometry_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesisWithPose": "int64 id\nfloat64 score\ngeometry_msgs/PoseWithCovariance pose",
    "Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\n"
        "sensor_msgs/Image source_img"
    ),
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}


def to_ros2_type(type_name: str) -> str:
    """Convert a name such as `sensor_msgs/Image` to `sensor_msgs/msg/Image`."""
    type_name = normalize_msgtype(type_name) if type_name else ""
    return TF_TYPE if type_name == "tf/msg/tfMessage" else type_name


def convert_to_cdr(data: bytes, type_name: str) -> bytes:
    """Return a ROS 1 message as CDR. A corrupt one gives no bytes, which fail to deserialize."""
    with suppress(SerdeError, struct.error, AssertionError, IndexError, ValueError):
        if type_name == DETECTIONS_TYPE:
            return _convert_detections(data)
        return bytes(get_typestore().ros1_to_cdr(data, type_name))
    return b""


def scan_messages(file: BinaryIO) -> Iterator[tuple[str, str, int, bytes]]:
    """Yield each topic, ROS 2 type name, receive time and ROS 1 data, up to any corrupt record."""
    if file.read(len(_MAGIC)) != _MAGIC:
        return
    connections: dict[bytes, tuple[str, str]] = {}
    with suppress(EOFError, KeyError, OSError, RuntimeError, ValueError, struct.error):
        for header, data in _scan_records(file):
            if header[b"op"] == _CONNECTION_OP:
                type_name = to_ros2_type(_parse_fields(data)[b"type"].decode())
                connections[header[b"conn"]] = header[b"topic"].decode(), type_name
            elif header[b"op"] == _MESSAGE_OP:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield *connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data


def _scan_records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while header_bytes := _read_block(file):
        header = _parse_fields(header_bytes)
        if header[b"op"] != _CHUNK_OP:
            yield header, _read_block(file)
            continue
        # The records of an uncompressed chunk follow directly. An unfinished chunk has length 0.
        (length,) = struct.unpack("<I", file.read(4))
        if header[b"compression"] != b"none":
            compressed = file.read(min(length, _MAX_RECORD_BYTES) or -1)
            chunk = _DECOMPRESSORS[header[b"compression"]]().decompress(compressed)
            yield from _scan_records(io.BytesIO(chunk))


def _read_block(file: BinaryIO) -> bytes:
    """Read length-prefixed bytes. The result is empty at the end of the file."""
    length = int.from_bytes(file.read(4), "little")
    if length > _MAX_RECORD_BYTES or len(data := file.read(length)) < length:
        raise EOFError
    return data


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(data)
    return dict(field.split(b"=", 1) for field in iter(lambda: _read_block(stream), b""))


@cache
def _get_noetic_typestore() -> Typestore:
    typestore, types = get_standard_typestore(Stores.ROS1_NOETIC), {}
    for name, definition in _NOETIC_VISION_MSGS.items():
        types.update(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
    typestore.register(types)
    return typestore


def _convert_detections(data: bytes) -> bytes:
    """ROS 1's vision_msgs has other fields than ROS 2's, so the bytes cannot be translated."""
    message: Any = _get_noetic_typestore().deserialize_ros1(data, DETECTIONS_TYPE)
    detections = [_convert_detection(detection) for detection in message.detections]
    header = ROSBAGS.Header(stamp=message.header.stamp, frame_id=message.header.frame_id)
    return serialize_message(ROSBAGS.Detection2DArray(header=header, detections=detections))


def _convert_detection(detection: Any) -> Any:
    box = detection.bbox
    center = ROSBAGS.Pose2D(position=ROSBAGS.Point2D(x=box.center.x, y=box.center.y))
    hypotheses = [
        ROSBAGS.ObjectHypothesis(class_id=str(result.id), score=result.score)
        for result in detection.results
    ]
    return ROSBAGS.Detection2D(
        results=[ROSBAGS.ObjectHypothesisWithPose(hypothesis=item) for item in hypotheses],
        bbox=ROSBAGS.BoundingBox2D(center=center, size_x=box.size_x, size_y=box.size_y),
    )
