"""The `detector` node: camera images to tracks."""

from functools import partial
from pathlib import Path

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from mdsan_ros.io.calibration import read_calibration
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.from_ros import parse_targets
from mdsan_ros.messages.topics import is_camera_info_of
from mdsan_ros.msg import TargetArray, TrackArray
from mdsan_ros.nodes.image_decoder import make_image_decoder
from mdsan_ros.nodes.stage_node import StageNode
from mdsan_ros.nodes.subscription import AdaptiveSubscription, QosPreset
from mdsan_ros.parameters import Parameters
from mdsan_ros.sync.frame_synchronizer import FrameSynchronizer
from mdsan_ros.tracking.detector import Detector

_POSE_CLASSES = (Odometry, PoseWithCovarianceStamped, PoseStamped, TransformStamped, Imu)
_FROZEN_CAMERA_MESSAGE = (
    "the camera is frozen: its image repeats while its pose changes, so all tracks coast"
)


class DetectorNode(StageNode[Frame]):
    """Synchronizes each image with its calibration and pose, and tracks the drones in it."""

    def __init__(self) -> None:
        super().__init__("detector")
        self._detector = Detector(self.parameters.detector)
        self._outputs = self.make_observer_outputs()
        self._range_labels: dict[int, str] = {}
        self._synchronizer = self._create_synchronizer()
        self._auxiliary_inputs: list[AdaptiveSubscription] = []

        self.add_publisher(TrackArray, "tracks")
        self.add_publisher(Detection2DArray, "detections")
        self.add_publisher(Image, "overlay", qos=1)
        self._add_subscriptions()
        self.start(self._detector.provider)

    def _create_synchronizer(self) -> FrameSynchronizer:
        image_topic = self.resolve_topic_name("image")
        info_topic = self.resolve_topic_name("camera_info")
        is_remapped = info_topic != self.resolve_topic_name("camera_info", only_expand=True)
        requires_matching_frame = not (is_remapped or is_camera_info_of(info_topic, image_topic))
        synchronizer = FrameSynchronizer(
            self.parameters, image_topic, make_image_decoder(), requires_matching_frame
        )
        if path := self.parameters.calibration:
            synchronizer.set_camera(read_calibration(Path(path).expanduser(), image_topic))
        return synchronizer

    def _add_subscriptions(self) -> None:
        synchronizer, parameters = self._synchronizer, self.parameters
        make_callback = partial(self.make_synchronizer_callback, synchronizer.pop_ready_frames)
        on_image = make_callback(self._add_image, counts_as_input=True)
        self.add_subscription([Image, CompressedImage], "image", on_image, QosPreset.IMAGE)
        for message_classes, topic, add_message, qos_preset in [
            ([CameraInfo], "camera_info", synchronizer.add_camera_info, QosPreset.LATCHED),
            ([TFMessage], "/tf_static", synchronizer.add_tf_static, QosPreset.LATCHED),
            ([TFMessage], "/tf", synchronizer.add_tf, QosPreset.STREAM),
            (_POSE_CLASSES, parameters.pose_topic, synchronizer.add_pose, QosPreset.STREAM),
            (
                [Detection2DArray],
                parameters.boxes_topic,
                synchronizer.add_detections,
                QosPreset.STREAM,
            ),
        ]:
            if topic:
                callback = make_callback(add_message)
                subscription = self.add_subscription(message_classes, topic, callback, qos_preset)
                self._auxiliary_inputs.append(subscription)
        has_overlay_subscribers = partial(self.has_subscribers, "overlay")
        self.add_subscription(
            [TargetArray], "targets", self._on_targets, is_enabled=has_overlay_subscribers
        )

    def _add_image(self, message: Image | CompressedImage) -> None:
        """Read the other inputs first, so that no image times out on a pose that has arrived."""
        for subscription in self._auxiliary_inputs:
            subscription.take_pending_messages()
        self._synchronizer.add_image(message)

    def reset_stage(self) -> None:
        self._synchronizer.reset()
        self._detector.reset()

    def apply_parameters(self, parameters: Parameters) -> None:
        self._detector.set_parameters(parameters.detector)
        self._synchronizer.set_parameters(parameters)

    def process_frame(self, frame: Frame) -> None:
        image = frame.image.decode_bgr()
        tracks = self._detector.update(frame.stamp_ns, image, frame.view, frame.detections)
        self.publish_all(
            self._outputs.build_detector_messages(frame, image, tracks, self._range_labels)
        )
        summary = f"{len(tracks)} track(s)" if tracks else "no target in view"
        self.record_output(frame.stamp_ns, summary)
        if self._detector.is_camera_frozen:
            self.diagnostics.record_degradation(lambda: _FROZEN_CAMERA_MESSAGE)
        if frame.view_error:
            self.diagnostics.record_error(frame.view_error)
        elif (topic := self.parameters.boxes_topic) and frame.detections is None:
            self.diagnostics.record_error(f"no message on {topic} has the image's stamp")

    def _on_targets(self, message: TargetArray) -> None:
        """Keep the latest ranges, which the overlay shows."""
        self._range_labels = {target.id: target.range_text for target in parse_targets(message)}
