"""Late samples, time resets, constant transforms and repeated attitudes."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import FrameError, MissedPoseError
from mdsan_ros.geometry.transform_history import StampedTransform, TransformHistory

MS = 10**6


def make_history(samples):
    """Return a history of (time_ms, x_m, yaw_deg) samples, inserted in that order."""
    history = TransformHistory("odom", "base_link")
    for time_ms, x_m, yaw_deg in samples:
        quaternion = Rotation.from_euler("z", yaw_deg, degrees=True).as_quat().tolist()
        history.insert(
            StampedTransform(time_ms * MS, "odom", "base_link", (x_m, 0, 0, *quaternion))
        )
    return history


def make_ramp(start_ms, end_ms):
    return [(time_ms, time_ms / 1000, 0) for time_ms in range(start_ms, end_ms + 1, 20)]


def look_up(history, time_ms):
    """Return x in meters and the yaw in degrees."""
    matrix = history.interpolate_transform(time_ms * MS, 400 * MS)
    return matrix[0, 3], np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0]))


@pytest.mark.parametrize("late_times_ms", [[1010], [0], [1010, 1030, 1050, 1070, 1090, 1110]])
def test_insert_keeps_history_after_late_samples(late_times_ms):
    history = make_history(make_ramp(1000, 3000) + [(time_ms, 9, 0) for time_ms in late_times_ms])
    assert history.stamps_ns == sorted(history.stamps_ns)
    assert look_up(history, 2990)[0] == pytest.approx(2.99)
    assert look_up(history, late_times_ms[0])[0] == 9


def test_insert_clears_history_after_sustained_jump_back():
    history = make_history(make_ramp(1000, 5000) + make_ramp(1000, 1600))
    assert history.stamps_ns == [time_ms * MS for time_ms in range(1000, 1601, 20)]


def test_rewind_keeps_samples_that_arrived_after_the_jump():
    history = make_history(make_ramp(1000, 5000) + make_ramp(1000, 1040))
    history.rewind(1010 * MS)
    assert history.stamps_ns == [1000 * MS, 1020 * MS, 1040 * MS]


def test_slow_constant_transform_is_held_for_two_periods():
    history = make_history([(5000, 1, 0), (6000, 1, 0)])
    assert [look_up(history, time_ms)[0] for time_ms in (4000, 5500, 7900)] == [1, 1, 1]
    with pytest.raises(FrameError, match="ends before"):
        look_up(history, 8100)


def test_fast_constant_transform_is_not_extrapolated():
    with pytest.raises(FrameError, match="ends before"):
        look_up(make_history([(1000, 1, 0), (1020, 1, 0)]), 1030)


def make_mavros_samples(end_ms, last_attitude_ms=np.inf):
    """Return positions at 50 Hz with an attitude at 10 Hz that turns at 60°/s."""
    return [
        (time_ms, x_m, 0.06 * min(time_ms // 100 * 100, last_attitude_ms))
        for time_ms, x_m, _ in make_ramp(0, end_ms)
    ]


@pytest.mark.parametrize("time_ms", [510, 540, 575, 590, 600])
def test_repeated_attitude_is_interpolated_between_distinct_attitudes(time_ms):
    pose = look_up(make_history(make_mavros_samples(1000)), time_ms)
    assert pose == pytest.approx((time_ms / 1000, 0.06 * time_ms))


@pytest.mark.parametrize(("end_ms", "error_type"), [(580, FrameError), (15000, MissedPoseError)])
def test_repeated_attitude_without_successor_is_rejected(end_ms, error_type):
    history = make_history(make_mavros_samples(end_ms, last_attitude_ms=500))
    with pytest.raises(FrameError, match="is stale.*60.0°/s") as raised:
        look_up(history, end_ms - 10)
    assert raised.type is error_type


def test_constant_attitude_after_single_step_is_accepted():
    samples = [(time_ms, x_m, 30 * (time_ms > 100)) for time_ms, x_m, _ in make_ramp(0, 2000)]
    assert look_up(make_history(samples), 1990)[1] == pytest.approx(30)
