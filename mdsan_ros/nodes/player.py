"""The `player` node: publishes a recording or the demo flight, with /clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.bag.storage import Record
from mdsan_ros.messages.standard_msgs import make_clock
from mdsan_ros.messages.topics import CAMERA_INFO_TYPE, TF_TYPE
from mdsan_ros.nodes.launch_plan import parse_playback_rate
from mdsan_ros.nodes.rclpy_factory import RCLPY, import_message_class
from mdsan_ros.nodes.ros_parameters import get_parameter_overrides
from mdsan_ros.replay.source import open_recording
from mdsan_ros.simulation.recording import IMAGE_TOPIC, generate_messages, make_demo_world
from mdsan_ros.timestamps import SECOND_NS, to_seconds

_CLOCK_PERIOD_NS = SECOND_NS // 35
_IMAGE_QUEUE_DEPTH = 10
_DEFAULT_QUEUE_DEPTH = 100
_POLL_PERIOD_S = 0.1
_DISCOVERY_DELAY_S = 1.0  # for the subscriptions other than the image's to match
_DRAIN_DELAY_S = 1.0  # for the last frames to pass through the nodes


class PlayerNode(Node):
    """Shuts down after the last loop.

    Parameters: `bag` (empty for the demo flight), `topics` (separated by spaces, the image topic
    first), `laps` (the loop count; 0 is unlimited) and `rate` (the speed; 1 is real time).
    """

    def __init__(self) -> None:
        super().__init__("player", automatically_declare_parameters_from_overrides=True)
        overrides = get_parameter_overrides(self)
        self._image_topic, self._read_records = _open_source(
            str(overrides.get("bag", "")), str(overrides.get("topics", "")).split()
        )
        self._rate = parse_playback_rate(overrides.get("rate", 1))
        self._clock_publisher = self.create_publisher(Clock, "/clock", _DEFAULT_QUEUE_DEPTH)
        self._publishers_by_topic: dict[str, Publisher] = {}
        self._stop_event = threading.Event()
        loop_count = overrides.get("laps", 1)
        self._thread = threading.Thread(target=self._play, args=[loop_count], daemon=True)
        self._thread.start()

    def destroy_node(self) -> None:
        self._stop_event.set()
        self._thread.join()
        super().destroy_node()

    def _play(self, loop_count: int) -> None:
        try:
            self._advertise_topics()
            self._wait_for_image_subscriber()
            for _ in range(loop_count) if loop_count else count():
                if self._stop_event.is_set():
                    break
                self._play_once()
            self._stop_event.wait(_DRAIN_DELAY_S)
        except Exception:
            if self.context.ok():  # otherwise publishing raced with the shutdown
                raise
        finally:
            self.context.try_shutdown()

    def _advertise_topics(self) -> None:
        """Create the publishers for the first second of records, and for the image topic."""
        for elapsed_s, record in self._read_timed_records():
            self._get_publisher(record)
            if elapsed_s > 1 and self._image_topic in self._publishers_by_topic:
                return

    def _wait_for_image_subscriber(self) -> None:
        self.get_logger().info(f"waiting for a subscriber to {self._image_topic}")
        while not self.count_subscribers(self._image_topic):
            if self._stop_event.wait(_POLL_PERIOD_S):
                return
        self._stop_event.wait(_DISCOVERY_DELAY_S)

    def _play_once(self) -> None:
        start_s, clock_ns = time.monotonic(), 0
        for elapsed_s, record in self._read_timed_records():
            if self._stop_event.wait(start_s + elapsed_s / self._rate - time.monotonic()):
                return
            if record.time_ns - clock_ns >= _CLOCK_PERIOD_NS or record.topic == self._image_topic:
                clock_ns = record.time_ns
                self._clock_publisher.publish(make_clock(RCLPY, clock_ns))
            self._get_publisher(record).publish(bytes(record.data))

    def _read_timed_records(self) -> Iterator[tuple[float, Record]]:
        """Yield each record with its time in seconds since the first record."""
        first_ns = None
        for record in self._read_records():
            first_ns = record.time_ns if first_ns is None else first_ns
            yield to_seconds(record.time_ns - first_ns), record

    def _get_publisher(self, record: Record) -> Publisher:
        if record.topic not in self._publishers_by_topic:
            self._publishers_by_topic[record.topic] = self._create_record_publisher(record)
        return self._publishers_by_topic[record.topic]

    def _create_record_publisher(self, record: Record) -> Publisher:
        topic = record.topic
        depth = _IMAGE_QUEUE_DEPTH if topic == self._image_topic else _DEFAULT_QUEUE_DEPTH
        qos = QoSProfile(depth=depth)
        if topic.endswith("/tf_static") or record.type == CAMERA_INFO_TYPE:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL  # for a node that restarts
        if record.type == TF_TYPE:
            topic = f"/{topic.rpartition('/')[2]}"  # the nodes read TF outside any namespace
        return self.create_publisher(import_message_class(record.type), topic, qos)


def _open_source(bag_path: str, topics: list[str]) -> tuple[str, Callable[[], Iterable[Record]]]:
    """Return the image topic, and a function that reads the records from the start."""
    if not bag_path:
        world = make_demo_world()
        return IMAGE_TOPIC, lambda: (message.to_record() for message in generate_messages(world))
    bag = open_recording(Path(bag_path))
    if not topics:
        raise MdsanError("parameter 'topics' is empty: list the topics, the image topic first")
    return topics[0], lambda: bag.read_records(topics)
