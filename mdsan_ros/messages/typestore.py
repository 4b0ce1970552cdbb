"""ROS messages without a ROS installation: definitions, construction and CDR serialization."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg
from rosbags.typesys import get_typestore as get_standard_typestore
from rosbags.typesys.store import Typestore

from mdsan_ros.errors import FrameError
from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.messages.factory import Constructor, MessageFactory, RosMessage

# The subset of vision_msgs 4 that this package uses. rosbags has no definitions for it.
VISION_MSGS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id"
    ),
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
    "VisionClass": "uint16 class_id\nstring class_name",
    "LabelInfo": "std_msgs/Header header\nVisionClass[] class_map\nfloat32 threshold",
}
_SCALAR_DEFAULTS = {"bool": False, "string": "", "float32": 0.0, "float64": 0.0}


@cache
def get_typestore() -> Typestore:
    """Return the ROS 2 Jazzy types, extended with vision_msgs and this package's messages."""
    definitions = {f"vision_msgs/msg/{name}": text for name, text in VISION_MSGS.items()}
    for path in (SHARE_DIRECTORY / "msg").glob("*.msg"):
        definitions[f"mdsan_ros/msg/{path.stem}"] = path.read_text(encoding="utf-8")
    types: dict[str, Any] = {}
    for type_name, text in definitions.items():
        types |= get_types_from_msg(text, type_name)
    typestore = get_standard_typestore(Stores.ROS2_JAZZY)
    typestore.register(types)
    return typestore


def get_type_name(message: RosMessage) -> str:
    """Return the full type name of a rosbags message, such as "nav_msgs/msg/Odometry"."""
    return message.__msgtype__


def serialize_message(message: RosMessage) -> bytes:
    """Return the CDR encoding of a rosbags message."""
    return bytes(get_typestore().serialize_cdr(message, get_type_name(message)))


def deserialize_message(data: bytes | memoryview, type_name: str) -> RosMessage:
    """Decode CDR data into a rosbags message. Raises FrameError if the data is corrupt."""
    try:
        return get_typestore().deserialize_cdr(data, type_name)
    except (SerdeError, ValueError, AssertionError):
        raise FrameError(f"the message is not a valid {type_name}") from None


@cache
def _make_constructor(type_name: str) -> Constructor:
    """Add default values to a rosbags dataclass, which requires every field."""
    typestore = get_typestore()
    message_class = typestore.types[type_name]
    default_factories = {
        name: _make_default_factory(*field_type)
        for name, field_type in typestore.fielddefs[type_name][1]
    }

    def construct(**fields: Any) -> RosMessage:
        for name in default_factories.keys() - fields.keys():
            fields[name] = default_factories[name]()
        return message_class(**fields)

    return construct


def _make_default_factory(node_type: Nodetype, details: Any) -> Callable[[], Any]:
    if node_type == Nodetype.NAME:
        return _make_constructor(details)
    if node_type == Nodetype.BASE:
        value = _SCALAR_DEFAULTS.get(details[0], 0)
        return lambda: value
    (item_node_type, item_details), length = details
    if item_node_type == Nodetype.NAME or item_details[0] == "string":
        return list
    return lambda: np.zeros(length if node_type == Nodetype.ARRAY else 0, item_details[0])


ROSBAGS = MessageFactory(_make_constructor)
