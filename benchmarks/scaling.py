"""End-to-end time and memory of each command, by bag length, frame size and target count.

The baseline only reads the same bag and decodes its images.

python benchmarks/scaling.py [short] [many] [4k] [slow] [long] [learning] [--minutes 30]
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2

from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.io.bag.writer import write_bag
from mdsan_ros.io.video_writer import write_video
from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.standard_msgs import make_compressed_image
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.simulation.recording import IMAGE_TOPIC, Message
from mdsan_ros.timestamps import SECOND_NS

LOOP_DURATION_S = 10
FLIGHTS = {
    "short": [],
    "many": ["--targets=8", "--range=12", "--rate=10"],
    "4k": ["--width=3840", "--height=2160", "--range=20", "--rate=5"],
    "slow": ["--rate=5"],
    "long": ["--rate=5"],
}
BASELINE_SCRIPT = """
import sys, pathlib, cv2, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as bag:
    for link, _, data in bag.messages([c for c in bag.connections if c.topic == sys.argv[2]]):
        cv2.imdecode(bag.deserialize(data, link.msgtype).data, cv2.IMREAD_COLOR)
"""


def measure_process(*arguments):
    """Run Python with the arguments, and return its duration in s and peak memory in MB."""
    start_s = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start_s, usage.ru_maxrss / 1024


def measure_command(*arguments):
    return measure_process("-m", "mdsan_ros", *arguments)


def measure_simulate(output_path, duration_s, options, *flight_arguments):
    return measure_command(
        "simulate",
        "--out",
        output_path,
        f"--duration={duration_s}",
        f"--seed={options.seed}",
        *flight_arguments,
    )


def write_looped_flight(source_path, bag_path, loop_count, video_path):
    """Repeat a flight with increasing stamps, and add its green channel as a thermal topic."""
    records = list((bag := Bag(source_path)).read_records(bag.types))
    images = [record for record in records if record.topic == IMAGE_TOPIC]
    with write_video(video_path, bag.estimate_rate_hz(IMAGE_TOPIC)) as write_frame:
        for record in loop_count * images:
            write_frame(parse_image(deserialize_record(record)).decode_bgr())
    for record in images:
        image = parse_image(deserialize_record(record))
        jpeg = cv2.imencode(".jpg", cv2.resize(image.decode_bgr(), (320, 240))[..., 1])[1].ravel()
        thermal_msg = make_compressed_image(ROSBAGS, image.stamp_ns, "", jpeg)
        records.append(Message("/thermal", record.time_ns, thermal_msg).to_record())
    records.sort(key=lambda record: record.time_ns)
    with write_bag(bag_path) as write:
        for shift_s in range(0, loop_count * LOOP_DURATION_S, LOOP_DURATION_S):
            for record in records:
                # header.stamp.sec follows the CDR header, and in a TFMessage the array length.
                data, offset = bytearray(record.data), 8 if record.topic.startswith("/tf") else 4
                (stamp_s,) = struct.unpack_from("<i", data, offset)
                struct.pack_into("<i", data, offset, stamp_s + shift_s)
                write(record._replace(time_ns=record.time_ns + shift_s * SECOND_NS, data=data))


def measure_flight(name, directory, options):
    flight, bag, video = directory / "flight", directory / "bag", directory / "flight.mp4"
    loop_count = round(60 * options.minutes / LOOP_DURATION_S) if name == "long" else 1
    costs = {"simulate": measure_simulate(flight, LOOP_DURATION_S, options, *FLIGHTS[name])}
    if loop_count > 1:
        costs["simulate"] = measure_simulate(
            directory / "long_flight", loop_count * LOOP_DURATION_S, options, *FLIGHTS[name]
        )
    # In a separate process, because a child inherits its parent's peak memory.
    with ProcessPoolExecutor(1) as executor:
        executor.submit(write_looped_flight, flight, bag, loop_count, video).result()
    baseline_s, baseline_mb = measure_process("-c", BASELINE_SCRIPT, bag, IMAGE_TOPIC)
    for command in ("replay", "evaluate"):
        costs[command] = measure_command(
            command, bag, "--target-size=0.45", "--out", directory / command
        )
    costs["segment"] = measure_command("segment", bag, "--out", directory / "segment")
    costs["detect"] = measure_command("detect", video, "--out", directory / "detect")
    cells = (
        f"{command} {seconds:.1f} s ({seconds / baseline_s:.1f}×), "
        f"{megabytes:.0f} MB ({megabytes / baseline_mb:.1f}×)"
        for command, (seconds, megabytes) in costs.items()
    )
    print(
        f"{name}: baseline {baseline_s:.1f} s, {baseline_mb:.0f} MB; {'; '.join(cells)}", flush=True
    )


def measure_training(directory, options):
    """Measure the fixed overhead of `train` and `adapt`, with `--minutes` set to 0.1."""
    sources = {"10 s": (10,), "5 minutes": (299, "--rate=5"), "4K": (20, *FLIGHTS["4k"])}
    commands = {f"train {network}": ["train", network] for network in ("detector", "mdsan")}
    for name, (duration_s, *flight_arguments) in sources.items():
        measure_simulate(
            directory / name, duration_s, options, "--scenario=circle", *flight_arguments
        )
        commands[f"adapt on {name}"] = ["adapt", directory / name, "--target-size=0.45"]
    for name, command in commands.items():
        seconds, megabytes = measure_command(
            *command, "--minutes=0.1", "--out", directory / f"after {name}"
        )
        print(f"{name}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", nargs="*", default=[*FLIGHTS, "learning"])
    parser.add_argument("--minutes", type=float, default=30, help="of the long bag")
    parser.add_argument("--seed", type=int, default=31)
    arguments = parser.parse_args()
    help_s, python_s = measure_command("--help")[0], measure_process("-c", "pass")[0]
    print(f"--help {help_s:.2f} s; Python alone {python_s:.2f} s")
    for flight_name in arguments.flights:
        with tempfile.TemporaryDirectory() as temporary_directory:
            if flight_name == "learning":
                measure_training(Path(temporary_directory), arguments)
            else:
                measure_flight(flight_name, Path(temporary_directory), arguments)
