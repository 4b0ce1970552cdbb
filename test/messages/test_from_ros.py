"""Parsing of standard messages. The field cases cover CameraInfo and TF."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.messages.from_ros import parse_detections, parse_observer_pose, parse_target_state
from mdsan_ros.messages.standard_msgs import (
    make_header,
    make_odometry,
    make_pose,
    make_pose_stamped,
    make_transform,
)
from mdsan_ros.messages.typestore import ROSBAGS

from support.message_edits import make_detection


@pytest.mark.parametrize(
    ("classes", "expected_x", "expected_scores"),
    [("", [20, 30], [0.7, 1.0]), ("quad, bird", [10, 20, 30], [0.9, 0.7, 1.0])],
)
def test_parse_detections_filters_by_best_hypothesis(classes, expected_x, expected_scores):
    message = ROSBAGS.Detection2DArray(
        detections=[
            make_detection((10, 5, 8, 4), bird=0.9, quad=0.1),
            make_detection((20, 5, 8, 4), bird=0.2, Quad=0.7),
            make_detection((30, 5, 8, 4)),
            make_detection((40, 5, 0, 4), quad=0.9),
            make_detection((np.nan, 5, 8, 4), quad=0.9),
        ]
    )
    detections, _ = parse_detections(message, classes)
    assert detections.boxes.tolist() == [[x, 5, 8, 4] for x in expected_x]
    assert detections.scores.tolist() == expected_scores


@pytest.mark.parametrize(
    ("scores_by_class", "expected_scores"),
    [
        ({"person": 0.95, "drone": 0.8, "bird": 0.02}, [0.8]),
        ({"person": 0.95}, []),
        ({"0": 0.6}, [0.6]),
    ],
)
def test_parse_detections_selects_only_drones_by_default(scores_by_class, expected_scores):
    boxes = [make_detection((10, 5, 8, 4), **dict([item])) for item in scores_by_class.items()]
    detections, ignored_classes = parse_detections(ROSBAGS.Detection2DArray(detections=boxes), "")
    assert detections.scores.tolist() == expected_scores
    assert ignored_classes == scores_by_class.keys() & {"person", "bird"}


def test_parse_target_state_reads_covariance_and_transform_types():
    header, position = make_header(ROSBAGS, 5, "map"), (1, 2, 3)
    pose = ROSBAGS.PoseWithCovariance(pose=make_pose(ROSBAGS, position))
    for message in (
        ROSBAGS.PoseWithCovarianceStamped(header=header, pose=pose),
        make_transform(ROSBAGS, 5, "map", "target", position),
    ):
        state = parse_target_state(message)
        assert (state.stamp_ns, state.frame_id, tuple(state.position_m)) == (5, "map", position)


@pytest.mark.parametrize(("frame_id", "world_frame"), [("imu", "imu_enu"), ("imu_frd", "imu_ned")])
def test_parse_observer_pose_derives_world_frame_from_imu_frame(frame_id, world_frame):
    message = ROSBAGS.Imu(
        header=make_header(ROSBAGS, 1, frame_id), orientation=ROSBAGS.Quaternion(w=1.0)
    )
    pose = parse_observer_pose(message, "base_link")
    assert (pose.parent_frame, pose.child_frame) == (world_frame, frame_id)


def test_parse_observer_pose_returns_none_for_imu_without_orientation():
    message = ROSBAGS.Imu(orientation_covariance=np.array([-1.0] + [0] * 8))
    assert parse_observer_pose(message, "base_link") is None


def test_parse_target_state_rotates_twist_into_parent_frame():
    yaw_90 = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    message = make_odometry(ROSBAGS, 7, "/map", "target", (1, 2, 3), (2, 0, 0), yaw_90)
    state = parse_target_state(message)
    assert (state.stamp_ns, state.frame_id, state.position_m.tolist()) == (7, "map", [1, 2, 3])
    np.testing.assert_allclose(state.velocity_mps, [0, 2, 0], atol=1e-12)


def test_parse_target_state_returns_nan_velocity_for_pose_stamped():
    state = parse_target_state(make_pose_stamped(ROSBAGS, 7, "map", (1, 2, 3)))
    assert np.isnan(state.velocity_mps).all()
