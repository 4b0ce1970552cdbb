"""The `segmentation` node: RGB and thermal images to a class label per pixel."""

from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import LabelInfo

from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.standard_msgs import make_image, make_label_info
from mdsan_ros.nodes.image_decoder import make_image_decoder
from mdsan_ros.nodes.rclpy_factory import RCLPY
from mdsan_ros.nodes.stage_node import StageNode
from mdsan_ros.nodes.subscription import QosPreset
from mdsan_ros.segmentation.segmenter import CAMERAS, Segmentation, Segmenter
from mdsan_ros.segmentation.sensor_monitor import SensorStatus
from mdsan_ros.sync.rgbt_synchronizer import RgbtPair, RgbtSynchronizer
from mdsan_ros.visualization.segmentation_overlay import draw_segmentation_overlay

_LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class SegmentationNode(StageNode[RgbtPair]):
    """Pairs RGB and thermal images by stamp, and segments them. One camera alone suffices."""

    def __init__(self) -> None:
        super().__init__("segmentation")
        self._segmenter = Segmenter(self.parameters)
        self._rgb_frame_id = ""

        self.add_publisher(Image, "segmentation/labels")
        self.add_publisher(Image, "segmentation/overlay", qos=1)
        self.add_publisher(LabelInfo, "segmentation/classes", _LATCHED_QOS)
        self.publish("segmentation/classes", make_label_info(RCLPY, self._segmenter.classes.names))

        self._synchronizer = synchronizer = RgbtSynchronizer(self.parameters.segmentation)
        rgb_decoder, thermal_decoder = make_image_decoder(), make_image_decoder()
        make_callback = partial(self.make_synchronizer_callback, synchronizer.pop_ready_pairs)
        on_rgb = make_callback(
            lambda message: synchronizer.add_rgb(parse_image(message, rgb_decoder)),
            counts_as_input=True,
        )
        on_thermal = make_callback(
            lambda message: synchronizer.add_thermal(parse_image(message, thermal_decoder)),
            counts_as_input=True,
        )
        self._camera_inputs = [
            self.add_subscription([Image, CompressedImage], "image", on_rgb, QosPreset.IMAGE),
            self.add_subscription([Image, CompressedImage], "thermal", on_thermal, QosPreset.IMAGE),
        ]
        self.start(self._segmenter.provider)

    def reset_stage(self) -> None:
        self._synchronizer.reset()
        self._segmenter.reset()

    def process_frame(self, pair: RgbtPair) -> None:
        stamp_ns, frame_id = pair.stamp_ns, self._select_frame_id(pair)
        bgr, thermal = pair.decode_images(on_error=self.diagnostics.record_error)
        result = self._segmenter.update(stamp_ns, bgr, thermal)
        self.publish("segmentation/labels", make_image(RCLPY, stamp_ns, frame_id, result.labels))
        if self.has_subscribers("segmentation/overlay"):
            overlay = draw_segmentation_overlay(result, self._segmenter.classes)
            self.publish("segmentation/overlay", make_image(RCLPY, stamp_ns, frame_id, overlay))
        self.record_output(stamp_ns, "segmenting from RGB and thermal")
        if result.warning:
            self.diagnostics.record_degradation(partial(self._describe_sensor_status, result))

    def _select_frame_id(self, pair: RgbtPair) -> str:
        """The labels stay in the RGB camera's frame while only thermal images arrive."""
        if pair.rgb is not None:
            self._rgb_frame_id = pair.rgb.frame_id
        elif pair.thermal is not None and not self._rgb_frame_id:
            return pair.thermal.frame_id
        return self._rgb_frame_id

    def _describe_sensor_status(self, result: Segmentation) -> str:
        absent_inputs = [
            f"no image with a matching stamp on {subscription.topic}, which has "
            f"{self.count_publishers(subscription.topic)} publisher(s)"
            for camera, subscription in zip(CAMERAS, self._camera_inputs, strict=True)
            if result.sensor_status[camera] is SensorStatus.ABSENT
        ]
        return "; ".join([result.warning, *absent_inputs])
