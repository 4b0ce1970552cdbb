"""The release number. colcon replaces __init__.py, so it cannot be there."""

VERSION = "0.2.0"
