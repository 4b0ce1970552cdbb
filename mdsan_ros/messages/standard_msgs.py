"""Builders of standard ROS messages. A rotation is a (3, 3) matrix, or None for the identity."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.messages.factory import MessageFactory, RosMessage
from mdsan_ros.timestamps import SECOND_NS

_UNKNOWN_VARIANCE = 1e6


def make_time(factory: MessageFactory, time_ns: int) -> RosMessage:
    return factory.Time(sec=time_ns // SECOND_NS, nanosec=time_ns % SECOND_NS)


def make_duration(factory: MessageFactory, duration_ns: int) -> RosMessage:
    return factory.Duration(sec=duration_ns // SECOND_NS, nanosec=duration_ns % SECOND_NS)


def make_clock(factory: MessageFactory, time_ns: int) -> RosMessage:
    return factory.Clock(clock=make_time(factory, time_ns))


def make_header(factory: MessageFactory, stamp_ns: int, frame_id: str) -> RosMessage:
    return factory.Header(stamp=make_time(factory, stamp_ns), frame_id=frame_id)


def make_point(factory: MessageFactory, xyz: Iterable[float]) -> RosMessage:
    x, y, z = map(float, xyz)
    return factory.Point(x=x, y=y, z=z)


def make_vector3(factory: MessageFactory, xyz: Iterable[float]) -> RosMessage:
    x, y, z = map(float, xyz)
    return factory.Vector3(x=x, y=y, z=z)


def make_quaternion(factory: MessageFactory, rotation: Array | None) -> RosMessage:
    if rotation is None:
        return factory.Quaternion(x=0.0, y=0.0, z=0.0, w=1.0)
    x, y, z, w = Rotation.from_matrix(rotation).as_quat().tolist()
    return factory.Quaternion(x=x, y=y, z=z, w=w)


def make_pose(
    factory: MessageFactory, position: Iterable[float], rotation: Array | None = None
) -> RosMessage:
    return factory.Pose(
        position=make_point(factory, position), orientation=make_quaternion(factory, rotation)
    )


def make_pose_stamped(
    factory: MessageFactory,
    stamp_ns: int,
    frame_id: str,
    position: Iterable[float],
    rotation: Array | None = None,
) -> RosMessage:
    return factory.PoseStamped(
        header=make_header(factory, stamp_ns, frame_id), pose=make_pose(factory, position, rotation)
    )


def make_transform(
    factory: MessageFactory,
    stamp_ns: int,
    parent_frame: str,
    child_frame: str,
    position: Iterable[float],
    rotation: Array | None = None,
) -> RosMessage:
    """Build a TransformStamped from the pose of `child_frame` in `parent_frame`."""
    return factory.TransformStamped(
        header=make_header(factory, stamp_ns, parent_frame),
        child_frame_id=child_frame,
        transform=factory.Transform(
            translation=make_vector3(factory, position), rotation=make_quaternion(factory, rotation)
        ),
    )


def make_tf_message(factory: MessageFactory, transforms: Iterable[RosMessage]) -> RosMessage:
    return factory.TFMessage(transforms=list(transforms))


def make_odometry(
    factory: MessageFactory,
    stamp_ns: int,
    frame_id: str,
    child_frame_id: str,
    position: Iterable[float],
    velocity_in_child: Iterable[float],
    rotation: Array | None = None,
    covariance: Array | None = None,
) -> RosMessage:
    """Build an Odometry message with zero angular velocity.

    `covariance` is the (6, 6) covariance of position and linear velocity. With it, orientation and
    angular velocity are marked as unknown. Without it, both covariance fields are zero.
    """
    pose_covariance, twist_covariance = np.zeros((2, 6, 6))
    if covariance is not None:
        pose_covariance[:3, :3], twist_covariance[:3, :3] = covariance[:3, :3], covariance[3:, 3:]
        pose_covariance[3:, 3:] = twist_covariance[3:, 3:] = _UNKNOWN_VARIANCE * np.eye(3)
    return factory.Odometry(
        header=make_header(factory, stamp_ns, frame_id),
        child_frame_id=child_frame_id,
        pose=factory.PoseWithCovariance(
            pose=make_pose(factory, position, rotation), covariance=pose_covariance.ravel()
        ),
        twist=factory.TwistWithCovariance(
            twist=factory.Twist(linear=make_vector3(factory, velocity_in_child)),
            covariance=twist_covariance.ravel(),
        ),
    )


def make_camera_info(
    factory: MessageFactory, stamp_ns: int, frame_id: str, camera: Camera
) -> RosMessage:
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])
    return factory.CameraInfo(
        header=make_header(factory, stamp_ns, frame_id),
        width=camera.width,
        height=camera.height,
        distortion_model=camera.model,
        d=np.array(camera.distortion, float),
        k=intrinsics.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([intrinsics, np.zeros(3)]).ravel(),
    )


def make_image(factory: MessageFactory, stamp_ns: int, frame_id: str, image: Array) -> RosMessage:
    """Build an Image from uint8 or uint16 BGR (height, width, 3) or mono (height, width)."""
    height, width = image.shape[:2]
    return factory.Image(
        header=make_header(factory, stamp_ns, frame_id),
        height=height,
        width=width,
        encoding=f"{'bgr' if image.ndim == 3 else 'mono'}{8 * image.itemsize}",
        step=image[0].nbytes,
        data=image.ravel().view(np.uint8),
    )


def make_compressed_image(
    factory: MessageFactory,
    stamp_ns: int,
    frame_id: str,
    data: bytes | Array,
    image_format: str = "jpeg",
) -> RosMessage:
    """Build a CompressedImage from the bytes of an image file."""
    return factory.CompressedImage(
        header=make_header(factory, stamp_ns, frame_id),
        format=image_format,
        data=np.frombuffer(data, np.uint8),
    )


def make_label_info(factory: MessageFactory, class_names: Sequence[str]) -> RosMessage:
    """Build a LabelInfo in which a class's id is its index in `class_names`."""
    return factory.LabelInfo(
        class_map=[
            factory.VisionClass(class_id=class_id, class_name=name)
            for class_id, name in enumerate(class_names)
        ]
    )


def make_diagnostic_array(
    factory: MessageFactory,
    stamp_ns: int,
    *,
    name: str,
    hardware_id: str,
    level: bytes,
    message: str,
    values: Mapping[str, object],
) -> RosMessage:
    """Build a DiagnosticArray with one status. `level` is a constant of DiagnosticStatus."""
    status = factory.DiagnosticStatus(
        level=level,
        name=name,
        message=message,
        hardware_id=hardware_id,
        values=[factory.KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )
    return factory.DiagnosticArray(header=make_header(factory, stamp_ns, ""), status=[status])
