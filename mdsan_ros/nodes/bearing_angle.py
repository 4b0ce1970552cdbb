"""The `bearing_angle` node: tracks to bearings and filtered relative states."""

from tf2_msgs.msg import TFMessage

from mdsan_ros.estimation.estimator import BearingAngleStage
from mdsan_ros.messages.from_ros import parse_stamp, parse_tracks, parse_view
from mdsan_ros.msg import BearingArray, TrackArray
from mdsan_ros.nodes.stage_node import StageNode
from mdsan_ros.parameters import Parameters


class BearingAngleNode(StageNode[TrackArray]):
    """Measures each track's bearing and angular size in the world's axes, and filters them."""

    def __init__(self) -> None:
        super().__init__("bearing_angle", upstream_names=["detector"])
        self._stage = BearingAngleStage(self.parameters.estimation)
        self._outputs = self.make_observer_outputs()

        self.add_publisher(BearingArray, "bearings")
        self.add_publisher(TFMessage, "/tf")
        self.add_subscription([TrackArray], "tracks", self.enqueue_message)
        self.start(provider="none")

    def reset_stage(self) -> None:
        self._stage.reset()

    def apply_parameters(self, parameters: Parameters) -> None:
        self._stage.set_parameters(parameters.estimation)

    def process_frame(self, message: TrackArray) -> None:
        stamp_ns, view = parse_stamp(message), parse_view(message)
        bearings = self._stage.update(stamp_ns, parse_tracks(message), view)
        observer_position_m = self._stage.observer_position_m
        self.publish_all(
            self._outputs.build_bearing_messages(stamp_ns, bearings, observer_position_m, view.pose)
        )
        self.record_output(stamp_ns, f"{len(bearings)} bearing(s) in '{view.pose.world_frame}'")
