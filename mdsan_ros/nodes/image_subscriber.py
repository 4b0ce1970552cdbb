"""Image reception that spends no time on the frames that overload will drop."""

from collections.abc import Callable, Mapping
from typing import Any

import message_filters
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

_LARGE_IMAGE_BYTES = 2**20
_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # False on Humble


class ImageThrottle(ReentrantCallbackGroup):
    """A callback group that leaves large images in the DDS queue while the worker is busy.

    DDS then overwrites the older ones, which avoids copying them into Python.

    Attributes:
        is_active: Whether the last image was large.
        skipped_count: The overwritten images. It stays 0 if ROS gives no sequence numbers.
    """

    def __init__(self, is_worker_idle: Callable[[], bool]) -> None:
        super().__init__()
        self.is_active = False
        self.skipped_count = 0
        self._is_worker_idle = is_worker_idle
        self._has_blocked = False

    def can_execute(self, entity: Any) -> bool:
        is_blocked = self.is_active and not self._is_worker_idle()
        self._has_blocked |= is_blocked
        return not is_blocked

    def record_image(self, byte_count: int, missing_count: int) -> None:
        """Note an image, and how many are missing before it. Transport loss is not counted."""
        self.skipped_count += missing_count if self._has_blocked else 0
        self.is_active, self._has_blocked = byte_count > _LARGE_IMAGE_BYTES, False


class ImageSubscriber(message_filters.Subscriber):
    """Signals each image as serialized bytes, at the rate that `throttle` allows."""

    def __init__(
        self, node: Node, message_class: type, topic: str, qos: QoSProfile, throttle: ImageThrottle
    ) -> None:
        self._throttle = throttle
        self._sequence_number = 0
        # The base class subscribes with `self.callback`, and rclpy inspects its signature.
        self.callback = (
            self._on_image if _HAS_MESSAGE_INFO else lambda data: self._on_image(data, {})
        )
        super().__init__(
            node, message_class, topic, qos_profile=qos, raw=True, callback_group=throttle
        )

    def _on_image(self, data: bytes, info: Mapping[str, Any]) -> None:
        previous, number = self._sequence_number, info.get("publication_sequence_number") or 0
        self._sequence_number = number
        self._throttle.record_image(len(data), max(number - previous - 1, 0) if previous else 0)
        self.signalMessage(data)
