"""Synchronization of images with their calibration, pose and external detections."""

import logging
from collections import deque
from collections.abc import Iterator

from mdsan_ros.detection.detections import Detections
from mdsan_ros.errors import FrameError, MissedPoseError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.imu_monitor import ImuMonitor
from mdsan_ros.geometry.locator import CameraPoseResolver, PoseSourceConfig
from mdsan_ros.messages import from_ros
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.image_codec import ImageDecoder, ImageMessage
from mdsan_ros.observations import View
from mdsan_ros.parameters import Parameters
from mdsan_ros.timestamps import detect_time_reset, to_nanoseconds

_log = logging.getLogger(__name__)
STAMP_TOLERANCE_NS = 2_000_000  # stamps that differ by at most this refer to the same image
_MAX_QUEUE_LENGTH = 128
_MAX_LOGGED_CLASSES = 10


class FrameSynchronizer:
    """Queues each image until its CameraInfo, pose and external detections are available.

    An image times out when the newest image's stamp is more than `max_pose_wait` seconds (plus any
    positive `time_offset`) later than its own. No method blocks or reads a clock, so the nodes and
    replay produce the same frames from the same messages.
    """

    def __init__(
        self,
        parameters: Parameters,
        image_topic: str,
        decoder: ImageDecoder | None = None,
        requires_matching_frame: bool = False,
    ) -> None:
        """With `requires_matching_frame`, a CameraInfo must have the image's `frame_id`."""
        self.pose_resolver = CameraPoseResolver(_make_pose_source_config(parameters))
        self.set_parameters(parameters)
        self._decoder = decoder or ImageDecoder()
        self._requires_matching_frame = requires_matching_frame
        self._imu_monitor = ImuMonitor()
        self._logged_classes: set[str] = set()
        self._is_rectified = "image_rect" in image_topic
        self._cameras_by_frame: dict[str, dict[tuple[int, int], Camera]] = {}  # then by size
        self._has_fixed_camera = False
        self._calibration_error = "no CameraInfo was received: publish the camera's calibration"
        self._images: deque[ImageMessage] = deque()
        self._stamped_detections: deque[tuple[int, Detections]] = deque(maxlen=_MAX_QUEUE_LENGTH)
        self._newest_stamp_ns = 0

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply a new `time_offset` and `classes`."""
        self._parameters = parameters
        self._timeout_ns = to_nanoseconds(parameters.max_pose_wait + max(parameters.time_offset, 0))
        self.pose_resolver.time_offset_ns = to_nanoseconds(parameters.time_offset)

    def set_camera(self, camera: Camera) -> None:
        """Use this calibration, and ignore CameraInfo from now on."""
        self._cameras_by_frame = {"": {(camera.width, camera.height): camera}}
        self._has_fixed_camera = True

    def reset(self) -> None:
        """Discard the queued images and detections. Calibration and poses are retained."""
        self._images.clear()
        self._stamped_detections.clear()

    def add_image(self, message: RosMessage) -> None:
        """Queue an Image or CompressedImage. Raises FrameError for an invalid stamp or size."""
        image = from_ros.parse_image(message, self._decoder)
        if detect_time_reset(image.stamp_ns, self._newest_stamp_ns):
            self._images.clear()
            self.pose_resolver.rewind(image.stamp_ns)
        self._newest_stamp_ns = image.stamp_ns
        self._images.append(image)

    def add_camera_info(self, message: RosMessage) -> None:
        """Store the calibration by frame and size. An invalid one discards those of its frame."""
        if self._has_fixed_camera:
            return
        cameras = self._cameras_by_frame.setdefault(from_ros.parse_frame_id(message), {})
        try:
            camera = from_ros.parse_camera_info(message, self._is_rectified)
        except FrameError as error:
            cameras.clear()
            self._calibration_error = str(error)
        else:
            cameras[camera.width, camera.height] = camera

    def add_tf(self, message: RosMessage) -> None:
        for transform in from_ros.parse_transforms(message):
            self.pose_resolver.transform_buffer.set_transform(transform)

    def add_tf_static(self, message: RosMessage) -> None:
        for transform in from_ros.parse_transforms(message):
            self.pose_resolver.transform_buffer.set_transform_static(transform)

    def add_pose(self, message: RosMessage) -> None:
        """Store a message from `pose_topic`, of one of `topics.POSE_TYPES`."""
        if not (pose := from_ros.parse_observer_pose(message, self._parameters.body_frame)):
            return
        if (rate_rad_s := from_ros.parse_angular_velocity(message)) is not None:
            self._imu_monitor.update(pose.stamp_ns, pose.values[3:], rate_rad_s)
        if not self._imu_monitor.error:
            self.pose_resolver.add_pose(pose)

    def add_detections(self, message: RosMessage) -> None:
        """Store a Detection2DArray from `boxes_topic`."""
        detections, ignored_classes = from_ros.parse_detections(message, self._parameters.classes)
        for name in sorted(ignored_classes - self._logged_classes):
            if not self._parameters.classes and len(self._logged_classes) < _MAX_LOGGED_CLASSES:
                self._logged_classes.add(name)
                _log.info("ignoring boxes of the class '%s': set classes to track it", name)
        self._stamped_detections.append((from_ros.parse_stamp(message), detections))

    def pop_ready_frames(self, end_of_stream: bool = False) -> Iterator[Frame]:
        """Remove and yield the frames that are complete or have timed out, oldest first.

        With `end_of_stream`, yield every queued frame.
        """
        while self._images:
            image = self._images[0]
            view, view_error, is_pending = None, "", False
            try:
                view = self._resolve_view(image)
            except FrameError as error:
                view_error, is_pending = str(error), not isinstance(error, MissedPoseError)
            detections = self._find_detections(image.stamp_ns)
            is_pending |= detections is None and self._expects_detections(image.stamp_ns)
            if is_pending and not (end_of_stream or self._has_timed_out(image.stamp_ns)):
                return
            self._images.popleft()
            yield Frame(image.stamp_ns, image, view, view_error, detections)

    def _resolve_view(self, image: ImageMessage) -> View:
        camera = self._get_camera(image)
        if self._imu_monitor.error:
            raise FrameError(self._imu_monitor.error)
        return View(camera, self.pose_resolver.resolve_camera_pose(image.frame_id, image.stamp_ns))

    def _select_cameras(self, image_frame: str) -> dict[tuple[int, int], Camera]:
        """Return the calibrations that apply to an image's frame, by size."""
        cameras_by_frame = self._cameras_by_frame
        for frame in (image_frame, self._parameters.camera_frame, ""):
            if frame in cameras_by_frame:
                return cameras_by_frame[frame]
        is_unverified = self._requires_matching_frame and bool(image_frame)
        if len(cameras_by_frame) > (0 if is_unverified else 1):
            raise FrameError(
                f"the image's frame is '{image_frame}', but CameraInfo is for "
                f"{' and '.join(map(repr, cameras_by_frame))}, so it is another camera's: set "
                "camera_info to this camera's topic"
            )
        return next(iter(cameras_by_frame.values()), {})

    def _get_camera(self, image: ImageMessage) -> Camera:
        size, cameras = image.size, self._select_cameras(image.frame_id)
        if size in cameras:
            return cameras[size]
        if not cameras:
            raise FrameError(self._calibration_error)
        calibrated = " and ".join(f"{width}×{height}" for width, height in cameras)
        raise FrameError(
            f"the image is {size[0]}×{size[1]} but its CameraInfo is for {calibrated}, so range "
            "would be wrong: calibrate at this resolution"
        )

    def _find_detections(self, stamp_ns: int) -> Detections | None:
        for detections_stamp_ns, detections in self._stamped_detections:
            if abs(detections_stamp_ns - stamp_ns) <= STAMP_TOLERANCE_NS:
                return detections
        return None

    def _expects_detections(self, stamp_ns: int) -> bool:
        """A slow external detector skips images: a result for a later image ends the wait."""
        if not self._parameters.boxes_topic:
            return False
        latest_ns = self._stamped_detections[-1][0] if self._stamped_detections else 0
        return not stamp_ns < latest_ns <= self._newest_stamp_ns

    def _has_timed_out(self, stamp_ns: int) -> bool:
        waited_ns = self._newest_stamp_ns - stamp_ns
        return waited_ns > self._timeout_ns or len(self._images) > _MAX_QUEUE_LENGTH


def _make_pose_source_config(parameters: Parameters) -> PoseSourceConfig:
    return PoseSourceConfig(
        body_frame=parameters.body_frame,
        max_gap_s=parameters.max_pose_gap,
        world_frame=parameters.world_frame,
        camera_frame=parameters.camera_frame,
        pose_topic=parameters.pose_topic,
        time_offset_s=parameters.time_offset,
    )
