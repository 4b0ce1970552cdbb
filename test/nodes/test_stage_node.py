"""Diagnostics, overload, pausing, restarts and exit statuses."""

import time
from functools import partial

import cv2
import pytest

from mdsan_ros.errors import EXIT_MISCONFIGURED
from mdsan_ros.messages.from_ros import parse_stamp
from mdsan_ros.nodes.launch_plan import OBSERVER_NODES
from mdsan_ros.simulation.recording import IMAGE_TOPIC
from mdsan_ros.tracking.detector import Detector

from support.field_cases import CASES
from support.flights import assert_estimates_match_truth, get_default_messages, make_world
from support.harness import run_nodes_in_process, to_estimate_rows, wait_until, wait_until_steady
from support.message_edits import RAW_TOPIC, convert_to_raw, get_time_s

FRAME_COUNT = 45
DIAGNOSTIC_KEYS = {
    *("input_rate_hz", "output_rate_hz", "received", "published", "dropped", "refused"),
    *("output_age_s", "since_output_s", "provider", "last_fault"),
}


def split_messages(time_s):
    messages = get_default_messages()
    index = next(i for i, message in enumerate(messages) if get_time_s(message) >= time_s)
    return messages[:index], messages[index:]


def test_diagnostics_report_frame_counts_and_provider(client):
    case, get_values = CASES["Imu topic"], client.get_diagnostic_values
    with run_nodes_in_process(provider="cpu", **case.parameters) as detector:
        messages = case.make_messages()
        client.connect(messages)
        client.play_lossless(messages, detector)
        wait_until(
            lambda: all(
                int(get_values(f"/{n}")["published"]) == FRAME_COUNT for n in OBSERVER_NODES
            )
        )
    for name in OBSERVER_NODES:
        values = get_values(f"/{name}")
        assert values.keys() == DIAGNOSTIC_KEYS
        assert int(values["received"]) == FRAME_COUNT
        assert values["dropped"] == values["refused"] == "0"
    assert get_values("/detector")["provider"] == get_values("/mdsan")["provider"] == "cpu"
    assert "attitude only, so size is not learned" in client.get_diagnostic_text("/mdsan")


def test_diagnostics_name_missing_input_and_candidate_topics(client):
    with run_nodes_in_process(image="unused", namespace="/uav1"):
        client.connect([], subscribers=1)
        client.connect(get_default_messages(), subscribers=0)
        expected = f"/uav1/unused, which has 0 publisher(s); topics of that type: {IMAGE_TOPIC}"
        wait_until(lambda: expected in client.get_diagnostic_text("/uav1/detector"))


def test_overloaded_detector_processes_newest_frame_and_counts_drops(client, monkeypatch):
    update = Detector.update

    def update_slowly(*arguments):
        time.sleep(0.1)
        return update(*arguments)

    def count_dropped():
        return int(client.get_diagnostic_values("/detector")["dropped"])

    monkeypatch.setattr(Detector, "update", update_slowly)
    tracks = client.subscribe("/tracks")
    with run_nodes_in_process(drop_frames=True):
        client.connect(get_default_messages())
        client.play(get_default_messages())
        wait_until(lambda: count_dropped() + len(tracks) == FRAME_COUNT)
    images = [message for message in get_default_messages() if message.topic == IMAGE_TOPIC]
    assert parse_stamp(tracks[-1]) == images[-1].time_ns
    assert len(tracks) < 25
    assert "some are dropped" in client.get_diagnostic_text("/detector")


def test_overloaded_detector_skips_large_images_without_receiving_them(client, monkeypatch):
    monkeypatch.setattr(Detector, "update", lambda *arguments: time.sleep(0.3) or [])
    to_bgra = partial(cv2.cvtColor, code=cv2.COLOR_BGR2BGRA)  # 1.2 MB
    messages = list(convert_to_raw("bgra8", to_bgra)(get_default_messages()))
    last_stamp_ns = max(message.time_ns for message in messages if message.topic == RAW_TOPIC)
    tracks = client.subscribe("/tracks")
    with run_nodes_in_process(drop_frames=True, image=RAW_TOPIC) as detector:
        client.connect(messages)
        client.play(messages)
        wait_until(lambda: tracks and parse_stamp(tracks[-1]) == last_stamp_ns)
        wait_until(lambda: "overload" in client.get_diagnostic_text("/detector"))
    assert detector.diagnostics.counts.received <= len(tracks) + 5 < FRAME_COUNT / 2
    assert detector.diagnostics.counts.rejected == 0


@pytest.mark.parametrize("name", OBSERVER_NODES)
def test_paused_node_receives_nothing_until_resumed(name, client):
    targets = client.subscribe("/targets")
    while_paused, after_resuming = split_messages(0.6)
    with run_nodes_in_process() as detector:
        client.connect(get_default_messages())
        client.set_paused(name, True)
        client.play(while_paused)
        wait_until(lambda: "paused" in client.get_diagnostic_text(f"/{name}"))
        assert client.get_diagnostic_values(f"/{name}")["received"] == "0"
        assert not targets
        for downstream in OBSERVER_NODES[OBSERVER_NODES.index(name) + 1 :]:
            statuses = client.statuses[f"/{downstream}"]
            wait_until(lambda s=statuses: s[-1].message == f"paused upstream: {name}")
            assert statuses[-1].level == statuses[-1].OK
        client.set_paused(name, False)
        client.connect(get_default_messages())
        client.play_lossless(after_resuming, detector)
    assert_estimates_match_truth(to_estimate_rows(targets), make_world(), min_frame_count=20)


@pytest.mark.parametrize("name", OBSERVER_NODES)
def test_pipeline_recovers_after_node_restart(name, client, processes):
    targets = client.subscribe("/targets")
    before_restart, after_restart = split_messages(0.5)
    processes.start()
    client.connect(get_default_messages())
    client.play(before_restart)
    processes.running[name].kill()
    processes.running[name].wait()

    processes.start(name)
    wait_until(lambda: processes.read_log(name).count("subscribed to") == 2)
    status_count = len(client.statuses[f"/{name}"])
    wait_until(lambda: len(client.statuses[f"/{name}"]) > status_count + 1)
    targets.clear()
    client.play(after_restart, speed=0.5)
    wait_until_steady(lambda: len(targets))
    rows = to_estimate_rows(targets)
    assert_estimates_match_truth(rows, make_world(), min_frame_count=10)
    assert rows[0, 0] >= 0.5


@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [
        ({"target_sise": 1}, "unknown parameter 'target_sise'"),
        ({"target_size": -1}, "'target_size' must be"),
        ({"models": "nowhere"}, "nowhere/mdsan_encoder.onnx is missing"),
    ],
)
def test_invalid_parameter_exits_with_one_log_line(parameters, expected_message, processes):
    processes.start("mdsan", **parameters)
    assert processes.running["mdsan"].wait(20) == EXIT_MISCONFIGURED
    (line,) = processes.read_log("mdsan").splitlines()
    assert expected_message in line


@pytest.mark.parametrize("delay_s", [0.5, 0.9, 1.4])
def test_sigint_during_startup_prints_no_traceback(delay_s, processes):
    processes.start("detector", target_size=1)
    time.sleep(delay_s)
    processes.interrupt("detector")
    assert "Traceback" not in processes.read_log("detector")
