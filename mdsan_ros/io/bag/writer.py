"""Write a ROS 2 bag."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from mdsan_ros.io.bag.record import Record
from mdsan_ros.messages.typestore import get_typestore

_BAG_VERSION: Final = 8  # the newest that Humble opens
_UNLIMITED = interfaces.QosTime(0, 0)
_LATCHED_QOS = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=10,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_UNLIMITED,
    lifespan=_UNLIMITED,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNLIMITED,
    avoid_ros_namespace_conventions=False,
)


@contextmanager
def write_bag(
    path: Path, storage: StoragePlugin = StoragePlugin.MCAP
) -> Iterator[Callable[[Record], None]]:
    """Create the bag directory `path`, and yield a function that appends a record."""
    connections: dict[str, interfaces.Connection] = {}
    with Writer(path, version=_BAG_VERSION, storage_plugin=storage) as writer:

        def write_record(record: Record) -> None:
            if record.topic not in connections:
                qos = [_LATCHED_QOS] if record.topic.endswith("/tf_static") else []
                connections[record.topic] = writer.add_connection(
                    record.topic, record.type, typestore=get_typestore(), offered_qos_profiles=qos
                )
            writer.write(connections[record.topic], record.time_ns, record.data)

        yield write_record
