"""The camera's pose in a z-up world, from TF or from a pose topic."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.transform_buffer import TransformBuffer, normalize_frame_id
from mdsan_ros.geometry.transform_history import StampedTransform, TransformHistory
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.validation import check_finite, check_rotation

_log = logging.getLogger(__name__)
_WORLD_NAME = re.compile(r"(^|[/_])(map|odom|world|earth|enu|ned|mocap|vicon)($|[_\d])", re.I)
_BODY_NAME = re.compile(r"base|body|link|fcu|imu|gimbal|camera", re.I)
_Z_DOWN_NAME = re.compile(r"(^|[/_])(ned|frd)$", re.I)
_ENU_FROM_NED = np.array([[0.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
_MAX_ELEVATION_SINE = 0.5  # a z axis that points higher probably belongs to a body frame
_MAX_ROLL_SINE = 0.8  # a steeper x axis probably belongs to a body frame that is pitched


@dataclass(frozen=True)
class CameraPose:
    """The pose of the camera's optical frame in a z-up world."""

    world_from_camera: Array  # (3, 3)
    position_m: Array | None = None  # (3,); None if only the attitude is known
    world_frame: str = "odom"
    camera_frame: str = "camera_optical"

    def __post_init__(self) -> None:
        check_rotation("world_from_camera", self.world_from_camera)
        if self.position_m is not None:
            check_finite("position_m", self.position_m, (3,))


@dataclass(frozen=True)
class PoseSourceConfig:
    """Where camera poses come from. An empty frame name selects that frame automatically."""

    body_frame: str
    max_gap_s: float  # between two poses that are interpolated
    world_frame: str = ""
    camera_frame: str = ""
    pose_topic: str = ""  # if set, it replaces TF between the world and the body
    time_offset_s: float = 0.0  # added to an image's stamp


class CameraPoseResolver:
    """Looks up the camera's pose at an image's stamp."""

    def __init__(self, config: PoseSourceConfig) -> None:
        self.transform_buffer = TransformBuffer()
        self._config = config
        self._max_gap_ns = to_nanoseconds(config.max_gap_s)
        self.time_offset_ns = to_nanoseconds(config.time_offset_s)
        self._body_poses: TransformHistory | None = None
        self._validated_frame = ""

    def add_pose(self, pose: StampedTransform) -> None:
        """Store the body's pose from `pose_topic`. A change of its frames clears the history."""
        frames, history = (pose.parent_frame, pose.child_frame), self._body_poses
        if history is None or (history.parent_frame, history.child_frame) != frames:
            history = self._body_poses = TransformHistory(*frames)
        history.insert(pose)

    def rewind(self, image_stamp_ns: int) -> None:
        """Clear the poses from before a time reset. Static transforms are retained."""
        for history in filter(None, [*self.transform_buffer.edges.values(), self._body_poses]):
            history.rewind(image_stamp_ns + self.time_offset_ns)

    def resolve_camera_pose(self, image_frame: str, image_stamp_ns: int) -> CameraPose:
        """Return the camera's pose. Raises FrameError with the reason if it is unavailable."""
        camera_frame = normalize_frame_id(self._config.camera_frame or image_frame)
        if not camera_frame:
            raise FrameError("the image has no frame_id: set camera_frame to its optical frame")
        stamp_ns = image_stamp_ns + self.time_offset_ns
        self._check_optical_children(camera_frame)

        world_frame = None if self._config.pose_topic else self.find_world_frame(camera_frame)
        if world_frame:
            matrix = self._lookup_transform(world_frame, camera_frame, stamp_ns)
            has_position = self._tf_has_position(world_frame, camera_frame)
        elif poses := self._body_poses:
            world_frame, has_position = poses.parent_frame, poses.has_translation
            body_from_camera = self._lookup_transform(poses.child_frame, camera_frame, stamp_ns)
            matrix = poses.interpolate_transform(stamp_ns, self._max_gap_ns) @ body_from_camera
        else:
            raise FrameError(self._describe_missing_attitude(camera_frame))

        matrix = convert_to_z_up(world_frame, matrix)
        if camera_frame != self._validated_frame:
            self._check_optical_axes(camera_frame, matrix[2, :3])
            self._log_optical_axis(camera_frame, matrix[:3, 2], stamp_ns)
            self._validated_frame = camera_frame
        position_m = matrix[:3, 3] if has_position else None
        return CameraPose(matrix[:3, :3], position_m, world_frame, camera_frame)

    def find_world_frame(self, camera_frame: str) -> str | None:
        """Return the world frame that TF connects to `camera_frame`, or None."""
        buffer = self.transform_buffer
        chain = buffer.get_parent_chain(camera_frame)
        ancestors, root = chain[1:], chain[-1]
        if configured := normalize_frame_id(self._config.world_frame):
            return configured if buffer.get_parent_chain(configured)[-1] == root else None
        if not ancestors:
            return None
        if odom_frames := [frame for frame in ancestors if frame.rpartition("/")[2] == "odom"]:
            return odom_frames[-1]
        if _WORLD_NAME.search(root):
            return root
        # A tree whose root is the airframe gives the camera's mounting, not its attitude.
        is_airframe = buffer.edges[chain[-2]].is_static or _BODY_NAME.search(root)
        return None if is_airframe else root

    def _lookup_transform(self, target_frame: str, source_frame: str, stamp_ns: int) -> Array:
        return self.transform_buffer.lookup_transform(
            target_frame, source_frame, stamp_ns, self._max_gap_ns
        )

    def _tf_has_position(self, world_frame: str, camera_frame: str) -> bool:
        """Return False if the observer's pose in TF has only ever been a rotation."""
        world_edges, camera_edges = self.transform_buffer.find_path(world_frame, camera_frame)
        dynamic_edges = [edge for edge in camera_edges + world_edges if not edge.is_static]
        return not dynamic_edges or dynamic_edges[-1].has_translation

    def _describe_missing_attitude(self, camera_frame: str) -> str:
        if topic := self._config.pose_topic:
            return f"no attitude was received on {topic}, so '{camera_frame}' has no world pose"
        root = self.transform_buffer.get_parent_chain(camera_frame)[-1]
        return (
            f"TF has no transform from '{self._config.world_frame or 'odom'}' to '{camera_frame}' "
            f"(its tree ends at '{root}'): publish one, or set pose_topic to a pose, odometry "
            "or Imu topic, or set world_frame if the camera is fixed"
        )

    def _is_declared_optical(self, frame: str) -> bool:
        return bool(self._config.camera_frame) or "optical" in frame.lower()

    def _check_optical_children(self, camera_frame: str) -> None:
        """Reject a frame that has an optical child frame with another viewing direction."""
        if self._is_declared_optical(camera_frame):
            return
        for child, edge in self.transform_buffer.edges.items():
            is_optical_child = edge.parent_frame == camera_frame and "optical" in child.lower()
            matrix = edge.static_matrix
            if is_optical_child and matrix is not None and matrix[0, 2] > _MAX_ROLL_SINE:
                raise FrameError(
                    f"the image's frame '{camera_frame}' is a body frame, with x forward: set "
                    f"camera_frame to its optical frame, '{child}'"
                )

    def _check_optical_axes(self, camera_frame: str, up_in_camera: Array) -> None:
        """Reject an x-forward body frame: its z axis points up, or its x axis if it is pitched."""
        if self._is_declared_optical(camera_frame):
            return
        if up_in_camera[2] > _MAX_ELEVATION_SINE:
            symptom = f"the z axis of the image's frame '{camera_frame}' points up"
        elif abs(up_in_camera[0]) > _MAX_ROLL_SINE:
            symptom = f"the x axis of the image's frame '{camera_frame}' is nearly vertical"
        elif is_z_down_frame(camera_frame):
            symptom = f"the name of the image's frame '{camera_frame}' means x forward"
        else:
            return
        frames = [frame for frame in self.transform_buffer.edges if "optical" in frame.lower()]
        raise FrameError(
            f"{symptom}, as in a body frame: set camera_frame to the optical frame "
            f"({', '.join(frames) or 'TF has none'}), or to '{camera_frame}' if it is optical"
        )

    def _log_optical_axis(self, camera_frame: str, axis_in_world: Array, stamp_ns: int) -> None:
        frame = normalize_frame_id(self._config.body_frame)
        try:
            axis = self._lookup_transform(frame, camera_frame, stamp_ns)[:3, 2]
        except FrameError:
            axis, frame = axis_in_world, "the world"
        x, y, z = axis.round(2) + 0  # adding 0 turns -0.0 into 0.0
        _log.info("'%s' looks along x %.2f, y %.2f, z %.2f in %s", camera_frame, x, y, z, frame)


def is_z_down_frame(frame: str) -> bool:
    """Return whether the frame's name ends in `ned` or `frd`."""
    return bool(_Z_DOWN_NAME.search(frame))


def get_z_up_frame(frame: str) -> str:
    """Return the frame whose axes `convert_to_z_up` gives, such as `odom_enu` for `odom_ned`."""
    return _Z_DOWN_NAME.sub(r"\1enu", frame)


def convert_to_z_up(frame: str, frame_from_child: Array) -> Array:
    """Return a (4, 4) transform in east-north-up axes if `frame` is z-down, else unchanged."""
    return _ENU_FROM_NED @ frame_from_child if is_z_down_frame(frame) else frame_from_child
