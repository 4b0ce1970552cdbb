"""Bags that contain another camera's calibration, or another robot's TF."""

import copy

import pytest

from mdsan_ros.messages.standard_msgs import make_header, make_quaternion
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.simulation.recording import INFO_TOPIC

from support.flights import (
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    run_mdsan,
    run_replay,
    write_messages,
)
from support.message_edits import edit_topic, replace_fields


def test_replay_uses_camera_info_of_another_camera_only_on_request(tmp_path, capsys):
    def move_to_rear_camera(message):
        header = make_header(ROSBAGS, message.time_ns, "rear_optical")
        return [replace_fields(message, header=header)._replace(topic="/rear/camera_info")]

    messages = edit_topic(INFO_TOPIC, move_to_rear_camera)(get_default_messages())
    bag = write_messages(messages, tmp_path / "bag")
    assert run_mdsan("replay", bag, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "another camera's" in line
    assert "--camera-info" in line
    rows = run_replay(bag, tmp_path / "out", "--camera-info", "/rear/camera_info")
    assert_estimates_match_truth(rows, make_world())


def generate_two_robot_messages(camera_namespace):
    """Yield the flight with its TF in /uav1, and other poses of the same frames in /uav2."""
    for message in get_default_messages():
        namespace = "/uav1" if message.topic.startswith("/tf") else camera_namespace
        yield message._replace(topic=namespace + message.topic)
        if message.topic == "/tf":
            other = copy.deepcopy(message)._replace(topic="/uav2/tf")
            for stamped in other.content.transforms:
                stamped.transform.rotation = make_quaternion(ROSBAGS, None)
            yield other


@pytest.mark.parametrize("camera_namespace", ["/uav1", ""])
def test_replay_uses_only_tf_of_camera_namespace(camera_namespace, tmp_path, capsys):
    bag = write_messages(generate_two_robot_messages(camera_namespace), tmp_path / "bag")
    if camera_namespace:
        assert_estimates_match_truth(run_replay(bag, tmp_path / "out"), make_world())
    else:
        assert run_mdsan("replay", bag, "--out", tmp_path / "out") == 1
        assert "several TF trees" in capsys.readouterr().err
