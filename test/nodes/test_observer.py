"""The outputs of the three observer nodes."""

from threading import Event
from unittest.mock import Mock

import numpy as np

from mdsan_ros.geometry.transform_buffer import TransformBuffer
from mdsan_ros.io.calibration import write_calibration
from mdsan_ros.messages import outputs
from mdsan_ros.messages.from_ros import parse_stamp, parse_transforms, parse_vector
from mdsan_ros.messages.topics import IMAGE_TYPES, OBSERVER_TOPICS
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.nodes.launch_plan import OBSERVER_NODES
from mdsan_ros.simulation.recording import IMAGE_TOPIC, START_NS, Message, generate_messages
from mdsan_ros.simulation.world import make_camera
from mdsan_ros.timestamps import SECOND_NS, to_seconds

from support import message_edits as edits
from support.flights import (
    SIZE_M,
    add_yaw_oscillation,
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    run_replay,
    write_messages,
)
from support.harness import run_nodes_in_process, to_estimate_rows, wait_until


def run_pipeline(client, messages, best_effort=False, **options):
    with run_nodes_in_process(**options) as detector:
        client.connect(messages, best_effort)
        client.play_lossless(messages, detector)


def play_frame_by_frame(client, messages, targets):
    """Publish each image after the previous one's output, so that overload drops none."""
    image_count = 0
    for message in messages:
        if message.type in IMAGE_TYPES:
            wait_until(lambda expected_count=image_count: len(targets) == expected_count)
            image_count += 1
        client.publish(message.to_record())
    wait_until(lambda: len(targets) == image_count)


def replay_default_messages(directory, *options):
    bag = write_messages(get_default_messages(), directory / "bag")
    return run_replay(bag, directory / "out", *options)


def test_node_processes_match_replay_and_exit_cleanly(client, processes, tmp_path):
    messages, targets = get_default_messages(), client.subscribe("/targets")
    processes.start()
    client.connect(messages)
    play_frame_by_frame(client, messages, targets)

    expected = replay_default_messages(tmp_path)
    assert_estimates_match_truth(expected, make_world())
    np.testing.assert_allclose(to_estimate_rows(targets), expected, atol=1e-4)
    for name in OBSERVER_NODES:
        assert processes.interrupt(name) == 0
        assert "Traceback" not in processes.read_log(name)


def test_nodes_match_replay_with_baseline_estimator(client, tmp_path):
    targets = client.subscribe("/targets")
    run_pipeline(client, get_default_messages(), estimator="bearing-angle")
    expected = replay_default_messages(tmp_path, "--estimator", "bearing-angle")
    assert len(expected) >= 30
    np.testing.assert_allclose(to_estimate_rows(targets), expected, atol=1e-4)


def test_nodes_publish_every_output_in_namespace(client):
    received = {
        topic: client.subscribe(topic if topic == "/tf" else f"/uav1/{topic}")
        for topic in OBSERVER_TOPICS
    }
    run_pipeline(client, get_default_messages(), namespace="/uav1", publish_target_frames=True)
    latest = {topic: messages[-1] for topic, messages in received.items()}

    (target,), odometry = latest["targets"].targets, latest["target_odometry"]
    assert latest["targets"].header.frame_id == odometry.header.frame_id == "uav1/observer"
    assert (target.size, target.size_source, target.measured) == (SIZE_M, target.SIZE_GIVEN, True)
    assert odometry.pose.pose.position == target.position
    assert odometry.twist.twist.linear == target.velocity
    assert odometry.pose.pose.orientation.w == 1
    assert odometry.pose.covariance[0] == target.covariance[0]
    assert odometry.twist.covariance[0] == target.covariance[21]
    assert min(odometry.pose.covariance[21::7]) >= 1e6

    (detection,) = latest["detections"].detections
    assert (detection.id, detection.results[0].hypothesis.class_id) == ("1", "drone")
    assert (latest["overlay"].width, latest["overlay"].encoding) == (640, "bgr8")
    marker_names = {marker.ns for marker in latest["markers"].markers}
    assert marker_names == {"target", "label", "velocity", "covariance", "trail"}

    buffer, stamp_ns = TransformBuffer(), parse_stamp(odometry)
    buffer.set_transform_static(*parse_transforms(get_default_messages()[0].content))
    for message in received["/tf"]:
        for transform in parse_transforms(message):
            buffer.set_transform(transform)
    odom_from_target = buffer.lookup_transform("odom", odometry.child_frame_id, stamp_ns, SECOND_NS)
    observer_m = make_world().flight.observer.position_m(to_seconds(stamp_ns - START_NS))
    expected_m = observer_m + parse_vector(target.position)
    np.testing.assert_allclose(odom_from_target[:3, 3], expected_m, atol=0.01)
    world_odometry = latest["world_odometry"]
    assert world_odometry.header.frame_id == "odom"
    assert world_odometry.pose.pose.position == latest["world_targets"].targets[0].position
    np.testing.assert_allclose(
        parse_vector(world_odometry.pose.pose.position), expected_m, atol=0.01
    )
    np.testing.assert_allclose(odom_from_target[:3, :3], np.eye(3), atol=1e-6)


def test_nodes_skip_visualization_without_subscribers(client, monkeypatch):
    draw_overlay, update_markers = Mock(return_value=np.zeros((1, 1))), Mock(return_value=[])
    monkeypatch.setattr(outputs, "draw_overlay", draw_overlay)
    monkeypatch.setattr(outputs.MarkerScene, "update", update_markers)
    targets = client.subscribe("/targets")
    run_pipeline(client, get_default_messages())
    assert_estimates_match_truth(to_estimate_rows(targets), make_world())
    draw_overlay.assert_not_called()
    update_markers.assert_not_called()


def test_nodes_track_external_detections_of_drone_class(client):
    world, targets = make_world(), client.subscribe("/targets")

    def add_detections(message):
        box = world.render(edits.get_time_s(message))[1][0]
        detections = [
            edits.make_detection(box + np.array([150, 0, 0, 0]), person=0.95),
            edits.make_detection(box, drone=0.8),
            edits.make_detection(box - np.array([150, 0, 0, 0]), bird=0.02),
        ]
        if edits.get_time_s(message) < 0.2:
            del detections[1]
        content = ROSBAGS.Detection2DArray(header=message.content.header, detections=detections)
        return [message, Message("/boxes", message.time_ns, content)]

    edit = edits.chain_edits(
        edits.edit_topic(IMAGE_TOPIC, add_detections), edits.delay_topic("/boxes", 0.05)
    )
    run_pipeline(client, edit(get_default_messages()), boxes_topic="/boxes")
    assert_estimates_match_truth(to_estimate_rows(targets), world)


def test_detector_node_reads_pending_poses_before_each_image(client):
    """A blocked executor leaves 0.9 s of poses and 4 images, 0.2 s apart, in the DDS queues."""
    messages = [m for m in generate_messages(make_world(), rate_hz=5) if edits.get_time_s(m) < 0.9]
    messages = list(edits.drop_topic(IMAGE_TOPIC, end_s=0.1)(messages))
    tracks, is_blocked, is_published = client.subscribe("/tracks"), Event(), Event()
    with run_nodes_in_process() as detector:
        client.connect(messages)
        detector.executor.create_task(lambda: is_blocked.set() or is_published.wait(20))
        assert is_blocked.wait(20)
        client.play(messages, speed=2)
        is_published.set()
        wait_until(lambda: len(tracks) == 4)
    assert [message.fault for message in tracks] == [""] * 4


def test_detector_node_reports_frozen_camera(client):
    messages = list(generate_messages(add_yaw_oscillation(make_world())))
    first = next(message for message in messages if message.topic == IMAGE_TOPIC)
    freeze = edits.edit_topic(
        IMAGE_TOPIC, lambda message: [edits.replace_fields(message, data=first.content.data)]
    )
    with run_nodes_in_process() as detector:
        client.connect(messages)
        client.play_lossless(list(freeze(messages)), detector)
        wait_until(lambda: "the camera is frozen" in client.get_diagnostic_text("/detector"))


def test_detector_node_prefers_calibration_file_to_camera_info(client, tmp_path):
    write_calibration(tmp_path / "camera.yaml", make_world().camera)
    messages = list(edits.set_camera_info(k=np.zeros(9), p=np.zeros(12))(get_default_messages()))
    targets = client.subscribe("/targets")
    run_pipeline(client, messages, calibration=tmp_path / "camera.yaml")
    assert_estimates_match_truth(to_estimate_rows(targets), make_world())


def test_detector_node_receives_best_effort_camera(client):
    targets = client.subscribe("/targets")
    run_pipeline(client, get_default_messages(), best_effort=True)
    assert_estimates_match_truth(to_estimate_rows(targets), make_world())


def test_detector_node_receives_every_3_mb_image_of_reliable_camera(client, processes):
    world, targets = make_world(camera=make_camera(1280, 800)), client.subscribe("/targets")
    messages = list(edits.convert_to_raw()(generate_messages(world, rate_hz=10)))
    processes.start(image=edits.RAW_TOPIC)
    client.connect(messages)
    client.play(messages, speed=0.15)  # so slowly that only transport can lose an image
    wait_until(lambda: client.get_diagnostic_values("/detector")["received"] == "15")
    assert_estimates_match_truth(to_estimate_rows(targets), world, min_frame_count=8)
