"""The output messages, serialized and parsed again."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.messages import from_ros
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.outputs import ObserverOutputs
from mdsan_ros.messages.standard_msgs import make_image
from mdsan_ros.messages.topics import OBSERVER_TOPICS
from mdsan_ros.messages.typestore import (
    ROSBAGS,
    deserialize_message,
    serialize_message,
)
from mdsan_ros.observations import Bearing, BearingMeasurement, SizeSource, Target, Track, View
from mdsan_ros.observer import Result

RNG = np.random.default_rng(0)
STAMP_NS = 12_345_678_901
IMAGE = np.zeros((48, 64, 3), np.uint8)
COVARIANCE = np.cov(RNG.normal(size=(6, 20)))
VIEW = View(
    Camera(64, 48, 50.0, 51.0, 31.5, 23.5, "equidistant", (0.1, 0.01, 0.0, 0.0)),
    CameraPose(Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix(), RNG.random(3), "map", "optical"),
)
FRAME = Frame(
    STAMP_NS, from_ros.parse_image(make_image(ROSBAGS, STAMP_NS, "camera", IMAGE)), VIEW, "", None
)
CROP = RNG.integers(256, size=(64, 64, 3), dtype=np.uint8)
TRACKS = [
    Track(1, 10_000_000_001, np.array([20.0, 30, 8, 4]), 0.8, True, False, CROP),
    Track(2, 11_000_000_002, np.array([60.0, 10, 9, 5]), 0.6, False, True, None),
]
MEASUREMENT = BearingMeasurement(RNG.random(3), 0.05, RNG.random((2, 3)))
BEARINGS = [
    Bearing(TRACKS[0], MEASUREMENT, RNG.random(6), COVARIANCE, 0.4, 0.1),
    Bearing(TRACKS[1], None, RNG.random(6), COVARIANCE, size_m=None),
]
TARGET = Target(1, RNG.random(3), RNG.random(3), COVARIANCE, 0.45, 0.02, SizeSource.LEARNED, True)
MAIN_TARGET = dataclasses.replace(
    TARGET,
    score=0.8,
    age_s=2.5,
    coast_time_s=0.25,
    is_main=True,
    world_position_m=RNG.random(3),
    world_velocity_mps=RNG.random(3),
    world_covariance=2 * COVARIANCE,
)
RESULT = Result(TRACKS, BEARINGS, [MAIN_TARGET], RNG.random(3))


def build_messages(frame=FRAME, outputs=None, result=RESULT):
    """Return the frame's last message on each topic, after a round trip through CDR."""
    pairs = (outputs or ObserverOutputs(ROSBAGS)).build_frame_messages(frame, IMAGE, result)
    return {
        topic: deserialize_message(serialize_message(message), OBSERVER_TOPICS[topic])
        for topic, message in pairs
    }


def assert_dataclasses_equal(actual, expected):
    np.testing.assert_equal(
        [dataclasses.asdict(item) for item in actual],
        [dataclasses.asdict(item) for item in expected],
    )


def test_factory_rejects_unknown_field():
    with pytest.raises(TypeError, match="size_sgima"):
        ROSBAGS.Target(size_sgima=0.1)


def test_track_array_round_trip_preserves_tracks_and_view():
    message = build_messages()["tracks"]
    assert_dataclasses_equal(from_ros.parse_tracks(message), TRACKS)
    view = from_ros.parse_view(message)
    assert view.camera == VIEW.camera
    assert (view.pose.world_frame, view.pose.camera_frame) == ("map", "optical")
    np.testing.assert_array_equal(view.pose.position_m, VIEW.pose.position_m)
    np.testing.assert_allclose(view.pose.world_from_camera, VIEW.pose.world_from_camera)


def test_bearing_array_round_trip_preserves_bearings():
    parsed = from_ros.parse_bearing_array(build_messages()["bearings"])
    assert (parsed.stamp_ns, parsed.world_frame) == (STAMP_NS, "map")
    np.testing.assert_array_equal(parsed.observer_position_m, RESULT.observer_position_m)
    assert_dataclasses_equal(parsed.bearings, BEARINGS)


def test_target_array_round_trip_preserves_targets():
    assert_dataclasses_equal(from_ros.parse_targets(build_messages()["targets"]), [TARGET])


@pytest.mark.parametrize(("frame", "expected_frame"), [("map", "map"), ("odom_ned", "odom_enu")])
def test_world_outputs_contain_world_state_in_z_up_frame(frame, expected_frame):
    view = View(VIEW.camera, dataclasses.replace(VIEW.pose, world_frame=frame))
    messages = build_messages(dataclasses.replace(FRAME, view=view))
    array, state = (
        messages["world_targets"],
        from_ros.parse_target_state(messages["world_odometry"]),
    )
    (target,) = array.targets
    assert array.header.frame_id == state.frame_id == expected_frame
    assert (array.main_target_id, array.has_position) == (1, True)
    assert (target.score, target.age, target.time_since_measurement) == (0.8, 2.5, 0.25)
    assert (target.range, target.range_rate) == (TARGET.range_m, TARGET.range_rate_mps)
    np.testing.assert_array_equal(target.covariance, 2 * COVARIANCE.ravel())
    for position_m in (from_ros.parse_vector(target.position), state.position_m):
        np.testing.assert_array_equal(position_m, MAIN_TARGET.world_position_m)
    for velocity_mps in (from_ros.parse_vector(target.velocity), state.velocity_mps):
        np.testing.assert_array_equal(velocity_mps, MAIN_TARGET.world_velocity_mps)


def test_outputs_without_position_or_main_target_have_no_odometry():
    messages = build_messages(result=Result(TRACKS, BEARINGS, [TARGET], None))
    assert not messages.keys() & {"target_odometry", "world_odometry"}
    array = messages["world_targets"]
    assert (array.main_target_id, array.has_position) == (0, False)
    assert np.isnan(array.targets[0].position.x)
    assert array.targets[0].range == TARGET.range_m


def test_frame_without_view_yields_only_detector_outputs_with_the_reason():
    messages = build_messages(dataclasses.replace(FRAME, view=None, view_error="no pose at 12 s"))
    assert messages.keys() == {"tracks", "detections", "overlay"}
    with pytest.raises(FrameError, match="^no pose at 12 s$"):
        from_ros.parse_view(messages["tracks"])


def test_optional_outputs_are_built_only_if_requested():
    assert build_messages().keys() == OBSERVER_TOPICS.keys()
    outputs = ObserverOutputs(ROSBAGS, is_requested=lambda topic: False)
    assert build_messages(outputs=outputs).keys() == {"tracks", "bearings", "targets", "/tf"}


def test_covariance_marker_is_the_two_sigma_ellipsoid():
    (marker,) = [
        marker for marker in build_messages()["markers"].markers if marker.ns == "covariance"
    ]
    quaternion = marker.pose.orientation
    axes = Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w]).as_matrix()
    sigmas = from_ros.parse_vector(marker.scale) / 4
    np.testing.assert_allclose(axes @ np.diag(sigmas**2) @ axes.T, COVARIANCE[:3, :3])


@pytest.mark.parametrize(("offset_ns", "expected_count"), [(10**8, 1), (10**9, 0)])
def test_truth_marker_requires_a_recent_sample(offset_ns, expected_count):
    outputs = ObserverOutputs(ROSBAGS)
    outputs.add_ground_truth(from_ros.TargetState(STAMP_NS - offset_ns, "map", *np.ones((2, 3))))
    markers = build_messages(outputs=outputs)["markers"].markers
    frame_ids = [marker.header.frame_id for marker in markers if marker.ns == "truth"]
    assert frame_ids == ["map"] * expected_count
