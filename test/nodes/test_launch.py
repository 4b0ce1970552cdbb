"""The launch files, where `ros2 launch` is installed."""

import psutil
import pytest

from mdsan_ros.simulation.recording import IMAGE_TOPIC

from support import synthetic_rgbt
from support.flights import (
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    write_messages,
)
from support.harness import to_estimate_rows, wait_until

pytest.importorskip("launch_ros", reason="launch_ros is not installed: source a ROS 2 distribution")


def start_launch(processes, *arguments, launch_file="observer.launch.py"):
    return processes.run("launch", "ros2", "launch", "mdsan_ros", launch_file, *arguments)


def test_launch_plays_bag_in_namespace_with_argument_overriding_file(client, processes, tmp_path):
    bag = write_messages(get_default_messages(), tmp_path / "bag")
    params_file = tmp_path / "parameters.yaml"
    params_file.write_text(
        "/**:\n  ros__parameters:\n    target_size: 2\n    publish_target_frames: true"
    )
    targets, tf_messages = client.subscribe("/uav1/targets"), client.subscribe("/tf")
    arguments = [f"bag:={bag}", "namespace:=uav1", f"params_file:={params_file}", "laps:=3"]
    assert start_launch(processes, *arguments, "target_size:=0.45", "rate:=0.25").wait(60) == 0

    # Each loop starts a new track. DDS discovery may last for the first loop.
    rows = to_estimate_rows(targets)
    track_ids = set(rows[:, 1].astype(int))
    assert len(track_ids) in (2, 3)
    assert_estimates_match_truth(rows, make_world(), track_count=len(track_ids))
    frames = {stamped.child_frame_id for message in tf_messages for stamped in message.transforms}
    assert f"uav1/target_{max(track_ids)}" in frames
    assert "Traceback" not in processes.read_log("launch")
    assert "[ERROR]" not in processes.read_log("launch")


def test_launch_plays_demo_and_respawns_killed_node(client, processes):
    targets = client.subscribe("/targets")
    get_children = psutil.Process(start_launch(processes, "demo:=true").pid).children
    wait_until(lambda: len(to_estimate_rows(targets)) > 10, 60)
    detector = next(
        child for child in get_children() if "mdsan_ros/detector" in " ".join(child.cmdline())
    )
    detector.kill()
    wait_until(lambda: detector not in get_children())
    wait_until(lambda: processes.read_log("launch").count(f"subscribed to {IMAGE_TOPIC}") == 2, 30)
    targets.clear()
    wait_until(lambda: len(to_estimate_rows(targets)) > 10, 30)
    assert processes.interrupt("launch") == 0
    assert "Traceback" not in processes.read_log("launch")


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ("bag:=nowhere", "nowhere does not exist"),
        ("target_size:=big", "'target_size' must be"),
        ("models:=nowhere", ".onnx is missing"),
    ],
)
def test_launch_fails_on_invalid_argument(argument, expected_message, processes):
    assert start_launch(processes, argument).wait(60) != 0
    assert expected_message in processes.read_log("launch")
    assert "Traceback" not in processes.read_log("launch")


def test_segmentation_launch_runs_only_segmentation_node(client, processes, tmp_path):
    bag = write_messages(synthetic_rgbt.make_messages(2), tmp_path / "bag")
    labels = client.subscribe("/uav1/segmentation/labels")
    homography = "thermal_homography:=2,0,0,0,2,0,0,0,1"
    arguments = [f"bag:={bag}", "namespace:=uav1", "laps:=2", homography]
    assert start_launch(processes, *arguments, launch_file="segmentation.launch.py").wait(60) == 0
    assert synthetic_rgbt.PERSON_ID in labels[-1].data
    assert set(client.statuses) == {"/uav1/segmentation"}
    assert "segmenting from RGB and thermal" in client.get_diagnostic_text("/uav1/segmentation")
    assert "Traceback" not in processes.read_log("launch")


def test_observer_launch_adds_segmentation_node(client, processes):
    targets, labels = client.subscribe("/targets"), client.subscribe("/segmentation/labels")
    start_launch(processes, "demo:=true", "segmentation:=true")
    wait_until(lambda: len(to_estimate_rows(targets)) > 10 and len(labels) > 10, 60)
    assert processes.interrupt("launch") == 0
    assert "Traceback" not in processes.read_log("launch")
