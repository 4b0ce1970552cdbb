"""What the readers of every bag format share."""

import struct
from typing import Any, NamedTuple

import zstandard
from mcap.exceptions import McapError
from rosbags import rosbag1

# A corrupt length field can cause an OverflowError or a MemoryError.
CORRUPTION_ERRORS = (
    *(McapError, struct.error, zstandard.ZstdError),
    *(rosbag1.ReaderError, OverflowError, MemoryError, EOFError),
    *(ValueError, LookupError, RuntimeError, AssertionError),
)


class Record(NamedTuple):
    """A serialized message."""

    topic: str  # absolute
    type: str  # ROS 2 type name
    time_ns: int  # receive time, not the header stamp
    data: Any  # CDR bytes, or the message itself from a storage that was told not to serialize


def to_absolute_topic(topic: str) -> str:
    """Return `topic` with exactly one leading slash."""
    return f"/{topic.lstrip('/')}"
