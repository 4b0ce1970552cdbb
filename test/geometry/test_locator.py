from itertools import pairwise

import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.locator import CameraPoseResolver, PoseSourceConfig
from mdsan_ros.geometry.transform_history import StampedTransform
from mdsan_ros.timestamps import SECOND_NS


def make_transform(parent_frame, child_frame):
    return StampedTransform(SECOND_NS, parent_frame, child_frame, (1, 0, 0, 0, 0, 0, 1))


@pytest.mark.parametrize(
    ("chain", "configured_frame", "expected_frame"),
    [
        (["map", "odom", "base_link"], "", "odom"),
        (["world", "uav1/odom", "uav1/base_link"], "", "uav1/odom"),
        (["map", "base_link"], "", "map"),
        (["local_origin", "base_link"], "", "local_origin"),
        (["map", "odom", "base_link"], "map", "map"),
    ],
)
def test_resolve_camera_pose_selects_world_frame(chain, configured_frame, expected_frame):
    resolver = CameraPoseResolver(PoseSourceConfig("base_link", 0.4, world_frame=configured_frame))
    for parent_frame, child_frame in pairwise(chain):
        resolver.transform_buffer.set_transform(make_transform(parent_frame, child_frame))
    resolver.transform_buffer.set_transform_static(make_transform(chain[-1], "optical"))
    assert resolver.resolve_camera_pose("optical", SECOND_NS).world_frame == expected_frame


def test_resolve_camera_pose_rejects_cycle_in_tf():
    resolver = CameraPoseResolver(PoseSourceConfig("base_link", 0.4))
    resolver.transform_buffer.set_transform_static(make_transform("base_link", "optical"))
    resolver.transform_buffer.set_transform_static(make_transform("optical", "base_link"))
    with pytest.raises(FrameError, match="no transform from 'odom' to 'optical'"):
        resolver.resolve_camera_pose("optical", SECOND_NS)


def resolve_pitched_camera(pitch_deg, is_optical):
    """Resolve a frame that is named `camera_link`, and has no optical child."""
    rotation = Rotation.from_euler("y", -pitch_deg, degrees=True)
    if is_optical:
        rotation *= Rotation.from_euler("xyz", [-90, 0, -90], degrees=True)
    resolver = CameraPoseResolver(PoseSourceConfig("base_link", 0.4))
    transform = StampedTransform(SECOND_NS, "odom", "camera_link", (1, 0, 0, *rotation.as_quat()))
    resolver.transform_buffer.set_transform(transform)
    return resolver.resolve_camera_pose("camera_link", SECOND_NS)


@pytest.mark.parametrize("pitch_deg", range(-90, 91, 15))
def test_resolve_camera_pose_rejects_body_frame_at_any_pitch(pitch_deg):
    with pytest.raises(FrameError, match="body frame: set camera_frame"):
        resolve_pitched_camera(pitch_deg, is_optical=False)


@pytest.mark.parametrize("pitch_deg", range(-90, 16, 15))
def test_resolve_camera_pose_accepts_optical_axes_under_any_name(pitch_deg):
    assert resolve_pitched_camera(pitch_deg, is_optical=True).camera_frame == "camera_link"
