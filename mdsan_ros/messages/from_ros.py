"""Conversion of ROS messages, from rclpy or rosbags, to the core's dataclasses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdsan_ros.detection.detections import Detections
from mdsan_ros.detection.external import (
    drop_invalid_detections,
    parse_class_names,
    select_drone_classes,
)
from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.crops import CROP_PX
from mdsan_ros.geometry.lens import normalize_lens_model
from mdsan_ros.geometry.locator import CameraPose, is_z_down_frame
from mdsan_ros.geometry.transform_buffer import normalize_frame_id
from mdsan_ros.geometry.transform_history import StampedTransform, pose_to_matrix
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.image_codec import ImageDecoder, ImageMessage, read_image_size
from mdsan_ros.observations import Bearing, BearingMeasurement, SizeSource, Target, Track, View
from mdsan_ros.timestamps import SECOND_NS

_MIN_QUATERNION_NORM = 0.5  # a smaller one was never set


@dataclass(frozen=True)
class TargetState:
    """A sample of a target's ground truth, in the axes of `frame_id`."""

    stamp_ns: int
    frame_id: str
    position_m: Array  # (3,)
    velocity_mps: Array  # (3,); NaN if the message has no twist


class BearingSet(NamedTuple):
    """The content of a BearingArray."""

    stamp_ns: int
    bearings: list[Bearing]
    observer_position_m: Array | None  # (3,) in `world_frame`; None if unknown
    world_frame: str


class _Intrinsics(NamedTuple):
    fx: float
    fy: float
    cx: float
    cy: float

    def is_valid(self) -> bool:
        return bool(np.isfinite(self).all() and min(self.fx, self.fy) > 1)


def parse_stamp(message: RosMessage) -> int:
    """Return the stamp of the message's header, in nanoseconds."""
    return _parse_time(message.header.stamp)


def parse_frame_id(message: RosMessage) -> str:
    """Return the frame of the message's header, without a leading slash."""
    return normalize_frame_id(message.header.frame_id)


def parse_vector(message: RosMessage) -> Array:
    """Convert a Point or Vector3 to shape (3,)."""
    return np.array([message.x, message.y, message.z])


def parse_image(message: RosMessage, decoder: ImageDecoder | None = None) -> ImageMessage:
    """Wrap an Image or CompressedImage without decoding it. Raises FrameError for a bad size.

    The images of one camera share a `decoder`, which keeps their gain smooth.
    """
    size, decoder = read_image_size(message), decoder or ImageDecoder()
    return ImageMessage(parse_stamp(message), parse_frame_id(message), size, message, decoder)


def parse_camera_info(message: RosMessage, rectified: bool = False) -> Camera:
    """Return the camera model of the published images, after binning and the region of interest.

    Raises FrameError if the calibration is absent or implausible, or its lens model unsupported.
    """
    sensor, roi = _parse_sensor_camera(message, rectified), message.roi
    sensor.check_plausible()
    if roi.x_offset + roi.width > sensor.width or roi.y_offset + roi.height > sensor.height:
        raise FrameError(
            f"CameraInfo's roi, {roi.width}×{roi.height} at ({roi.x_offset}, {roi.y_offset}), "
            f"exceeds its calibrated size {sensor.width}×{sensor.height}: correct the driver"
        )
    binning_x, binning_y = max(message.binning_x, 1), max(message.binning_y, 1)
    return replace(
        sensor,
        width=(roi.width or sensor.width) // binning_x,
        height=(roi.height or sensor.height) // binning_y,
        fx=sensor.fx / binning_x,
        fy=sensor.fy / binning_y,
        cx=(sensor.cx - roi.x_offset + 0.5) / binning_x - 0.5,
        cy=(sensor.cy - roi.y_offset + 0.5) / binning_y - 0.5,
    )


def parse_transforms(message: RosMessage) -> list[StampedTransform]:
    """Convert a TFMessage."""
    return [
        StampedTransform(
            parse_stamp(stamped),
            parse_frame_id(stamped),
            normalize_frame_id(stamped.child_frame_id),
            _parse_pose_values(stamped),
        )
        for stamped in message.transforms
    ]


def parse_observer_pose(message: RosMessage, body_frame: str) -> StampedTransform | None:
    """Convert a message of one of `topics.POSE_TYPES` to the body's pose in a world frame.

    `body_frame` applies if the message names no body. Returns None for an Imu without orientation.
    """
    stamp_ns, frame_id = parse_stamp(message), parse_frame_id(message)
    if not hasattr(message, "orientation"):
        child_frame = normalize_frame_id(getattr(message, "child_frame_id", "") or body_frame)
        values = _parse_pose_values(message)
        return StampedTransform(stamp_ns, frame_id or "odom", child_frame, values)
    if message.orientation_covariance[0] == -1:  # sensor_msgs/Imu: orientation is unavailable
        return None
    world_frame = "imu_ned" if is_z_down_frame(frame_id) else "imu_enu"
    values = (0.0, 0.0, 0.0, *_to_xyzw(message.orientation))
    return StampedTransform(
        stamp_ns, world_frame, frame_id or normalize_frame_id(body_frame), values
    )


def parse_angular_velocity(message: RosMessage) -> Array | None:
    """Return an Imu's angular velocity (3,) in rad/s, or None if the message has none."""
    if not hasattr(message, "angular_velocity") or message.angular_velocity_covariance[0] == -1:
        return None
    return parse_vector(message.angular_velocity)


def parse_target_state(message: RosMessage) -> TargetState:
    """Convert a message of one of `topics.TRUTH_TYPES`. A twist is in its child frame."""
    values, velocity_mps = _parse_pose_values(message), np.full(3, np.nan)
    if hasattr(message, "twist"):
        velocity_mps = parse_vector(message.twist.twist.linear)
        if np.linalg.norm(values[3:]) > _MIN_QUATERNION_NORM:
            velocity_mps = pose_to_matrix(values)[:3, :3] @ velocity_mps
    position_m = np.array(values[:3])
    return TargetState(parse_stamp(message), parse_frame_id(message), position_m, velocity_mps)


def parse_detections(message: RosMessage, classes: str) -> tuple[Detections, set[str]]:
    """Return a Detection2DArray's detections of the comma-separated `classes`, and other names.

    Empty `classes` selects the classes named like a drone, and those with an empty or numeric
    name. The message's ids are ignored, because they are free text and often empty.
    """
    requested_names, ignored_names, boxes, scores = parse_class_names(classes), set(), [], []
    for detection in message.detections:
        hypotheses = [result.hypothesis for result in detection.results]
        best = max(hypotheses, key=lambda hypothesis: hypothesis.score, default=None)
        name = best.class_id.strip().lower() if best else ""
        if best and not _is_selected_class(name, requested_names):
            ignored_names.add(name)
            continue
        center = detection.bbox.center.position
        boxes.append([center.x, center.y, detection.bbox.size_x, detection.bbox.size_y])
        scores.append(best.score if best else 1.0)
    detections = Detections(np.array(boxes, float).reshape(-1, 4), np.array(scores, float))
    return drop_invalid_detections(detections), ignored_names


def parse_tracks(message: RosMessage) -> list[Track]:
    """Return the tracks of a TrackArray."""
    return [_parse_track(track) for track in message.tracks]


def parse_view(message: RosMessage) -> View:
    """Return the view of a TrackArray. Raises FrameError with its `fault` if it has none."""
    if message.fault:
        raise FrameError(message.fault)
    camera_pose = message.camera_pose
    world_from_camera = pose_to_matrix(
        _to_pose_values(camera_pose.position, camera_pose.orientation)
    )
    pose = CameraPose(
        world_from_camera[:3, :3],
        world_from_camera[:3, 3] if message.has_position else None,
        message.world_frame,
        message.header.frame_id,
    )
    return View(_parse_sensor_camera(message.camera_info, rectified=False), pose)


def parse_bearing_array(message: RosMessage) -> BearingSet:
    return BearingSet(
        parse_stamp(message),
        [_parse_bearing(bearing) for bearing in message.bearings],
        parse_vector(message.observer) if message.has_position else None,
        message.world_frame,
    )


def parse_targets(message: RosMessage) -> list[Target]:
    """Return the targets of a TargetArray."""
    return [
        Target(
            id=target.id,
            position_m=parse_vector(target.position),
            velocity_mps=parse_vector(target.velocity),
            covariance=target.covariance.reshape(6, 6),
            size_m=target.size,
            size_sigma_m=target.size_sigma,
            size_source=SizeSource(target.size_source),
            measured=target.measured,
        )
        for target in message.targets
    ]


def _parse_track(message: RosMessage) -> Track:
    crop = np.frombuffer(message.crop, np.uint8)
    return Track(
        id=message.id,
        created_ns=_parse_time(message.born),
        box=np.array([message.center_x, message.center_y, message.width, message.height]),
        score=message.score,
        measured=message.measured,
        clipped=message.clipped,
        crop=crop.reshape(CROP_PX, CROP_PX, 3) if len(crop) else None,
    )


def _parse_bearing(message: RosMessage) -> Bearing:
    measurement = BearingMeasurement(
        parse_vector(message.direction), message.angle, message.crop_axes.reshape(2, 3)
    )
    return Bearing(
        track=_parse_track(message.track),
        measurement=measurement if message.has_sight else None,
        state=message.state,
        covariance=message.covariance.reshape(6, 6),
        size_m=message.size or None,
        size_sigma_m=message.size_sigma,
    )


def _is_selected_class(name: str, requested_names: set[str]) -> bool:
    if requested_names:
        return name in requested_names
    return not name or name.isdigit() or bool(select_drone_classes([name]))


def _parse_sensor_camera(message: RosMessage, rectified: bool) -> Camera:
    """Return the camera model of a CameraInfo before binning and the region of interest."""
    intrinsics, coefficients = _select_intrinsics(message, rectified)
    model, distortion = normalize_lens_model(message.distortion_model, coefficients)
    return Camera(message.width, message.height, *intrinsics, model, distortion)


def _select_intrinsics(
    message: RosMessage, rectified: bool
) -> tuple[_Intrinsics, tuple[float, ...]]:
    """Return K and D. For a rectified image, or if K is invalid, return P without distortion."""
    k, p, distortion = message.k, message.p, tuple(map(float, message.d))
    from_k = _Intrinsics(*map(float, (k[0], k[4], k[2], k[5])))
    from_p = _Intrinsics(*map(float, (p[0], p[5], p[2], p[6])))
    if from_p.is_valid() and (rectified or not from_k.is_valid()):
        return from_p, ()
    if rectified and any(distortion):
        raise FrameError("the image is rectified but CameraInfo has no P: calibrate the camera")
    if not from_k.is_valid():
        raise FrameError("CameraInfo has no focal length in K or P: calibrate the camera")
    return from_k, distortion


def _parse_time(message: RosMessage) -> int:
    return int(message.sec) * SECOND_NS + int(message.nanosec)


def _parse_pose_values(message: RosMessage) -> tuple[float, ...]:
    """Return the position and quaternion of any stamped pose or transform message."""
    if hasattr(message, "transform"):
        return _to_pose_values(message.transform.translation, message.transform.rotation)
    pose = getattr(message.pose, "pose", message.pose)
    return _to_pose_values(pose.position, pose.orientation)


def _to_pose_values(position: RosMessage, quaternion: RosMessage) -> tuple[float, ...]:
    return position.x, position.y, position.z, *_to_xyzw(quaternion)


def _to_xyzw(quaternion: RosMessage) -> tuple[float, float, float, float]:
    return quaternion.x, quaternion.y, quaternion.z, quaternion.w
