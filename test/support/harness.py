"""Start the nodes, and exchange messages with them over real DDS. The benchmarks use this too."""

import dataclasses
import math
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import rclpy
from ament_index_python.packages import get_package_prefix
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_srvs.srv import SetBool, Trigger

from mdsan_ros.messages.from_ros import parse_stamp, parse_targets
from mdsan_ros.messages.topics import IMAGE_TYPES, OBSERVER_TOPICS, SEGMENTATION_TOPICS
from mdsan_ros.nodes.bearing_angle import BearingAngleNode
from mdsan_ros.nodes.detector import DetectorNode
from mdsan_ros.nodes.launch_plan import OBSERVER_NODES
from mdsan_ros.nodes.mdsan import MdsanNode
from mdsan_ros.nodes.rclpy_factory import import_message_class
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC, START_NS
from mdsan_ros.timestamps import to_seconds

from support.flights import SIZE_M

_TIMEOUT_S = 20.0
_SETTLING_TIME_S = 0.3


def wait_until(condition, timeout_s=_TIMEOUT_S):
    """Poll `condition`, and return its first truthy result."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"the condition is still false after {timeout_s} s"
        time.sleep(0.005)
    return result


def wait_until_steady(get_value, period_s=0.2):
    """Return once `get_value()` has not changed for one period."""
    previous = None
    while previous != (previous := get_value()):
        time.sleep(period_s)


def make_ros_arguments(image=IMAGE_TOPIC, namespace="/", **parameters):
    arguments = ["--ros-args"]
    for remapping in (f"image:={image}", f"camera_info:={INFO_TOPIC}", f"__ns:={namespace}"):
        arguments += ["-r", remapping]
    for name, value in ({"target_size": SIZE_M} | parameters).items():
        arguments += ["-p", f"{name}:={value}"]
    return arguments


@contextmanager
def spin_in_thread(nodes, context=None):
    """Spin the nodes in the background. On exit, destroy them and shut the context down."""
    executor, stop_event = SingleThreadedExecutor(context=context), threading.Event()
    for node in nodes:
        executor.add_node(node)

    def spin():
        while not stop_event.is_set():
            executor.spin_once(timeout_sec=0.05)

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        executor.shutdown()
        for node in nodes:
            node.destroy_node()
        rclpy.shutdown(context=context)


@contextmanager
def run_nodes_in_process(drop_frames=False, **options):
    """Run the observer's nodes in this process, which starts much faster than `NodeProcesses`.

    Yields the detector node. On exit, waits until every queued frame has been processed.
    """
    rclpy.init(args=make_ros_arguments(**options))
    nodes = [DetectorNode(), BearingAngleNode(), MdsanNode()]
    if not drop_frames:
        for node in nodes:
            node.queue.capacity = node.queue.max_delay_s = math.inf
    with spin_in_thread(nodes):
        yield nodes[0]
        wait_until(lambda: not any(len(node.queue) for node in nodes))
        wait_until_steady(lambda: [dataclasses.astuple(node.diagnostics.counts) for node in nodes])


class NodeProcesses:
    """Child processes by name, each with a log file. All are killed on exit."""

    def __init__(self, log_directory):
        self.running = {}
        self._log_directory = log_directory

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        for process in self.running.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(self, name, *command):
        with (self._log_directory / f"{name}.log").open("a") as log_file:
            self.running[name] = subprocess.Popen(
                list(map(str, command)), stdout=log_file, stderr=log_file, start_new_session=True
            )
        return self.running[name]

    def start(self, *node_names, extra_arguments=(), **options):
        """Run the installed executables of the named nodes; by default, of the observer's."""
        for name in node_names or OBSERVER_NODES:
            executable = Path(get_package_prefix("mdsan_ros"), "lib/mdsan_ros", name)
            self.run(name, executable, *make_ros_arguments(**options), *extra_arguments)

    def interrupt(self, name):
        """Send SIGINT to the process group, as a terminal does, and return the exit status."""
        os.killpg(self.running[name].pid, signal.SIGINT)
        return self.running[name].wait(_TIMEOUT_S)

    def read_log(self, name):
        return (self._log_directory / f"{name}.log").read_text()


class ClientNode:
    """Publishes the inputs of the nodes under test, and collects their outputs and diagnostics."""

    def __init__(self):
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("test_client", context=self._context)
        self.received = defaultdict(list)  # messages by topic
        self.statuses = defaultdict(list)  # DiagnosticStatus messages by node name
        self._publishers = {}
        self._exit_stack = ExitStack()
        self.subscribe("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", self._on_diagnostics)

    def __enter__(self):
        self._exit_stack.enter_context(spin_in_thread([self.node], self._context))
        return self

    def __exit__(self, *exception_info):
        self._exit_stack.close()

    def subscribe(self, topic, type_name=None, callback=None, qos=100):
        """Return the list that collects the topic's messages, unless `callback` takes them."""
        message_class = import_message_class(type_name or _get_output_type(topic))
        callback = callback or self.received[topic].append
        self.node.create_subscription(message_class, topic, callback, qos)
        return self.received[topic]

    def connect(self, messages, best_effort=False, subscribers=1, nodes=OBSERVER_NODES):
        """Advertise the messages' topics, and wait for their subscribers and for diagnostics."""
        for topic, type_name in {message.topic: message.type for message in messages}.items():
            if topic.startswith("/ground_truth") or topic in self._publishers:
                continue
            qos = QoSProfile(depth=100)
            if topic == "/tf_static":
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            elif best_effort and topic != "/tf":
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            message_class = import_message_class(type_name)
            self._publishers[topic] = self.node.create_publisher(message_class, topic, qos)
        publishers = self._publishers.values()
        wait_until(lambda: all(p.get_subscription_count() >= subscribers for p in publishers))
        wait_until(lambda: len(self.statuses) >= len(nodes) * subscribers)
        time.sleep(_SETTLING_TIME_S)  # the subscribers match slightly later than the publishers

    def publish(self, record):
        if record.topic in self._publishers:
            self._publishers[record.topic].publish(record.data)

    def play(self, messages, speed=1.0):
        """Publish the messages at their times."""
        for record in _pace_records(messages, speed):
            self.publish(record)
        time.sleep(_SETTLING_TIME_S)

    def play_lossless(self, messages, detector):
        """Like `play`, but wait for the in-process `detector` node whenever it falls behind."""
        counts = detector.diagnostics.counts
        expected_count = counts.received
        for record in _pace_records(messages):
            self.publish(record)
            expected_count += record.type in IMAGE_TYPES
            wait_until(lambda n=expected_count: counts.received >= n and not len(detector.queue))
        time.sleep(_SETTLING_TIME_S)

    def call_service(self, service_class, name, **fields):
        client = self.node.create_client(service_class, name)
        assert client.wait_for_service(_TIMEOUT_S)
        future = client.call_async(service_class.Request(**fields))
        wait_until(future.done)
        return future.result()

    def set_paused(self, node_name, paused):
        assert self.call_service(SetBool, f"/{node_name}/pause", data=paused).success

    def reset_node(self, node_name):
        assert self.call_service(Trigger, f"/{node_name}/reset").success

    def set_parameter(self, node_name, name, value):
        """Return the SetParametersResult."""
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = f"/{node_name}/set_parameters"
        return self.call_service(SetParameters, service, parameters=parameters).results[0]

    def get_diagnostic_values(self, node_name):
        return {pair.key: pair.value for pair in self.statuses[node_name][-1].values}

    def get_diagnostic_text(self, node_name):
        """Return every status message of the node and its last error, one per line."""
        messages = [status.message for status in self.statuses[node_name]]
        return "\n".join([*messages, self.get_diagnostic_values(node_name)["last_fault"]])

    def _on_diagnostics(self, message):
        for status in message.status:
            self.statuses[status.name].append(status)


def _pace_records(messages, speed=1.0):
    """Yield each message's record at its time. A slow consumer delays all later records."""
    records = [message.to_record() for message in messages]
    due_s, previous_ns = time.monotonic(), records[0].time_ns
    for record in records:
        interval_s, previous_ns = to_seconds(record.time_ns - previous_ns) / speed, record.time_ns
        due_s = max(due_s + interval_s, time.monotonic())
        time.sleep(max(0, due_s - time.monotonic()))
        yield record


def _get_output_type(topic):
    types_by_topic = OBSERVER_TOPICS | SEGMENTATION_TOPICS
    return next(
        type_name
        for name, type_name in types_by_topic.items()
        if topic.endswith(f"/{name.lstrip('/')}")
    )


def to_estimate_rows(target_arrays):
    """Convert TargetArray messages to the (n, 14) rows that `flights.run_replay` returns."""
    rows = [
        [
            to_seconds(parse_stamp(message) - START_NS),
            target.id,
            *target.position_m,
            *target.velocity_mps,
            *np.sqrt(target.covariance.diagonal()),
        ]
        for message in list(target_arrays)
        for target in parse_targets(message)
    ]
    return np.array(rows).reshape(-1, 14)
