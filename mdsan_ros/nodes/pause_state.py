"""Whether a node is paused, and whether the nodes that feed it are."""

from collections.abc import Sequence
from functools import partial

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

_LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class PauseState:
    """Publishes `NAME/paused`, and subscribes to that topic of each upstream node."""

    def __init__(self, node: Node, name: str, upstream_names: Sequence[str]) -> None:
        self._node = node
        self._publisher = node.create_publisher(Bool, f"{name}/paused", _LATCHED_QOS)
        self._upstream_states = dict.fromkeys(upstream_names, False)
        for upstream_name in upstream_names:
            callback = partial(self._on_upstream_state, upstream_name)
            node.create_subscription(Bool, f"{upstream_name}/paused", callback, _LATCHED_QOS)
        self.set_paused(False)

    def set_paused(self, is_paused: bool) -> None:
        self.is_paused = is_paused
        self._publisher.publish(Bool(data=is_paused))

    def describe_pause(self) -> str:
        """Return the status message of a node that is idle because of a pause, else ""."""
        if self.is_paused:
            return "paused"
        for name, is_paused in self._upstream_states.items():
            # A node that exits while paused is a fault, not a pause.
            if is_paused and self._node.count_publishers(f"{name}/paused"):
                return f"paused upstream: {name}"
        return ""

    def _on_upstream_state(self, name: str, message: Bool) -> None:
        self._upstream_states[name] = message.data
