"""The `segmentation` node."""

import pytest
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile

from mdsan_ros.messages.from_ros import parse_image, parse_stamp
from mdsan_ros.nodes.segmentation import SegmentationNode
from mdsan_ros.simulation.recording import START_NS
from mdsan_ros.timestamps import SECOND_NS, to_seconds

from support.harness import make_ros_arguments, spin_in_thread, wait_until
from support.synthetic_rgbt import (
    PERSON_ID,
    RGB_TOPIC,
    THERMAL_TOPIC,
    compute_person_iou,
    make_messages,
)

NODE_NAME = "/segmentation"
MIN_PERSON_IOU = 0.55


@pytest.fixture
def labels(client):
    """Run the node, and return the list that collects its label images."""
    homography = "[2.0, 0.0, 0.5, 0.0, 2.0, 0.5, 0.0, 0.0, 1.0]"
    arguments = make_ros_arguments(RGB_TOPIC, thermal_homography=homography)
    rclpy.init(args=[*arguments, "-r", f"thermal:={THERMAL_TOPIC}"])
    with spin_in_thread([SegmentationNode()]):
        received = client.subscribe("/segmentation/labels")
        client.connect(make_messages(0.2), nodes=[NODE_NAME])
        yield received


def play_and_score(client, labels, messages):
    """Return the IoU of the person in the last label image."""
    client.play(messages)
    end_ns = messages[-1].time_ns
    wait_until(lambda: labels and abs(parse_stamp(labels[-1]) - end_ns) < SECOND_NS / 5)
    last = parse_image(labels[-1])
    assert (labels[-1].encoding, last.frame_id) == ("mono8", "rgb_optical")
    return compute_person_iou(last.decode_thermal(), to_seconds(last.stamp_ns - START_NS))


def test_node_publishes_all_outputs_on_every_loop_of_a_bag(client, labels):
    latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    classes = client.subscribe("/segmentation/classes", qos=latched_qos)
    overlays, messages = client.subscribe("/segmentation/overlay"), make_messages(1.5)
    for _ in range(2):
        labels.clear()
        assert play_and_score(client, labels, messages) > MIN_PERSON_IOU
    rgb_stamps_ns = {message.time_ns for message in messages if message.topic == RGB_TOPIC}
    assert set(map(parse_stamp, labels)) <= rgb_stamps_ns
    assert wait_until(lambda: classes)[0].class_map[PERSON_ID].class_name == "person"
    assert wait_until(lambda: overlays)[-1].encoding == "bgr8"
    assert "absent" not in client.get_diagnostic_text(NODE_NAME)


def test_node_continues_with_one_camera_and_reports_the_other(client, labels):
    def wait_for_diagnostic(text):
        wait_until(lambda: text in client.get_diagnostic_text(NODE_NAME))

    play_and_score(client, labels, make_messages(1.5, thermal_hz=0))
    wait_for_diagnostic(f"matching stamp on {THERMAL_TOPIC}, which has 1 publisher(s)")
    thermal_only = make_messages(1.5, rgb_hz=0, start_s=1.5)
    assert play_and_score(client, labels, thermal_only) > MIN_PERSON_IOU
    wait_for_diagnostic("RGB is absent: segmenting from thermal alone")
    assert play_and_score(client, labels, make_messages(1.5, start_s=3)) > MIN_PERSON_IOU
