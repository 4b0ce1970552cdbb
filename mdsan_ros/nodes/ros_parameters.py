"""`Parameters` as a node's ROS parameters: their declaration, and changes at run time."""

import sys
import time
from collections.abc import Callable
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path

from rcl_interfaces.msg import ParameterDescriptor, ParameterEvent, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from mdsan_ros.errors import MdsanError
from mdsan_ros.parameters import Parameters, find_foreign_keys

LIVE_PARAMETERS = (
    *("target_size", "target_size_sigma", "target_id"),
    *("min_score", "classes", "time_offset"),
)
_UPDATES_TOPIC = "mdsan_parameter_updates"
_UPDATES_QOS = QoSProfile(depth=len(LIVE_PARAMETERS), durability=DurabilityPolicy.TRANSIENT_LOCAL)


def get_parameter_overrides(node: Node) -> dict[str, object]:
    """Return all overrides, even misspelled ones, of a node that declares them automatically."""
    return {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}


def declare_parameters(node: Node) -> Parameters:
    """Validate the node's overrides, and declare every parameter with its effective value."""
    overrides = get_parameter_overrides(node)
    # rclpy does not tell which section of a file an override is from, so read the files again.
    files = [Path(value) for flag, value in pairwise(sys.argv) if flag == "--params-file"]
    foreign_keys = set().union(*map(find_foreign_keys, files))
    parameters = Parameters.from_mapping(
        {name: value for name, value in overrides.items() if name.lower() not in foreign_keys}
    )
    for field in fields(parameters):
        if field.name in overrides:
            node.undeclare_parameter(field.name)
        is_live = field.name in LIVE_PARAMETERS
        descriptor = ParameterDescriptor(
            description=field.metadata["help"],
            read_only=not is_live,
            dynamic_typing=is_live,  # `1` for `1.0`
        )
        value = getattr(parameters, field.name)
        node.declare_parameter(field.name, value, descriptor, ignore_override=True)
    return parameters


class LiveParameters:
    """Applies `ros2 param set`, and mirrors each change in this package's other nodes.

    The nodes of a namespace must agree, since several use `target_size`. The updates are latched,
    so that a restarted node receives them too.
    """

    def __init__(
        self, node: Node, parameters: Parameters, apply: Callable[[Parameters], None]
    ) -> None:
        """`apply` may raise MdsanError to reject a change."""
        self._node, self._parameters, self._apply = node, parameters, apply
        self._change_times_ns: dict[str, int] = {}
        self._is_mirroring = False
        self._publisher = node.create_publisher(ParameterEvent, _UPDATES_TOPIC, _UPDATES_QOS)
        node.create_subscription(ParameterEvent, _UPDATES_TOPIC, self._on_update, _UPDATES_QOS)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _on_set_parameters(self, requested: list[Parameter]) -> SetParametersResult:
        changes = [parameter for parameter in requested if parameter.name in LIVE_PARAMETERS]
        if not changes:
            return SetParametersResult(successful=True)
        try:
            if any(change.value is None for change in changes):
                raise MdsanError("a parameter cannot be deleted")
            parameters = replace(self._parameters, **{c.name: c.value for c in changes})
            self._apply(parameters)
        except MdsanError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._parameters = parameters
        if not self._is_mirroring:
            self._publish_changes(changes)
        return SetParametersResult(successful=True)

    def _publish_changes(self, changes: list[Parameter]) -> None:
        # Later than every known change, even if another computer's clock is ahead.
        time_ns = max([time.time_ns(), *self._change_times_ns.values()]) + 1
        self._change_times_ns |= {change.name: time_ns for change in changes}
        self._publisher.publish(
            ParameterEvent(
                stamp=Time(nanoseconds=time_ns).to_msg(),
                node=self._node.get_fully_qualified_name(),
                changed_parameters=[change.to_parameter_msg() for change in changes],
            )
        )

    def _on_update(self, event: ParameterEvent) -> None:
        time_ns = Time.from_msg(event.stamp).nanoseconds
        for change in map(Parameter.from_parameter_msg, event.changed_parameters):
            if change.name not in LIVE_PARAMETERS:
                continue
            if time_ns > self._change_times_ns.get(change.name, 0):
                self._change_times_ns[change.name], self._is_mirroring = time_ns, True
                (result,) = self._node.set_parameters([change])
                self._is_mirroring = False
                if not result.successful:
                    self._node.get_logger().warning(f"{change.name} is unchanged: {result.reason}")
