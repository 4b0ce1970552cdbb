"""The `mdsan` node: bearings to metric relative states."""

from functools import partial

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from mdsan_ros.estimation.estimator import MdsanStage
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.from_ros import parse_bearing_array, parse_target_state
from mdsan_ros.msg import BearingArray, TargetArray, WorldTargetArray
from mdsan_ros.nodes.stage_node import StageNode
from mdsan_ros.observations import SizeSource, Target, get_main_target
from mdsan_ros.parameters import Parameters


class MdsanNode(StageNode[BearingArray]):
    """Estimates each target's position, velocity, covariance and size."""

    def __init__(self) -> None:
        super().__init__("mdsan", upstream_names=["detector", "bearing_angle"])
        self._stage = MdsanStage(self.parameters.estimation)
        self._outputs = self.make_observer_outputs()

        self.add_publisher(TargetArray, "targets")
        self.add_publisher(Odometry, "target_odometry")
        self.add_publisher(WorldTargetArray, "world_targets")
        self.add_publisher(Odometry, "world_odometry")
        self.add_publisher(MarkerArray, "markers")
        self.add_publisher(TFMessage, "/tf")
        self.add_subscription([BearingArray], "bearings", self.enqueue_message)
        if truth_topic := self.parameters.truth_topic:
            self.add_subscription(
                [Odometry, PoseWithCovarianceStamped, PoseStamped, TransformStamped],
                truth_topic,
                self._on_ground_truth,
                is_enabled=partial(self.has_subscribers, "markers"),
            )
        self.start(self._stage.provider or "none")

    def reset_stage(self) -> None:
        self._stage.reset()

    def apply_parameters(self, parameters: Parameters) -> None:
        self._stage.set_parameters(parameters.estimation)

    def process_frame(self, message: BearingArray) -> None:
        stamp_ns, bearings, observer_position_m, world_frame = parse_bearing_array(message)
        targets = self._stage.update(stamp_ns, bearings, observer_position_m, world_frame)
        has_position = observer_position_m is not None
        self.publish_all(
            self._outputs.build_target_messages(stamp_ns, targets, world_frame, has_position)
        )
        self.record_output(stamp_ns, _summarize_targets(targets, has_position))

    def _on_ground_truth(self, message: RosMessage) -> None:
        self._outputs.add_ground_truth(parse_target_state(message))


def _summarize_targets(targets: list[Target], has_position: bool) -> str:
    parts = [f"{len(targets)} target(s)" if targets else "no target in view"]
    if any(target.size_source == SizeSource.ASSUMED for target in targets):
        parts.append("range uses an assumed size: set target_size, or circle the target")
    if targets and not get_main_target(targets):
        parts.append("no main target: none has target_id")
    if not has_position:
        parts.append("attitude only, so size is not learned")
    return "; ".join(parts)
