"""The only package that reads or builds ROS messages. It imports no ROS package."""
