"""The messages that the observer publishes for one frame, in the nodes and in a recorded replay."""

from collections.abc import Callable, Iterator, Mapping

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.locator import CameraPose, get_z_up_frame
from mdsan_ros.messages import to_ros
from mdsan_ros.messages.factory import MessageFactory, RosMessage
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.from_ros import TargetState
from mdsan_ros.messages.standard_msgs import make_image
from mdsan_ros.messages.topics import get_observer_frame, get_target_frame
from mdsan_ros.observations import Bearing, Target, Track, get_main_target
from mdsan_ros.observer import Result
from mdsan_ros.visualization.markers import MarkerScene
from mdsan_ros.visualization.overlay import draw_overlay

TopicMessages = Iterator[tuple[str, RosMessage]]


class ObserverOutputs:
    """Builds each stage's (topic, message) pairs.

    The pairs are generated lazily with the stage's main output first, so that optional outputs add
    no latency to it. An optional output is built only if `is_requested(topic)` returns True.
    """

    def __init__(
        self,
        factory: MessageFactory,
        namespace: str = "",
        publish_target_frames: bool = False,
        is_requested: Callable[[str], bool] = lambda topic: True,
    ) -> None:
        self._factory = factory
        self._observer_frame = get_observer_frame(namespace)
        self._publish_target_frames = publish_target_frames
        self._is_requested = is_requested
        self._marker_scene = MarkerScene(self._observer_frame)

    def add_ground_truth(self, state: TargetState) -> None:
        """Store the target's true position, for its marker."""
        self._marker_scene.add_ground_truth(state.stamp_ns, state.frame_id, state.position_m)

    def build_frame_messages(self, frame: Frame, image: Array, result: Result) -> TopicMessages:
        """Yield the outputs of all three stages. `image` is the frame's decoded BGR image."""
        range_labels = {target.id: target.range_text for target in result.targets}
        yield from self.build_detector_messages(frame, image, result.tracks, range_labels)
        if frame.view is not None:
            yield from self.build_bearing_messages(
                frame.stamp_ns, result.bearings, result.observer_position_m, frame.view.pose
            )
            has_position = result.observer_position_m is not None
            yield from self.build_target_messages(
                frame.stamp_ns, result.targets, frame.view.pose.world_frame, has_position
            )

    def build_detector_messages(
        self, frame: Frame, image: Array, tracks: list[Track], range_labels: Mapping[int, str]
    ) -> TopicMessages:
        """Yield the outputs of the `detector` node."""
        factory = self._factory
        yield "tracks", to_ros.make_track_array(factory, frame, tracks)
        if self._is_requested("detections"):
            yield "detections", to_ros.make_detection_array(factory, frame, tracks)
        if self._is_requested("overlay"):
            overlay = draw_overlay(image, tracks, range_labels)
            yield "overlay", make_image(factory, frame.stamp_ns, frame.optical_frame, overlay)

    def build_bearing_messages(
        self,
        stamp_ns: int,
        bearings: list[Bearing],
        observer_position_m: Array | None,
        pose: CameraPose,
    ) -> TopicMessages:
        """Yield the outputs of the `bearing_angle` node."""
        factory, frame_id = self._factory, self._observer_frame
        bearing_array = to_ros.make_bearing_array(
            factory, stamp_ns, frame_id, bearings, observer_position_m, pose.world_frame
        )
        yield "bearings", bearing_array
        yield "/tf", to_ros.make_observer_tf(factory, stamp_ns, frame_id, pose)

    def build_target_messages(
        self, stamp_ns: int, targets: list[Target], world_frame: str, has_position: bool
    ) -> TopicMessages:
        """Yield the outputs of the `mdsan` node. `has_position` is the observer's."""
        factory, frame_id = self._factory, self._observer_frame
        world_frame, main_target = get_z_up_frame(world_frame), get_main_target(targets)
        yield "targets", to_ros.make_target_array(factory, stamp_ns, frame_id, targets)
        if self._is_requested("world_targets"):
            world_targets = to_ros.make_world_target_array(
                factory, stamp_ns, world_frame, targets, has_position
            )
            yield "world_targets", world_targets
        if main_target and self._is_requested("target_odometry"):
            odometry = to_ros.make_target_odometry(factory, stamp_ns, frame_id, main_target)
            yield "target_odometry", odometry
        if main_target and has_position and self._is_requested("world_odometry"):
            child_frame = get_target_frame(frame_id, main_target.id)
            odometry = to_ros.make_world_odometry(
                factory, stamp_ns, world_frame, child_frame, main_target
            )
            yield "world_odometry", odometry
        if targets and self._publish_target_frames:
            yield "/tf", to_ros.make_target_tf(factory, stamp_ns, frame_id, targets)
        if self._is_requested("markers"):
            markers = self._marker_scene.update(stamp_ns, targets)
            yield "markers", to_ros.make_marker_array(factory, stamp_ns, markers)
