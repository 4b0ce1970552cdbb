"""The nodes on real DDS: a soak test, overload, recovery from faults, and shared load.

test/with_ros.sh python benchmarks/endurance.py [soak] [overload] [recovery] [together]
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "test"))

import numpy as np
import psutil

from mdsan_ros.messages.from_ros import parse_stamp, parse_vector
from mdsan_ros.messages.standard_msgs import (
    make_camera_info,
    make_compressed_image,
    make_image,
    make_tf_message,
    make_transform,
)
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.simulation.recording import INFO_TOPIC, START_NS, Message
from mdsan_ros.simulation.world import make_camera
from mdsan_ros.timestamps import to_nanoseconds

from support.flights import add_gimbal_yaw, make_random_world, make_world
from support.harness import OBSERVER_NODES, ClientNode, NodeProcesses, wait_until

IMAGE_TOPIC = "/camera/image_raw"
THERMAL_TOPIC = "/thermal"
OPTICAL_FRAME = "camera_optical"
MAX_POSITION_ERROR = 0.15  # of the range


class SentFrame(NamedTuple):
    publish_time_s: float  # monotonic clock
    flight_time_s: float


class ReceivedState(NamedTuple):
    receive_time_s: float  # monotonic clock
    latency_s: float
    target_count: int
    is_accurate: bool


class CameraPublisher(threading.Thread):
    """Play a short flight forward and backward indefinitely, with increasing stamps."""

    def __init__(self, client, world, rate_hz, compressed):
        super().__init__(daemon=True)
        self.sent_frames = {}  # by stamp
        self.received_states = []
        self.frame_index = 0
        self.has_thermal = self.is_paused = self.is_stopped = False
        self._client, self._world = client, world
        self._rate_hz, self._compressed = rate_hz, compressed
        frames = []
        for time_s in np.arange(0, world.flight.duration_s, 1 / rate_hz):
            image, _ = world.render(time_s)
            frames.append(
                (time_s, world.sensor.encode_jpeg(image).ravel() if compressed else image)
            )
        self._frames = frames + frames[-2:0:-1]
        client.subscribe("/targets", callback=self._on_targets)

    def make_messages(self, frame_index):
        """Return the frame's time in the flight, and its messages."""
        time_s, image = self._frames[frame_index % len(self._frames)]
        stamp_ns = START_NS + to_nanoseconds(frame_index / self._rate_hz)
        pose = self._world.get_view(time_s).pose
        transform = make_transform(
            ROSBAGS, stamp_ns, "odom", OPTICAL_FRAME, pose.position_m, pose.world_from_camera
        )
        contents = {}
        if self.has_thermal:
            green = image[..., 1].copy()
            contents[THERMAL_TOPIC] = make_image(ROSBAGS, stamp_ns, OPTICAL_FRAME, green)
        contents["/tf"] = make_tf_message(ROSBAGS, [transform])
        contents[INFO_TOPIC] = make_camera_info(
            ROSBAGS, stamp_ns, OPTICAL_FRAME, self._world.camera
        )
        make_image_msg = make_compressed_image if self._compressed else make_image
        contents[IMAGE_TOPIC] = make_image_msg(ROSBAGS, stamp_ns, OPTICAL_FRAME, image)
        return time_s, [Message(topic, stamp_ns, content) for topic, content in contents.items()]

    def run(self):
        deadline_s = time.monotonic()
        while not self.is_stopped:
            frame_index, self.frame_index = self.frame_index, self.frame_index + 1
            time_s, messages = self.make_messages(frame_index)
            records = [message.to_record() for message in messages]
            deadline_s += 1 / self._rate_hz
            time.sleep(max(0, deadline_s - time.monotonic()))
            if not self.is_paused:
                self.sent_frames[records[0].time_ns] = SentFrame(time.monotonic(), time_s)
                for record in records:
                    self._client.publish(record)

    def compute_latency_s(self, message):
        """Return the time since the image with this message's stamp was published."""
        return time.monotonic() - self.sent_frames[parse_stamp(message)].publish_time_s

    def _on_targets(self, message):
        flight_time_s = self.sent_frames[parse_stamp(message)].flight_time_s
        truth = self._world.flight.relative_state(flight_time_s)[:3]
        errors = [
            np.linalg.norm(parse_vector(target.position) - truth) / np.linalg.norm(truth)
            for target in message.targets
            if target.measured
        ]
        is_accurate = bool(errors) and max(errors) < MAX_POSITION_ERROR
        latency_s = self.compute_latency_s(message)
        state = ReceivedState(time.monotonic(), latency_s, len(message.targets), is_accurate)
        self.received_states.append(state)


@contextmanager
def run_nodes_with_camera(world, rate_hz, compressed=False, **parameters):
    with (
        tempfile.TemporaryDirectory() as log_directory,
        NodeProcesses(Path(log_directory)) as nodes,
        ClientNode() as client,
    ):
        camera = CameraPublisher(client, world, rate_hz, compressed)
        nodes.start(image=IMAGE_TOPIC, **parameters)
        client.connect(camera.make_messages(0)[1])
        camera.start()
        yield camera, nodes, client
        camera.is_stopped = True
        camera.join()


def measure_usage(processes, duration_s):
    """Return each process's CPU percentage over `duration_s`, and its memory in MB at the end."""
    for process in processes:
        process.cpu_percent()  # starts the interval
    time.sleep(duration_s)
    cpu_percents = [process.cpu_percent() for process in processes]
    return cpu_percents, [process.memory_info().rss / 2**20 for process in processes]


def measure_soak(options):
    world = make_random_world("random", 20, 901, 7.0, target_count=3)
    world = add_gimbal_yaw(world, lambda times_s: 0.9 * np.sin(0.47 * times_s))
    warm_up_s = min(60, 30 * options.minutes)
    with run_nodes_with_camera(world, 30) as (camera, nodes, client):
        processes = [psutil.Process(nodes.running[name].pid) for name in OBSERVER_NODES]
        _, initial_mb = measure_usage(processes, warm_up_s)
        active_cpu, final_mb = measure_usage(processes, 60 * options.minutes - warm_up_s)
        camera.is_paused = True
        time.sleep(0.5)
        for name in OBSERVER_NODES:
            client.set_paused(name, True)
        sent_count, camera.is_paused = len(camera.sent_frames), False
        paused_cpu, _ = measure_usage(processes, 5)
    _, latencies_s, target_counts, _ = np.array(camera.received_states).T
    median_ms, p99_ms = 1000 * np.percentile(latencies_s, [50, 99])
    processed_count, arrival_count = len(latencies_s), (np.diff(target_counts) > 0).sum()
    print(
        f"soak: {processed_count} of {sent_count} frames processed "
        f"({processed_count / sent_count:.2%})\n"
        f"  up to {target_counts.max():.0f} targets, which appeared {arrival_count} times\n"
        f"  image to state: median {median_ms:.1f} ms, 99th percentile {p99_ms:.1f} ms"
    )
    for index, name in enumerate(OBSERVER_NODES):
        print(
            f"  {name}: {initial_mb[index]:.0f} to {final_mb[index]:.0f} MB; "
            f"{active_cpu[index]:.0f}% of a core, {paused_cpu[index]:.1f}% paused"
        )


def measure_overload(options):
    """Offer 1080p at 60 Hz. In the last run, other processes also load every core."""
    duration_s, parameters = 15, {"models": options.models} if options.models else {}
    world = make_random_world("hover", 1, 902, camera=make_camera(1920, 1080))
    for compressed, load_count in ((False, 0), (True, 0), (False, os.cpu_count())):
        with run_nodes_with_camera(world, 60, compressed, **parameters) as (camera, nodes, client):
            for index in range(load_count):
                nodes.run(f"load_{index}", sys.executable, "-c", "while True: pass")
            time.sleep(2)
            for history in (camera.received_states, client.statuses["/detector"]):
                history.clear()
            first_index = camera.frame_index
            processes = [psutil.Process(nodes.running["detector"].pid), psutil.Process()]
            (detector_cpu, camera_cpu), _ = measure_usage(processes, duration_s)
            states, sent_count = list(camera.received_states), camera.frame_index - first_index
            statuses = Counter(status.message[:60] for status in client.statuses["/detector"])
            diagnostics = client.get_diagnostic_values("/detector")
        thirds = np.array_split([state.latency_s for state in states], 3)
        medians_ms = ", ".join(f"{1000 * np.median(third):.0f}" for third in thirds)
        state_count = sum(state.target_count > 0 for state in states)
        print(
            f"overload, {'JPEG' if compressed else 'raw'}, {load_count} load processes: "
            f"{sent_count / duration_s:.1f} images and {state_count / duration_s:.1f} states per "
            f"second; median latency by thirds {medians_ms} ms\n"
            f"  CPU: detector {detector_cpu:.0f}%, camera {camera_cpu:.0f}% of a core\n"
            f"  of {diagnostics['received']} received, {diagnostics['dropped']} dropped and "
            f"{diagnostics['refused']} rejected; statuses: {dict(statuses)}"
        )


def report_recovery_time(camera, event, event_time_s):
    """Wait for an accurate state from an image that was published after the event."""

    def find_accurate_state():
        for state in camera.received_states:
            if state.is_accurate and state.receive_time_s - state.latency_s > event_time_s:
                return state
        return None

    recovery_time_s = wait_until(find_accurate_state).receive_time_s - event_time_s
    print(f"recovery: accurate states {recovery_time_s:.2f} s after {event}")
    time.sleep(1)


def measure_recovery(options):
    with run_nodes_with_camera(make_world("random", 2), 30) as (camera, nodes, _):
        report_recovery_time(camera, "the first image", time.monotonic())
        for name in OBSERVER_NODES:
            nodes.running[name].kill()
            time.sleep(0.2)  # the launch file's respawn delay
            nodes.start(name, image=IMAGE_TOPIC)
            report_recovery_time(camera, f"{name} was restarted", time.monotonic())
        camera.is_paused = True
        time.sleep(5)
        camera.is_paused = False
        report_recovery_time(camera, "the camera resumed", time.monotonic())
        for loop_number in range(1, 4):
            camera.frame_index = 0
            report_recovery_time(camera, f"loop {loop_number}", time.monotonic() + 1 / 30)
    max_latency_s = max(state.latency_s for state in camera.received_states if state.target_count)
    print(f"  maximum latency of a state: {1000 * max_latency_s:.0f} ms")


def measure_shared_load(options):
    """Run the segmentation node beside the observer and alone, with a gray image as thermal."""
    duration_s, label_latencies_s = 15, []
    with run_nodes_with_camera(make_world("random", 4), 30) as (camera, nodes, client):
        camera.has_thermal = True
        client.subscribe(
            "/segmentation/labels",
            callback=lambda message: label_latencies_s.append(camera.compute_latency_s(message)),
        )
        _, messages = camera.make_messages(0)
        for thread_count, is_detector_paused in ((2, False), (1, False), (2, True)):
            nodes.start("segmentation", image=IMAGE_TOPIC, threads=thread_count)
            client.connect([message for message in messages if message.topic == THERMAL_TOPIC])
            client.set_paused("detector", is_detector_paused)
            time.sleep(5)
            label_latencies_s.clear()
            camera.received_states.clear()
            time.sleep(duration_s)
            latencies_by_output = {
                "states": [state.latency_s for state in camera.received_states],
                "labels": list(label_latencies_s),
            }
            summaries = (
                f"{len(latencies_s) / duration_s:.1f} {output} per second, "
                f"latency {1000 * np.median(latencies_s):.0f} ms"
                for output, latencies_s in latencies_by_output.items()
                if latencies_s
            )
            print(f"segmentation on {thread_count} thread(s): {'; '.join(summaries)}")
            nodes.interrupt("segmentation")


BENCHMARKS = {
    "soak": measure_soak,
    "overload": measure_overload,
    "recovery": measure_recovery,
    "together": measure_shared_load,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--minutes", type=float, default=10, help="duration of the soak test")
    parser.add_argument("--models", help="a model directory for the overload test")
    parser.add_argument("--stock-dds", action="store_true", help="without config/fastdds.xml")
    arguments = parser.parse_args()
    if not arguments.stock_dds:
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "config/fastdds.xml")
    for benchmark_name in arguments.benchmarks:
        BENCHMARKS[benchmark_name](arguments)
