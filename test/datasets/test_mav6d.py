"""The MAV6D reader, on generated directories in the published layout."""

import dataclasses
import json

import cv2
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from mdsan_ros.datasets.mav6d import BOX_CENTER_M, CAMERA_FROM_VICON, make_camera
from mdsan_ros.errors import MdsanError
from mdsan_ros.io.bag.reader import deserialize_record
from mdsan_ros.messages.from_ros import parse_target_state
from mdsan_ros.replay.source import open_recording
from mdsan_ros.simulation.recording import IMAGE_TOPIC
from mdsan_ros.simulation.trajectories import LINK_FROM_OPTICAL, Trajectory

from support.flights import SIZE_M, make_world, run_mdsan

FRAME_PERIOD_NS = 50_000_000


def make_mav6d_world():
    """Return a world with MAV6D's fixed camera at 640×360, and a target that crosses its view."""
    vicon_from_camera = np.linalg.inv(CAMERA_FROM_VICON)
    camera_m, rotation = vicon_from_camera[:3, 3], vicon_from_camera[:3, :3]
    gimbal_angles = Rotation.from_matrix(rotation @ LINK_FROM_OPTICAL.T).as_euler("ZYX")
    times_s = np.linspace(-1, 3, 9)
    yaws_rad = np.zeros_like(times_s)
    target_in_camera_m = np.outer(times_s, [0.5, 0, 0]) + [0, 0.2, 5]
    world = make_world(camera=make_camera(640, 360))
    flight = dataclasses.replace(
        world.flight,
        observer=Trajectory(times_s, np.tile(camera_m, (9, 1)), yaws_rad),
        targets=[Trajectory(times_s, camera_m + target_in_camera_m @ rotation.T, yaws_rad)],
        gimbal=CubicSpline(times_s, np.tile(gimbal_angles, (9, 1))),
    )
    return dataclasses.replace(world, flight=flight)


@pytest.fixture(scope="module")
def drone_directory(tmp_path_factory):
    """One sequence named by frame index and one named by stamp."""
    world = make_mav6d_world()
    root = tmp_path_factory.mktemp("MAV6D") / "phantom4"
    for sequence, first, step in (
        ("01/01", 0, 1),
        ("01/02", 1_650_000_000 * 10**9, FRAME_PERIOD_NS),
    ):
        for directory in ("JPEGImages", "labels"):
            (root / directory / sequence).mkdir(parents=True)
        for index in range(20):
            name, time_s = f"{sequence}/{first + index * step}", index / 20
            cv2.imwrite(str(root / f"JPEGImages/{name}.jpg"), world.render(time_s)[0])
            label = [
                *[0] * 9,
                *world.flight.targets[0].position_m(time_s) - BOX_CENTER_M,
                0,
                0,
                0,
                1,
            ]
            (root / f"labels/{name}.txt").write_text(" ".join(map(str, label)) + "\r\n")
    return root


def test_evaluate_reports_position_error_and_no_velocity_error(drone_directory, tmp_path):
    dataset = drone_directory.parent
    assert run_mdsan("evaluate", dataset, "--out", tmp_path, "--target-size", SIZE_M) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())["mdsan"]
    assert (metrics["frames_with_truth"], metrics["ave_mps"]) == (40, None)
    assert metrics["coverage"] >= 0.85
    assert metrics["ade_m"] < 0.6
    assert metrics["false_tracks_per_frame"] == 0


@pytest.mark.parametrize("units_per_second", [1, 10**9])
def test_open_recording_uses_label_stamps_and_box_center(units_per_second, tmp_path):
    for directory in ("JPEGImages", "labels"):
        (tmp_path / directory).mkdir()
    stamps_s = 1_650_000_000 + np.array([0, 0.031, 0.15])
    quaternion = Rotation.from_euler("z", 90, degrees=True).as_quat()
    for index, stamp_s in enumerate(stamps_s):
        cv2.imwrite(str(tmp_path / f"JPEGImages/{index}.jpg"), np.zeros((36, 64), np.uint8))
        camera_stamp, drone_stamp = units_per_second * np.array([stamp_s, stamp_s + 0.004])
        label = [camera_stamp, *[0] * 7, drone_stamp, 1, 2, 3, *quaternion]
        np.savetxt(tmp_path / f"labels/{index}.txt", [label])
    bag = open_recording(tmp_path)
    actual_s = [record.time_ns / 1e9 for record in bag.read_records({IMAGE_TOPIC})]
    np.testing.assert_allclose(actual_s, stamps_s, rtol=0, atol=1e-5)
    truth = parse_target_state(deserialize_record(next(bag.read_records({"/ground_truth/target"}))))
    np.testing.assert_allclose(truth.position_m, [0.99, 1.99, 2.945])
    assert truth.stamp_ns / 1e9 - stamps_s[0] == pytest.approx(0.004, abs=1e-5)


def test_open_recording_selects_one_sequence(drone_directory):
    assert open_recording(drone_directory / "JPEGImages/01/01").counts[IMAGE_TOPIC] == 20


def test_open_recording_selects_and_sorts_frames_of_split_list(drone_directory):
    split_path = drone_directory / "test.txt"
    text = "\ufeffTest\r\n/data/JPEGImages/01/01/10.jpg\r\n\r\nD:\\x\\01\\01\\9.JPG\r\n"
    split_path.write_bytes(text.encode())
    first, second = open_recording(split_path).read_records({IMAGE_TOPIC})
    assert second.time_ns - first.time_ns == FRAME_PERIOD_NS


def test_open_recording_rejects_unknown_frame_in_split_list(drone_directory):
    (drone_directory / "val.txt").write_text("01/01/99.jpg")
    with pytest.raises(MdsanError, match="line 1: the dataset has no '01/01/99.jpg'"):
        open_recording(drone_directory / "val.txt")
