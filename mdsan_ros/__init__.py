"""Monocular position and velocity of another drone, for ROS 2."""
