import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from mdsan_ros.errors import FrameError, MissedPoseError
from mdsan_ros.geometry.transform_buffer import TransformBuffer
from mdsan_ros.geometry.transform_history import StampedTransform
from mdsan_ros.timestamps import SECOND_NS

IDENTITY = (0, 0, 0, 0, 0, 0, 1)


def make_buffer(samples):
    """Return a buffer with (stamp_ns, values) samples of base_link in odom."""
    buffer = TransformBuffer()
    for stamp_ns, values in samples:
        buffer.set_transform(StampedTransform(stamp_ns, "odom", "base_link", values))
    return buffer


@pytest.mark.parametrize("seed", range(20))
def test_lookup_transform_matches_scipy_slerp_for_either_quaternion_sign(seed):
    rng = np.random.default_rng(seed)
    rotations, positions = Rotation.random(2, rng), rng.normal(size=(2, 3))
    buffer = make_buffer(
        (1000 * index, (*positions[index], *rotations[index].as_quat() * rng.choice([-1, 1])))
        for index in rng.permutation(2).tolist()
    )
    matrix = buffer.lookup_transform("odom", "base_link", 300, SECOND_NS)
    np.testing.assert_allclose(matrix[:3, :3], Slerp([0, 1], rotations)(0.3).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(matrix[:3, 3], [0.7, 0.3] @ positions)


@pytest.mark.parametrize(
    ("time_ms", "error_type", "expected_message"),
    [
        (50, MissedPoseError, "starts after the image's stamp 0.050000000 s, by 0.050 s"),
        (500, MissedPoseError, "gap between samples is 0.700 s, and max_pose_gap is 0.4 s"),
        (970, FrameError, "ends before the image's stamp 0.970000000 s, by 0.070 s"),
    ],
)
def test_lookup_transform_rejects_stamp_without_valid_samples(
    time_ms, error_type, expected_message
):
    valid_samples = [(ms * 10**6, (ms, *IDENTITY[1:])) for ms in (100, 200, 900)]
    invalid_samples = [(500 * 10**6, (np.nan, *IDENTITY[1:])), (500 * 10**6, (0,) * 7)]
    buffer = make_buffer(valid_samples + invalid_samples)
    with pytest.raises(FrameError, match=expected_message) as raised:
        buffer.lookup_transform("odom", "base_link", time_ms * 10**6, max_gap_ns=400 * 10**6)
    assert raised.type is error_type


@pytest.mark.parametrize(("max_stamp_ns", "expected_x"), [(150, 1.5), (900, 2.0)])
def test_lookup_latest_transform_stops_at_the_newest_sample(max_stamp_ns, expected_x):
    buffer = make_buffer([(100, (1, *IDENTITY[1:])), (200, (2, *IDENTITY[1:]))])
    matrix = buffer.lookup_latest_transform("odom", "base_link", max_stamp_ns, SECOND_NS)
    assert matrix[0, 3] == pytest.approx(expected_x)


@pytest.mark.parametrize("seed", range(10))
def test_lookup_transform_chains_edges_across_branches(seed):
    rng, buffer, root_from_frame = np.random.default_rng(seed), TransformBuffer(), [np.eye(4)]
    for child in range(1, 8):
        parent, rotation, position = rng.integers(child), Rotation.random(None, rng), rng.random(3)
        values = (*position, *rotation.as_quat())
        buffer.set_transform_static(StampedTransform(0, f"f{parent}", f"f{child}", values))
        parent_from_child = np.eye(4)
        parent_from_child[:3] = np.column_stack([rotation.as_matrix(), position])
        root_from_frame.append(root_from_frame[parent] @ parent_from_child)
    expected = np.linalg.solve(root_from_frame[6], root_from_frame[7])
    np.testing.assert_allclose(buffer.lookup_transform("f6", "f7", 0, 0), expected, atol=1e-9)


def test_set_transform_evicts_old_samples_and_stale_frames():
    buffer = TransformBuffer()
    for second in range(1, 600):
        for frame in ("base_link", f"object_{second}"):
            buffer.set_transform(StampedTransform(second * SECOND_NS, "odom", frame, IDENTITY))
    assert len(buffer.edges) <= 256
    assert len(buffer.edges["base_link"].stamps_ns) == 11
