"""Parameter files, parameter changes and resets of running nodes."""

import pytest
from rcl_interfaces.srv import GetParameters

from mdsan_ros.errors import EXIT_MISCONFIGURED
from mdsan_ros.messages.from_ros import parse_stamp
from mdsan_ros.nodes.launch_plan import OBSERVER_NODES

from support.flights import get_default_messages
from support.harness import run_nodes_in_process, wait_until, wait_until_steady
from support.message_edits import get_time_s

SHARED_FILE = "/**: {ros__parameters: {wheel_radius: 0.1, planner: {threads: 99}}}\n"


def play_interval(client, detector, start_s, end_s):
    messages = [m for m in get_default_messages() if start_s <= get_time_s(m) < end_s]
    client.play_lossless(messages, detector)
    wait_until_steady(lambda: sum(map(len, client.received.values())))


def get_target_size(client, node_name):
    response = client.call_service(
        GetParameters, f"/{node_name}/get_parameters", names=["target_size"]
    )
    return response.values[0].double_value or response.values[0].integer_value


def test_parameter_set_on_one_node_applies_to_the_pipeline(client):
    targets, world = client.subscribe("/targets"), client.subscribe("/world_targets")
    with run_nodes_in_process() as detector:
        client.connect(get_default_messages())
        play_interval(client, detector, 0, 0.8)
        range_m = world[-1].targets[0].range
        assert client.set_parameter("bearing_angle", "target_id", 7).successful
        assert client.set_parameter("detector", "target_size", 1).successful
        wait_until(lambda: all(get_target_size(client, name) == 1 for name in OBSERVER_NODES))
        play_interval(client, detector, 0.8, 2)
    assert targets[-1].targets[0].size == pytest.approx(1, rel=0.05)
    assert world[-1].targets[0].range == pytest.approx(range_m / 0.45, rel=0.2)
    assert world[-1].main_target_id == 0


def test_set_parameter_validates_value_and_updates_synchronizer(client):
    tracks = client.subscribe("/tracks")
    with run_nodes_in_process() as detector:
        client.connect(get_default_messages())
        assert "from 0 to 20 m" in client.set_parameter("mdsan", "target_size", -1.0).reason
        assert not client.set_parameter("detector", "provider", "cpu").successful
        for name, value in [("min_score", 0.6), ("target_size_sigma", 0.1), ("time_offset", -4)]:
            assert client.set_parameter("detector", name, value).successful
        play_interval(client, detector, 0, 0.3)
    assert (detector.parameters.min_score, detector.parameters.target_size) == (0.6, 0.45)
    assert "starts after the image's stamp" in tracks[-1].fault


def test_reset_restarts_tracks(client):
    tracks, targets = client.subscribe("/tracks"), client.subscribe("/targets")
    with run_nodes_in_process() as detector:
        client.connect(get_default_messages())
        play_interval(client, detector, 0, 0.7)
        assert tracks[-1].tracks
        reset_s = parse_stamp(tracks[-1]) / 1e9
        for name in OBSERVER_NODES:
            client.reset_node(name)
        play_interval(client, detector, 0.7, 2)
    (track,), (target,) = tracks[-1].tracks, targets[-1].targets
    assert track.born.sec + track.born.nanosec / 1e9 > reset_s
    assert target.id == track.id


def test_node_accepts_foreign_keys_only_under_wildcard(processes, tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(SHARED_FILE + "/mdsan: {ros__parameters: {target_sise: 1.0}}\n")
    processes.start("bearing_angle", "mdsan", extra_arguments=["--params-file", path])
    wait_until(lambda: "subscribed to" in processes.read_log("bearing_angle"))
    assert processes.running["mdsan"].wait(20) == EXIT_MISCONFIGURED
    assert "unknown parameter 'target_sise'" in processes.read_log("mdsan")
