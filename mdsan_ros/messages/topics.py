"""Topic names, message type names and TF frame names of the ROS interface.

The launch files import this module, so it uses only the standard library.
"""

import re

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
TRUTH_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/TransformStamped",
)
POSE_TYPES = (*TRUTH_TYPES, "sensor_msgs/msg/Imu")  # most informative first
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DETECTIONS_TYPE = "vision_msgs/msg/Detection2DArray"
TF_TYPE = "tf2_msgs/msg/TFMessage"

OBSERVER_TOPICS = {
    "detections": DETECTIONS_TYPE,
    "tracks": "mdsan_ros/msg/TrackArray",
    "overlay": "sensor_msgs/msg/Image",
    "bearings": "mdsan_ros/msg/BearingArray",
    "targets": "mdsan_ros/msg/TargetArray",
    "target_odometry": "nav_msgs/msg/Odometry",
    "world_targets": "mdsan_ros/msg/WorldTargetArray",
    "world_odometry": "nav_msgs/msg/Odometry",
    "markers": "visualization_msgs/msg/MarkerArray",
    "/tf": TF_TYPE,
}
SEGMENTATION_TOPICS = {
    "segmentation/labels": "sensor_msgs/msg/Image",
    "segmentation/overlay": "sensor_msgs/msg/Image",
    "segmentation/classes": "vision_msgs/msg/LabelInfo",
}


def get_camera_info_topic(image_topic: str) -> str:
    """Return the CameraInfo topic that image_transport pairs with an image topic."""
    namespace, separator, _ = re.sub("/(compressed|zstd)$", "", image_topic).rpartition("/")
    return f"{namespace}{separator}camera_info"


def is_camera_info_of(camera_info_topic: str, image_topic: str) -> bool:
    """Return whether the CameraInfo topic is in the image topic's namespace, or below the topic."""
    namespace = camera_info_topic.rpartition("/")[0]
    return namespace in (get_camera_info_topic(image_topic).rpartition("/")[0], image_topic)


def get_observer_frame(namespace: str) -> str:
    """Return the name of the frame that has the camera's origin and the world's axes.

    The name includes the namespace, so that several observers can share one TF tree.
    """
    return f"{namespace.rstrip('/')}/observer".lstrip("/")


def get_target_frame(observer_frame: str, target_id: int) -> str:
    """Return the name of a target's frame, in the namespace of `observer_frame`."""
    return f"{observer_frame.removesuffix('observer')}target_{target_id}"
