"""The observer: detector, bearing_angle and mdsan, and optionally segmentation."""

from launch import LaunchDescription

from mdsan_ros.nodes.launch_description import make_launch_description


def generate_launch_description() -> LaunchDescription:
    return make_launch_description(with_observer=True)
