import pytest

from mdsan_ros.messages.standard_msgs import make_header
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC, Message
from mdsan_ros.sync.frame_synchronizer import FrameSynchronizer
from mdsan_ros.timestamps import to_seconds

from support.flights import get_default_messages
from support.message_edits import delay_topic, drop_topic, edit_topic, get_time_s, replace_fields

FRAME_PERIOD_S = 1 / 30
POSE_PERIOD_S = 1 / 50


def synchronize(messages, requires_matching_frame=False, **parameters):
    """Return each released frame with the time for which it waited, in seconds."""
    synchronizer = FrameSynchronizer(
        Parameters(**parameters), IMAGE_TOPIC, None, requires_matching_frame
    )
    handlers = {
        IMAGE_TOPIC: synchronizer.add_image,
        INFO_TOPIC: synchronizer.add_camera_info,
        "/tf": synchronizer.add_tf,
        "/tf_static": synchronizer.add_tf_static,
        "/boxes": synchronizer.add_detections,
    }
    released = []
    for message in messages:
        if message.topic in handlers:
            handlers[message.topic](message.content)
        for frame in synchronizer.pop_ready_frames():
            released.append((frame, to_seconds(message.time_ns - frame.stamp_ns)))
    return released


@pytest.mark.parametrize("gap_s", [(-1, 0.5), (0.3, 0.9)])
def test_image_without_pose_does_not_delay_later_images(gap_s):
    released = synchronize(drop_topic("/tf", *gap_s)(get_default_messages()))
    waits_s = [wait_s for frame, wait_s in released if frame.view]
    assert len(waits_s) >= 25
    assert max(waits_s) <= POSE_PERIOD_S


def test_image_without_calibration_is_released_after_max_pose_wait():
    released = synchronize(drop_topic(INFO_TOPIC)(get_default_messages()), max_pose_wait=0.25)
    assert len(released) == 45 - 8  # the last 0.25 s are still queued
    for frame, wait_s in released:
        assert frame.view is None
        assert "no CameraInfo" in frame.view_error
        assert 0.25 < wait_s <= 0.25 + FRAME_PERIOD_S


def test_image_waits_for_external_detections_unless_it_was_skipped():
    def add_empty_detections_to_even_frames(message):
        detections = ROSBAGS.Detection2DArray(header=message.content.header)
        is_even = round(30 * get_time_s(message)) % 2 == 0
        return [message, Message("/boxes", message.time_ns, detections)] if is_even else None

    messages = edit_topic(IMAGE_TOPIC, add_empty_detections_to_even_frames)(get_default_messages())
    released = synchronize(delay_topic("/boxes", 0.05)(messages), boxes_topic="/boxes")
    assert [frame.detections is not None for frame, _ in released] == [True, False] * 22 + [True]
    waits_s = [wait_s for _, wait_s in released]
    assert waits_s[::2] == pytest.approx([0.05] * 23)
    assert waits_s[1::2] == pytest.approx([0.05 + FRAME_PERIOD_S] * 22)


@pytest.mark.parametrize(
    ("info_frames", "requires_matching_frame", "is_accepted"),
    [
        (["camera_optical"], True, True),
        (["other"], True, False),
        (["other"], False, True),
        (["camera_optical", "other"], False, True),
        (["left", "right"], False, False),
    ],
)
def test_camera_info_of_another_frame_is_rejected(
    info_frames, requires_matching_frame, is_accepted
):
    def repeat_for_frames(message):
        headers = [make_header(ROSBAGS, message.time_ns, frame) for frame in info_frames]
        return [replace_fields(message, header=header) for header in headers]

    messages = edit_topic(INFO_TOPIC, repeat_for_frames)(get_default_messages())
    frame, _ = synchronize(messages, requires_matching_frame)[-1]
    assert (frame.view is not None) == is_accepted
    assert ("another camera's: set camera_info" in frame.view_error) != is_accepted
