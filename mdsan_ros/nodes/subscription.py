"""A subscription that adapts its message type and QoS to the topic's publishers."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import message_filters
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from mdsan_ros.errors import FrameError
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.typestore import deserialize_message
from mdsan_ros.nodes.image_subscriber import ImageSubscriber, ImageThrottle
from mdsan_ros.nodes.rclpy_factory import get_class_type_name

MessageCallback = Callable[[RosMessage], None]

# A throttled subscription takes the oldest queued image, so the depth adds latency under overload.
_IMAGE_QUEUE_DEPTHS = {"sensor_msgs/msg/Image": 2, "sensor_msgs/msg/CompressedImage": 5}
_DEFAULT_QUEUE_DEPTH = 200
_MAX_SUGGESTED_TOPICS = 5
_OUTPUT_IMAGE_SUFFIXES = ("/overlay", "/segmentation/labels")


class QosPreset(Enum):
    # Best effort. After one lost sample, a reliable reader withholds all later ones until the
    # writer's next heartbeat, which Fast DDS sends every 3 s.
    STREAM = auto()
    # Reliable if every publisher is, because best effort loses an image with any one fragment.
    # Taken serialized, and parsed without copying the pixels.
    IMAGE = auto()
    # Possibly published once, before this node started: one subscription per offered QoS.
    LATCHED = auto()


class _Policies(NamedTuple):
    reliability: ReliabilityPolicy
    durability: DurabilityPolicy


_BEST_EFFORT = _Policies(ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE)
_RELIABLE = _Policies(ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)


class AdaptiveSubscription:
    """Subscribes to `topic` with whichever of `message_classes` is published, while enabled."""

    def __init__(
        self,
        node: Node,
        message_classes: Sequence[type],
        topic: str,
        callback: MessageCallback,
        qos_preset: QosPreset,
        is_enabled: Callable[[], bool],
        on_error: Callable[[str], None],
        is_worker_idle: Callable[[], bool],
    ) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.throttle = ImageThrottle(is_worker_idle)
        self._node = node
        self._classes_by_type = {get_class_type_name(cls): cls for cls in message_classes}
        self._callback = callback
        self._qos_preset = qos_preset
        self._is_enabled = is_enabled
        self._on_error = on_error
        self._subscriptions: dict[tuple[str, _Policies], message_filters.Subscriber] = {}

    def match_publishers(self) -> None:
        """Create and destroy subscriptions to match the current publishers. Call periodically."""
        required = self._select_endpoints() if self._is_enabled() else set()
        for endpoint in self._subscriptions.keys() - required:
            self._node.destroy_subscription(self._subscriptions.pop(endpoint).sub)
        for endpoint in required - self._subscriptions.keys():
            self._subscriptions[endpoint] = self._subscribe(*endpoint)

    def unsubscribe(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1].sub)

    def take_pending_messages(self) -> None:
        """Deliver every message that has arrived. Call it from the executor's thread.

        The executor takes one message per subscription in turn, so a fast topic of small messages
        would otherwise fall behind a slow topic of large ones.
        """
        for subscriber in self._subscriptions.values():
            subscription = subscriber.sub
            for _ in range(_DEFAULT_QUEUE_DEPTH):
                with subscription.handle:
                    taken = subscription.handle.take_message(
                        subscription.msg_type, subscription.raw
                    )
                if taken is None:
                    break
                subscriber.signalMessage(taken[0])

    def describe_missing_input(self) -> str:
        """Explain from the ROS graph why no message arrives."""
        accepted_types = self._classes_by_type.keys()
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        reason = f"no messages on {self.topic}, which has {len(publishers)} publisher(s)"
        if other_types := {publisher.topic_type for publisher in publishers} - accepted_types:
            return f"{reason} of {min(other_types)}, not {' or '.join(accepted_types)}"
        if publishers:
            return reason
        candidates = [
            topic
            for topic, type_names in self._node.get_topic_names_and_types()
            if accepted_types & set(type_names)
            and topic != self.topic
            and not topic.endswith(_OUTPUT_IMAGE_SUFFIXES)
        ][:_MAX_SUGGESTED_TOPICS]
        return f"{reason}; topics of that type: {', '.join(candidates)}" if candidates else reason

    def _subscribe(self, type_name: str, policies: _Policies) -> message_filters.Subscriber:
        # The subscribers feed this package's synchronizers, because ApproximateTimeSynchronizer
        # stops matching after a bag loops, and does not interpolate poses.
        depth = _IMAGE_QUEUE_DEPTHS.get(type_name, _DEFAULT_QUEUE_DEPTH)
        qos = QoSProfile(depth=depth, **policies._asdict())
        arguments = self._node, self._classes_by_type[type_name], self.topic
        if self._qos_preset is QosPreset.IMAGE:
            subscriber = ImageSubscriber(*arguments, qos, self.throttle)
            subscriber.registerCallback(partial(self._on_serialized_message, type_name))
        else:
            subscriber = message_filters.Subscriber(*arguments, qos_profile=qos)
            subscriber.registerCallback(self._callback)
        return subscriber

    def _on_serialized_message(self, type_name: str, data: bytes) -> None:
        try:
            message = deserialize_message(data, type_name)
        except FrameError as error:
            self._on_error(str(error))
        else:
            self._callback(message)

    def _select_endpoints(self) -> set[tuple[str, _Policies]]:
        """Return the type name and QoS policies of each subscription that should exist."""
        publishers = [
            publisher
            for publisher in self._node.get_publishers_info_by_topic(self.topic)
            if publisher.topic_type in self._classes_by_type
        ]
        if not publishers and (self._subscriptions or len(self._classes_by_type) > 1):
            return set(self._subscriptions)  # unchanged until a publisher determines the type
        type_name = publishers[0].topic_type if publishers else next(iter(self._classes_by_type))
        offered = {
            _Policies(publisher.qos_profile.reliability, publisher.qos_profile.durability)
            for publisher in publishers
        }
        return {(type_name, policies) for policies in self._select_policies(offered)}

    def _select_policies(self, offered: set[_Policies]) -> set[_Policies]:
        if self._qos_preset is QosPreset.LATCHED:
            return {_BEST_EFFORT, *(offered or [_RELIABLE])}
        reliabilities = {policies.reliability for policies in offered}
        all_reliable = ReliabilityPolicy.BEST_EFFORT not in reliabilities
        return {_RELIABLE if self._qos_preset is QosPreset.IMAGE and all_reliable else _BEST_EFFORT}
