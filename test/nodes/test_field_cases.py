"""The field cases, through the three nodes."""

import re

import pytest

from mdsan_ros.messages.topics import IMAGE_TYPES

from support.field_cases import CASES
from support.flights import assert_estimates_match_truth, get_default_messages, make_world
from support.harness import run_nodes_in_process, to_estimate_rows, wait_until
from support.message_edits import get_time_s


@pytest.mark.parametrize("name", CASES)
def test_nodes_handle_field_case(name, client):
    case = CASES[name]
    messages, targets = case.make_messages(), client.subscribe("/targets")
    image_topic = next(message.topic for message in messages if message.type in IMAGE_TYPES)
    with run_nodes_in_process(image=image_topic, **case.parameters) as detector:
        client.connect(messages)
        client.play_lossless(messages, detector)
        if pattern := case.expected_message:
            wait_until(lambda: re.search(pattern, client.get_diagnostic_text("/detector")))
    assert (detector.diagnostics.counts.rejected > 0) == bool(case.expected_message)

    rows = to_estimate_rows(targets)
    if case.min_frame_count == 0:
        assert len(rows) == 0
        return
    assert_estimates_match_truth(rows, case.make_world(), case.min_frame_count, case.track_count)
    assert not ((rows[:, 0] > case.gap_s[0]) & (rows[:, 0] < case.gap_s[1])).any()


@pytest.mark.parametrize("name", ["K and P zero", "no attitude", "zero stamps", "body frame"])
def test_detector_node_recovers_when_input_becomes_valid(name, client):
    invalid = [message for message in CASES[name].make_messages() if get_time_s(message) < 0.5]
    valid = [message for message in get_default_messages() if get_time_s(message) >= 0.5]
    targets = client.subscribe("/targets")
    with run_nodes_in_process() as detector:
        client.connect(invalid)
        client.play_lossless(invalid, detector)
        wait_until(lambda: detector.diagnostics.counts.rejected)
        assert len(targets) == 0
        client.play_lossless(valid, detector)
    assert_estimates_match_truth(to_estimate_rows(targets), make_world(), min_frame_count=20)
