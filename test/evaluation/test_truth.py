import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import MdsanError
from mdsan_ros.evaluation.truth import GroundTruth
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.geometry.transform_buffer import TransformBuffer
from mdsan_ros.messages.from_ros import parse_target_state
from mdsan_ros.messages.standard_msgs import make_odometry, make_pose_stamped
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.timestamps import to_nanoseconds


def compute_states(make_message, image_times_s):
    """Sample the truth from 1 to 2 s and from 3 to 4 s, with a camera that climbs at 1 m/s."""
    truth = GroundTruth(TransformBuffer())
    for time_s in [*np.arange(1, 2, 0.02), *np.arange(3, 4, 0.02)]:
        truth.add_target(parse_target_state(make_message(time_s)))
    for time_s in image_times_s:
        truth.add_frame(to_nanoseconds(time_s), CameraPose(np.eye(3), np.array([0, 0, time_s])))
    return truth.compute_relative_states()


def make_moving_pose(time_s):
    return make_pose_stamped(ROSBAGS, to_nanoseconds(time_s), "odom", [2 * time_s, 0, 0])


def test_ground_truth_is_interpolated_except_in_gaps():
    states = compute_states(make_moving_pose, [1.51, 2.5, 5])
    np.testing.assert_allclose(states[0, :3], [3.02, 0, -1.51])
    assert np.isnan(states[1:]).all()


def test_ground_truth_from_pose_has_no_velocity():
    assert np.isnan(compute_states(make_moving_pose, [1.5, 1.53, 1.56])[:, 3:]).all()


def test_ground_truth_velocity_is_rotated_from_child_frame_and_relative_to_camera():
    yaw_90_deg = Rotation.from_euler("z", np.pi / 2).as_matrix()

    def make_message(time_s):
        stamp_ns = to_nanoseconds(time_s)
        return make_odometry(ROSBAGS, stamp_ns, "odom", "target", [5, 0, 0], [2, 0, 0], yaw_90_deg)

    states = compute_states(make_message, [1.5, 1.53, 1.56])
    np.testing.assert_allclose(states[1, 3:], [0, 2, -1], atol=1e-6)


def test_ground_truth_rejects_images_outside_its_time_range():
    with pytest.raises(MdsanError, match="no image has ground truth"):
        compute_states(make_moving_pose, [5, 6])


@pytest.mark.parametrize("run_x_m", [(10, 20), (10, np.nan), (np.nan, 20)])
def test_ground_truth_separates_runs_with_equal_stamps(run_x_m):
    truth = GroundTruth(TransformBuffer())
    for x_m in run_x_m:
        for stamp_ns in range(1000 * 10**9, 1002 * 10**9, 10**8):
            if not np.isnan(x_m):
                pose = make_pose_stamped(ROSBAGS, stamp_ns, "odom", [x_m, 0, 0])
                truth.add_target(parse_target_state(pose))
            truth.add_frame(stamp_ns, CameraPose(np.eye(3), np.zeros(3)))
    np.testing.assert_allclose(truth.compute_relative_states()[:, 0], np.repeat(run_x_m, 20))
    assert truth.get_run_starts() == (0, 20)
    assert (np.diff(truth.get_times_s()) > 0).all()
