import numpy as np
import pytest
from rclpy.serialization import serialize_message

from mdsan_ros.geometry.camera import Camera
from mdsan_ros.messages import standard_msgs
from mdsan_ros.messages.typestore import ROSBAGS, deserialize_message, get_type_name
from mdsan_ros.messages.typestore import serialize_message as serialize_rosbags_message
from mdsan_ros.nodes.rclpy_factory import RCLPY

IMAGE = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
CAMERA = Camera(640, 480, 500.0, 510.0, 319.5, 239.5, "plumb_bob", (-0.3, 0.1, 0.0, 0.0, 0.0))


def test_factory_rejects_unknown_field():
    with pytest.raises(TypeError, match="mdsan_ros/msg/Target has no field 'size_sgima'"):
        RCLPY.Target(size_sgima=0.1)


@pytest.mark.parametrize(
    ("make_message", "arguments"),
    [
        (standard_msgs.make_image, [IMAGE]),
        (standard_msgs.make_camera_info, [CAMERA]),
        (standard_msgs.make_camera_info, [Camera(640, 480, 500.0, 500.0, 320.0, 240.0)]),
        (standard_msgs.make_odometry, ["child", (1, 2, 3), (4, 5, 6), None, np.diag(np.r_[1:7.0])]),
    ],
)
def test_factory_builds_the_same_message_as_rosbags(make_message, arguments):
    expected = make_message(ROSBAGS, 1_500_000_000, "frame", *arguments)
    data = serialize_message(make_message(RCLPY, 1_500_000_000, "frame", *arguments))
    actual = deserialize_message(data, get_type_name(expected))  # CDR padding is unspecified
    assert serialize_rosbags_message(actual) == serialize_rosbags_message(expected)
