"""The follower example, as a process."""

import sys
from pathlib import Path

import numpy as np
from mdsan_ros.msg import TargetArray, WorldTargetArray

from mdsan_ros.messages.from_ros import parse_vector
from mdsan_ros.messages.to_ros import make_target_array, make_world_target_array
from mdsan_ros.nodes.rclpy_factory import RCLPY
from mdsan_ros.observations import SizeSource, Target

from support.harness import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/follow.py"
TARGET = Target(
    *(1, np.array([4.0, 0, 0.5]), np.zeros(3), np.eye(6), 0.4, 0.01, SizeSource.GIVEN, True),
    is_main=True,
    world_position_m=np.zeros(3),
    world_velocity_mps=np.array([0, 2.0, 0]),
    world_covariance=np.eye(6),
)


def test_follower_publishes_setpoint_and_stops_when_state_is_stale(client, processes):
    setpoints = client.subscribe("/cmd_vel", "geometry_msgs/msg/TwistStamped")
    relative_publisher = client.node.create_publisher(TargetArray, "/targets", 1)
    world_publisher = client.node.create_publisher(WorldTargetArray, "/world_targets", 1)
    processes.run("follower", sys.executable, EXAMPLE)

    def publish_and_get_setpoint():
        stamp_ns = client.node.get_clock().now().nanoseconds
        relative_publisher.publish(make_target_array(RCLPY, stamp_ns, "observer", [TARGET]))
        world_publisher.publish(make_world_target_array(RCLPY, stamp_ns, "odom", [TARGET], True))
        return next((setpoint for setpoint in setpoints if setpoint.twist.linear.x), None)

    setpoint = wait_until(publish_and_get_setpoint)
    np.testing.assert_allclose(parse_vector(setpoint.twist.linear), [1, 2, 0.5])
    assert setpoint.header.frame_id == "odom"
    wait_until(lambda: not parse_vector(setpoints[-1].twist.linear).any())
    assert processes.interrupt("follower") == 0
