"""One way to construct a ROS message, whether its class comes from rclpy or from rosbags."""

from collections.abc import Callable
from typing import Any, TypeAlias

# A message object. rclpy and rosbags generate unrelated classes that have the same fields.
RosMessage: TypeAlias = Any
Constructor: TypeAlias = Callable[..., RosMessage]

_NAMES_BY_PACKAGE = {
    "builtin_interfaces": "Duration Time",
    "diagnostic_msgs": "DiagnosticArray DiagnosticStatus KeyValue",
    "geometry_msgs": (
        "Point Pose PoseStamped PoseWithCovariance PoseWithCovarianceStamped Quaternion Transform "
        "TransformStamped Twist TwistWithCovariance Vector3"
    ),
    "mdsan_ros": (
        "Bearing BearingArray Target TargetArray Track TrackArray WorldTarget WorldTargetArray"
    ),
    "nav_msgs": "Odometry",
    "rosgraph_msgs": "Clock",
    "sensor_msgs": "CameraInfo CompressedImage Image Imu RegionOfInterest",
    "std_msgs": "ColorRGBA Header",
    "tf2_msgs": "TFMessage",
    "vision_msgs": (
        "BoundingBox2D Detection2D Detection2DArray LabelInfo ObjectHypothesis "
        "ObjectHypothesisWithPose Point2D Pose2D VisionClass"
    ),
    "visualization_msgs": "Marker MarkerArray",
}
_TYPE_NAMES = {
    name: f"{package}/msg/{name}"
    for package, names in _NAMES_BY_PACKAGE.items()
    for name in names.split()
}


class MessageFactory:
    """Message constructors by short type name: `factory.Header(stamp=..., frame_id="odom")`.

    An omitted field has its default value, an unknown field raises TypeError, and a numeric array
    field takes a flat NumPy array. The instances are `typestore.ROSBAGS` and, in nodes, `RCLPY`.
    """

    def __init__(self, make_constructor: Callable[[str], Constructor]) -> None:
        self._make_constructor = make_constructor

    def __getattr__(self, name: str) -> Constructor:
        if name not in _TYPE_NAMES:
            raise AttributeError(f"message type '{name}' is not listed in {__name__}")
        constructor = self._make_constructor(_TYPE_NAMES[name])
        setattr(self, name, constructor)  # later lookups bypass __getattr__
        return constructor
