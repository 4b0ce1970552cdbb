"""RGB-thermal segmentation, without the observer."""

from launch import LaunchDescription

from mdsan_ros.nodes.launch_description import make_launch_description


def generate_launch_description() -> LaunchDescription:
    return make_launch_description(with_observer=False)
