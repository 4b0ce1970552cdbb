"""The ROS 2 nodes, each a thin wrapper around one stage, and the launch files' implementation."""
