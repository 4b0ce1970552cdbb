#!/usr/bin/env python3
"""Holds a set distance from the main target, by publishing velocity setpoints.

python3 follow.py --ros-args -p distance:=3.0 -r cmd_vel:=/mavros/setpoint_velocity/cmd_vel
"""

from contextlib import suppress

import numpy as np

MAX_STATE_AGE_S = 0.5
SETPOINT_PERIOD_S = 0.05


def compute_velocity_setpoint(
    relative_position_m, target_velocity_mps, distance_m, gain=1.0, max_speed_mps=5.0
):
    """Return the velocity (3,) that holds `distance_m` horizontally, at the target's height.

    The arguments and the result are in the world's z-up axes. `relative_position_m` is the target
    minus the camera, `target_velocity_mps` is the target's own velocity, and `gain` is in 1/s.
    """
    horizontal_m = relative_position_m * np.array([1.0, 1.0, 0.0])
    standoff_m = distance_m * horizontal_m / max(np.linalg.norm(horizontal_m), 1e-6)
    velocity_mps = target_velocity_mps + gain * (relative_position_m - standoff_m)
    return velocity_mps * min(1.0, max_speed_mps / max(np.linalg.norm(velocity_mps), 1e-6))


def main():
    # Imported here, so that the control law is importable without ROS.
    import rclpy
    from geometry_msgs.msg import TwistStamped, Vector3
    from mdsan_ros.msg import Target, TargetArray, WorldTargetArray
    from rclpy.executors import ExternalShutdownException

    from mdsan_ros.messages.from_ros import parse_stamp, parse_vector

    rclpy.init()
    node, latest = rclpy.create_node("follower"), {}
    distance_m = node.declare_parameter("distance", 3.0).value
    publisher = node.create_publisher(TwistStamped, "cmd_vel", 1)
    node.create_subscription(TargetArray, "targets", lambda m: latest.update(relative=m), 1)
    node.create_subscription(WorldTargetArray, "world_targets", lambda m: latest.update(world=m), 1)

    def select_velocity(now_ns):
        """Stop unless the main target has a recent measurement, a known size and a world state."""
        relative, world = latest.get("relative"), latest.get("world")
        if not (relative and relative.targets and world and world.has_position):
            return np.zeros(3)
        target = relative.targets[0]
        if target.id != world.main_target_id or target.size_source == Target.SIZE_ASSUMED:
            return np.zeros(3)
        delay_s = max(abs(now_ns - parse_stamp(message)) for message in (relative, world)) / 1e9
        if delay_s + world.targets[0].time_since_measurement > MAX_STATE_AGE_S:
            return np.zeros(3)
        target_velocity_mps = parse_vector(world.targets[0].velocity)
        return compute_velocity_setpoint(
            parse_vector(target.position), target_velocity_mps, distance_m
        )

    def publish_setpoint():
        setpoint, now = TwistStamped(), node.get_clock().now()
        x, y, z = select_velocity(now.nanoseconds).tolist()
        setpoint.header.stamp, setpoint.twist.linear = now.to_msg(), Vector3(x=x, y=y, z=z)
        setpoint.header.frame_id = latest["world"].header.frame_id if "world" in latest else ""
        publisher.publish(setpoint)

    node.create_timer(SETPOINT_PERIOD_S, publish_setpoint)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
