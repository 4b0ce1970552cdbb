"""The `player` node, started without `ros2 launch`."""

import time

import pytest

from mdsan_ros.messages.from_ros import parse_stamp
from mdsan_ros.simulation.recording import IMAGE_TOPIC

from support.flights import get_default_messages, write_messages


def test_player_publishes_each_loop_with_clock_and_exits(client, processes, tmp_path):
    bag = write_messages(get_default_messages(), tmp_path / "bag")
    images = client.subscribe(IMAGE_TOPIC, "sensor_msgs/msg/CompressedImage")
    clock_times_s = []
    client.subscribe(
        "/clock", "rosgraph_msgs/msg/Clock", lambda _: clock_times_s.append(time.monotonic())
    )
    processes.start("player", bag=bag, topics=IMAGE_TOPIC, laps=2, rate=2)
    assert processes.running["player"].wait(60) == 0
    stamps_ns = [m.time_ns for m in get_default_messages() if m.topic == IMAGE_TOPIC]
    assert list(map(parse_stamp, images)) == 2 * stamps_ns
    assert len(clock_times_s) == len(images)
    assert clock_times_s[-1] - clock_times_s[0] == pytest.approx(1.5, abs=0.5)  # 3 s at rate 2
    assert "Traceback" not in processes.read_log("player")
