"""The offline driver: runs the stages on bags and files, without ROS."""
