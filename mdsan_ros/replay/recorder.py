"""Write the nodes' output topics to a bag during a replay."""

from collections.abc import Callable

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.bag.record import Record, to_absolute_topic
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.outputs import ObserverOutputs
from mdsan_ros.messages.typestore import ROSBAGS, get_type_name, serialize_message
from mdsan_ros.observer import Result
from mdsan_ros.replay.source import Replay
from mdsan_ros.timestamps import SECOND_NS

_MIN_OVERLAY_PERIOD_NS = SECOND_NS // 11  # uncompressed overlays dominate the bag's size


class Recorder:
    """Record each frame's outputs, and copy the input bag's TF and ground truth.

    The constructor registers the recorder as `replay.on_record` and `replay.on_ground_truth`.
    """

    def __init__(
        self, replay: Replay, write_record: Callable[[Record], None], publish_target_frames: bool
    ) -> None:
        self._write_record = write_record
        self._outputs = ObserverOutputs(
            ROSBAGS, publish_target_frames=publish_target_frames, is_requested=self._is_requested
        )
        self._copied_topics = {*replay.topics.transforms, replay.topics.truth}
        self._receive_time_ns = 0
        self._last_overlay_ns = 0
        self._is_overlay_due = False
        replay.on_record = self._copy_record
        replay.on_ground_truth = self._outputs.add_ground_truth

    def record_frame(self, frame: Frame, image: Array, result: Result) -> None:
        """Write one frame's messages, with the receive time of the latest input record."""
        self._is_overlay_due = abs(frame.stamp_ns - self._last_overlay_ns) >= _MIN_OVERLAY_PERIOD_NS
        if self._is_overlay_due:
            self._last_overlay_ns = frame.stamp_ns
        for topic, message in self._outputs.build_frame_messages(frame, image, result):
            type_name, data = get_type_name(message), serialize_message(message)
            self._write_record(
                Record(to_absolute_topic(topic), type_name, self._receive_time_ns, data)
            )

    def _is_requested(self, topic: str) -> bool:
        return topic != "overlay" or self._is_overlay_due

    def _copy_record(self, record: Record) -> None:
        self._receive_time_ns = record.time_ns
        if record.topic in self._copied_topics:
            self._write_record(record)
