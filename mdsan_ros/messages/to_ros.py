"""Conversion of the stages' results to ROS messages."""

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.messages.factory import MessageFactory, RosMessage
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.standard_msgs import (
    make_camera_info,
    make_duration,
    make_header,
    make_odometry,
    make_point,
    make_pose,
    make_tf_message,
    make_time,
    make_transform,
    make_vector3,
)
from mdsan_ros.messages.topics import get_target_frame
from mdsan_ros.observations import Bearing, Target, Track, get_main_target
from mdsan_ros.visualization.markers import MARKER_LIFETIME_NS, Marker

_ORIGIN = (0.0, 0.0, 0.0)


def make_detection_array(factory: MessageFactory, frame: Frame, tracks: list[Track]) -> RosMessage:
    """Build a Detection2DArray of the tracks that were measured in this frame."""
    header = make_header(factory, frame.stamp_ns, frame.optical_frame)
    return factory.Detection2DArray(
        header=header,
        detections=[_make_detection(factory, header, track) for track in tracks if track.measured],
    )


def make_track_array(factory: MessageFactory, frame: Frame, tracks: list[Track]) -> RosMessage:
    """Build a TrackArray, with either the frame's view or the reason why it has none."""
    header = make_header(factory, frame.stamp_ns, frame.optical_frame)
    track_msgs = [_make_track(factory, track) for track in tracks]
    if frame.view is None:
        return factory.TrackArray(header=header, tracks=track_msgs, fault=frame.view_error)
    camera, pose = frame.view.camera, frame.view.pose
    position_m = _ORIGIN if pose.position_m is None else pose.position_m
    return factory.TrackArray(
        header=header,
        tracks=track_msgs,
        camera_info=make_camera_info(factory, frame.stamp_ns, frame.optical_frame, camera),
        world_frame=pose.world_frame,
        camera_pose=make_pose(factory, position_m, pose.world_from_camera),
        has_position=pose.position_m is not None,
    )


def make_bearing_array(
    factory: MessageFactory,
    stamp_ns: int,
    observer_frame: str,
    bearings: list[Bearing],
    observer_position_m: Array | None,
    world_frame: str,
) -> RosMessage:
    """Build a BearingArray. `observer_position_m` is in `world_frame`, or None if unknown."""
    return factory.BearingArray(
        header=make_header(factory, stamp_ns, observer_frame),
        bearings=[_make_bearing(factory, bearing) for bearing in bearings],
        world_frame=world_frame,
        has_position=observer_position_m is not None,
        observer=make_point(
            factory, _ORIGIN if observer_position_m is None else observer_position_m
        ),
    )


def make_observer_tf(
    factory: MessageFactory, stamp_ns: int, observer_frame: str, pose: CameraPose
) -> RosMessage:
    """Build the TFMessage that defines `observer_frame`.

    Its parent is the camera's frame, which exists even if the world frame is in no TF tree.
    """
    camera_from_world = pose.world_from_camera.T
    transform = make_transform(
        factory, stamp_ns, pose.camera_frame, observer_frame, _ORIGIN, camera_from_world
    )
    return make_tf_message(factory, [transform])


def make_target_array(
    factory: MessageFactory, stamp_ns: int, observer_frame: str, targets: list[Target]
) -> RosMessage:
    return factory.TargetArray(
        header=make_header(factory, stamp_ns, observer_frame),
        targets=[_make_target(factory, target) for target in targets],
    )


def make_target_tf(
    factory: MessageFactory, stamp_ns: int, observer_frame: str, targets: list[Target]
) -> RosMessage:
    """Build a TFMessage with one child frame of `observer_frame` per target."""
    transforms = [
        make_transform(
            factory,
            stamp_ns,
            parent_frame=observer_frame,
            child_frame=get_target_frame(observer_frame, target.id),
            position=target.position_m,
        )
        for target in targets
    ]
    return make_tf_message(factory, transforms)


def make_target_odometry(
    factory: MessageFactory, stamp_ns: int, observer_frame: str, target: Target
) -> RosMessage:
    """Build an Odometry with the identity orientation, so its twist has the world's axes too."""
    return make_odometry(
        factory,
        stamp_ns,
        frame_id=observer_frame,
        child_frame_id=get_target_frame(observer_frame, target.id),
        position=target.position_m,
        velocity_in_child=target.velocity_mps,
        covariance=target.covariance,
    )


def make_world_target_array(
    factory: MessageFactory,
    stamp_ns: int,
    world_frame: str,
    targets: list[Target],
    has_position: bool,
) -> RosMessage:
    main_target = get_main_target(targets)
    return factory.WorldTargetArray(
        header=make_header(factory, stamp_ns, world_frame),
        targets=[_make_world_target(factory, target) for target in targets],
        main_target_id=main_target.id if main_target else 0,
        has_position=has_position,
    )


def make_world_odometry(
    factory: MessageFactory, stamp_ns: int, world_frame: str, child_frame: str, target: Target
) -> RosMessage:
    """Build an Odometry of the world state, with the identity orientation."""
    return make_odometry(
        factory,
        stamp_ns,
        frame_id=world_frame,
        child_frame_id=child_frame,
        position=_fill_unknown(target.world_position_m, 3),
        velocity_in_child=_fill_unknown(target.world_velocity_mps, 3),
        covariance=target.world_covariance,
    )


def make_marker_array(factory: MessageFactory, stamp_ns: int, markers: list[Marker]) -> RosMessage:
    frame_ids = {marker.frame_id for marker in markers}
    headers = {frame_id: make_header(factory, stamp_ns, frame_id) for frame_id in frame_ids}
    lifetime = make_duration(factory, MARKER_LIFETIME_NS)
    return factory.MarkerArray(
        markers=[
            _make_marker(factory, headers[marker.frame_id], lifetime, marker) for marker in markers
        ]
    )


def _make_detection(factory: MessageFactory, header: RosMessage, track: Track) -> RosMessage:
    center_x, center_y, width, height = track.box.tolist()
    center = factory.Pose2D(position=factory.Point2D(x=center_x, y=center_y))
    hypothesis = factory.ObjectHypothesis(class_id="drone", score=track.score)
    return factory.Detection2D(
        header=header,
        id=str(track.id),
        bbox=factory.BoundingBox2D(center=center, size_x=width, size_y=height),
        results=[factory.ObjectHypothesisWithPose(hypothesis=hypothesis)],
    )


def _make_track(factory: MessageFactory, track: Track) -> RosMessage:
    center_x, center_y, width, height = track.box.tolist()
    return factory.Track(
        id=track.id,
        born=make_time(factory, track.created_ns),
        center_x=center_x,
        center_y=center_y,
        width=width,
        height=height,
        score=track.score,
        measured=track.measured,
        clipped=track.clipped,
        crop=np.zeros(0, np.uint8) if track.crop is None else track.crop.ravel(),
    )


def _make_bearing(factory: MessageFactory, bearing: Bearing) -> RosMessage:
    measurement = bearing.measurement
    return factory.Bearing(
        track=_make_track(factory, bearing.track),
        has_sight=measurement is not None,
        direction=make_vector3(factory, measurement.direction if measurement else _ORIGIN),
        angle=measurement.angle if measurement else 0.0,
        crop_axes=measurement.crop_axes.ravel() if measurement else np.zeros(6),
        state=bearing.state,
        covariance=bearing.covariance.ravel(),
        size=float(bearing.size_m or 0),
        size_sigma=float(bearing.size_sigma_m),
    )


def _make_target(factory: MessageFactory, target: Target) -> RosMessage:
    return factory.Target(
        id=target.id,
        position=make_point(factory, target.position_m),
        velocity=make_vector3(factory, target.velocity_mps),
        covariance=target.covariance.ravel(),
        size=float(target.size_m),
        size_sigma=float(target.size_sigma_m),
        size_source=int(target.size_source),
        measured=target.measured,
    )


def _make_world_target(factory: MessageFactory, target: Target) -> RosMessage:
    return factory.WorldTarget(
        id=target.id,
        position=make_point(factory, _fill_unknown(target.world_position_m, 3)),
        velocity=make_vector3(factory, _fill_unknown(target.world_velocity_mps, 3)),
        covariance=_fill_unknown(target.world_covariance, 36),
        range=target.range_m,
        range_rate=target.range_rate_mps,
        score=float(target.score),
        age=float(target.age_s),
        time_since_measurement=float(target.coast_time_s),
    )


def _fill_unknown(values: Array | None, length: int) -> Array:
    """Return the values flattened, or `length` NaNs for None."""
    return np.full(length, np.nan) if values is None else values.ravel()


def _make_marker(
    factory: MessageFactory, header: RosMessage, lifetime: RosMessage, marker: Marker
) -> RosMessage:
    red, green, blue = (level / 255 for level in marker.color_rgb)
    return factory.Marker(
        header=header,
        ns=marker.namespace,
        id=marker.id,
        type=int(marker.shape),
        pose=make_pose(factory, marker.position, marker.rotation),
        scale=make_vector3(factory, marker.scale),
        color=factory.ColorRGBA(r=red, g=green, b=blue, a=marker.alpha),
        lifetime=lifetime,
        points=[make_point(factory, point) for point in marker.points],
        text=marker.text,
    )
