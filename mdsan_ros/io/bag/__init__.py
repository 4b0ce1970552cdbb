"""ROS bag readers and writers."""
