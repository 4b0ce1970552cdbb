"""The base class of the stage nodes: parameters, a worker thread, diagnostics and services."""

import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Generic

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from std_srvs.srv import SetBool, Trigger

from mdsan_ros.errors import FrameError
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.outputs import ObserverOutputs
from mdsan_ros.messages.standard_msgs import make_diagnostic_array
from mdsan_ros.messages.topics import get_observer_frame
from mdsan_ros.nodes.diagnostics import NodeDiagnostics
from mdsan_ros.nodes.frame_queue import FrameQueue, Item
from mdsan_ros.nodes.pause_state import PauseState
from mdsan_ros.nodes.rclpy_factory import RCLPY
from mdsan_ros.nodes.ros_parameters import LiveParameters, declare_parameters
from mdsan_ros.nodes.subscription import AdaptiveSubscription, MessageCallback, QosPreset
from mdsan_ros.parameters import Parameters
from mdsan_ros.timestamps import to_seconds

_DISCOVERY_PERIOD_S = 0.2
_DIAGNOSTICS_PERIOD_S = 1.0
_WARNING_THROTTLE_S = 30.0


class StageNode(Node, Generic[Item]):
    """A node whose callbacks only queue frames, so that a slow frame never blocks the executor.

    A subclass adds its publishers and subscriptions, calls `start`, and implements `process_frame`
    and `reset_stage`.
    """

    def __init__(self, name: str, upstream_names: Sequence[str] = ()) -> None:
        """`upstream_names` are the nodes whose pause stops this node's input."""
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.parameters = declare_parameters(self)
        self.diagnostics = NodeDiagnostics()
        self.queue: FrameQueue[Item] = FrameQueue()
        self._publishers_by_topic: dict[str, Publisher] = {}
        self._inputs: list[AdaptiveSubscription] = []
        self._pause_state = PauseState(self, name, upstream_names)
        self._stage_lock = threading.Lock()  # held by the worker while it processes a frame
        self._warning_times_s: dict[str, float] = {}
        self._worker = threading.Thread(target=self._run_worker, daemon=True)
        self.add_publisher(DiagnosticArray, "/diagnostics")

    def process_frame(self, item: Item) -> None:
        """Run the stage on one queued item, in the worker thread. May raise FrameError."""
        raise NotImplementedError

    def reset_stage(self) -> None:
        """Discard all tracks and queued inputs. It never runs during `process_frame`."""
        raise NotImplementedError

    def apply_parameters(self, parameters: Parameters) -> None:
        """Pass changed parameters to the stage, between two frames. May raise MdsanError."""

    def add_publisher(self, message_class: type, topic: str, qos: QoSProfile | int = 10) -> None:
        self._publishers_by_topic[topic] = self.create_publisher(message_class, topic, qos)

    def add_subscription(
        self,
        message_classes: Sequence[type],
        topic: str,
        callback: MessageCallback,
        qos_preset: QosPreset = QosPreset.STREAM,
        is_enabled: Callable[[], bool] = lambda: True,
    ) -> AdaptiveSubscription:
        """Subscribe with any of `message_classes`. The first subscription is the main input."""
        subscription = AdaptiveSubscription(
            self,
            message_classes,
            topic,
            callback,
            qos_preset,
            is_enabled,
            self.diagnostics.record_error,
            self.queue.is_idle,
        )
        self._inputs.append(subscription)
        return subscription

    def start(self, provider: str) -> None:
        """Begin processing. `provider` is the execution provider that the diagnostics report."""
        self._provider = provider
        self.create_service(SetBool, "~/pause", self._on_pause_request)
        self.create_service(Trigger, "~/reset", self._on_reset_request)
        self._live_parameters = LiveParameters(self, self.parameters, self._on_new_parameters)
        clock = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time stops at the end of a bag
        self._discovery_timer = self.create_timer(
            _DISCOVERY_PERIOD_S, self._match_publishers, clock=clock
        )
        self.create_timer(_DIAGNOSTICS_PERIOD_S, self._publish_diagnostics, clock=clock)
        self.diagnostics.restart_input_timeout()
        self._match_publishers()
        self._worker.start()
        self.get_logger().info(
            f"subscribed to {self._inputs[0].topic}; execution provider: {provider}"
        )

    def destroy_node(self) -> None:
        self.queue.close()
        if self._worker.is_alive():
            self._worker.join()
        super().destroy_node()

    def enqueue_message(self, message: Item) -> None:
        """The callback for an input on which each message is a complete frame."""
        self.diagnostics.record_input()
        self.queue.put(message)

    def make_synchronizer_callback(
        self,
        pop_ready: Callable[[], Iterable[Item]],
        add_message: MessageCallback,
        counts_as_input: bool = False,
    ) -> MessageCallback:
        """Return a callback that adds a message to a synchronizer and queues the ready frames."""

        def callback(message: RosMessage) -> None:
            if counts_as_input:
                self.diagnostics.record_input()
            try:
                add_message(message)
            except FrameError as error:
                self.diagnostics.record_error(str(error))
            for item in pop_ready():
                self.queue.put(item)

        return callback

    def make_observer_outputs(self) -> ObserverOutputs:
        """Return a builder that skips optional outputs while they have no subscribers."""
        return ObserverOutputs(
            RCLPY, self.get_namespace(), self.parameters.publish_target_frames, self.has_subscribers
        )

    def has_subscribers(self, topic: str) -> bool:
        return self._publishers_by_topic[topic].get_subscription_count() > 0

    def publish(self, topic: str, message: RosMessage) -> None:
        self._publishers_by_topic[topic].publish(message)

    def publish_all(self, topic_messages: Iterable[tuple[str, RosMessage]]) -> None:
        for topic, message in topic_messages:
            self.publish(topic, message)

    def record_output(self, stamp_ns: int, summary: str) -> None:
        """Count the frame with this stamp as published. The diagnostics show `summary`."""
        age_s = to_seconds(self.get_clock().now().nanoseconds - stamp_ns)
        self.diagnostics.record_output(age_s, summary)

    def _run_worker(self) -> None:
        while (item := self.queue.get()) is not None:
            start_s = time.monotonic()
            try:
                with self._stage_lock:
                    self.process_frame(item)
            except FrameError as error:
                self.diagnostics.record_error(str(error))
            except Exception:
                if not self.context.ok():  # publishing raced with the shutdown
                    return
                # Without its worker the node would seem alive. Exit, so that launch respawns it.
                self.get_logger().fatal(traceback.format_exc())
                os._exit(1)
            self.diagnostics.record_processing_time(time.monotonic() - start_s)
            self.queue.task_done()
            if (executor := self.executor) and any(s.throttle.is_active for s in self._inputs):
                executor.wake()  # to take the next image

    def _match_publishers(self) -> None:
        for subscription in self._inputs:
            subscription.match_publishers()

    def _on_pause_request(
        self, request: SetBool.Request, response: SetBool.Response
    ) -> SetBool.Response:
        """Unsubscribe while paused, which also saves the cost of transporting the messages."""
        self._pause_state.set_paused(request.data)
        if request.data:
            self._discovery_timer.cancel()
            for subscription in self._inputs:
                subscription.unsubscribe()
        else:
            self._discovery_timer.reset()
            self.diagnostics.restart_input_timeout()
            self._match_publishers()
        response.success, response.message = True, "paused" if request.data else "running"
        return response

    def _on_reset_request(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self.queue.clear()
        with self._stage_lock:
            self.reset_stage()
        response.success = True
        return response

    def _on_new_parameters(self, parameters: Parameters) -> None:
        with self._stage_lock:
            self.apply_parameters(parameters)
            self.parameters = parameters

    def _publish_diagnostics(self) -> None:
        report = self.diagnostics.make_report(
            pause_message=self._pause_state.describe_pause(),
            dropped_count=self.queue.dropped_count,
            skipped_count=sum(subscription.throttle.skipped_count for subscription in self._inputs),
            provider=self._provider,
            describe_missing_input=self._inputs[0].describe_missing_input,
        )
        diagnostic_array = make_diagnostic_array(
            RCLPY,
            self.get_clock().now().nanoseconds,
            name=self.get_fully_qualified_name(),
            hardware_id=get_observer_frame(self.get_namespace()),
            level=report.level,
            message=report.message,
            values=report.values,
        )
        self.publish("/diagnostics", diagnostic_array)
        if report.level != DiagnosticStatus.OK:
            self._log_throttled_warning(report.message)

    def _log_throttled_warning(self, text: str) -> None:
        """Throttle each distinct text separately, ignoring its stamps and measured values."""
        now_s, key = time.monotonic(), re.sub(r"\d+\.\d+", "", text)
        self._warning_times_s = {
            logged_key: time_s
            for logged_key, time_s in self._warning_times_s.items()
            if now_s - time_s < _WARNING_THROTTLE_S
        }
        if key not in self._warning_times_s:
            self._warning_times_s[key] = now_s
            self.get_logger().warning(text)
