"""A simulated flight as the messages that a drone would publish, with ground truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from mdsan_ros.io.bag.storage import Record
from mdsan_ros.io.bag.writer import write_bag
from mdsan_ros.messages.standard_msgs import (
    make_camera_info,
    make_compressed_image,
    make_odometry,
    make_tf_message,
    make_transform,
)
from mdsan_ros.messages.typestore import ROSBAGS, get_type_name, serialize_message
from mdsan_ros.simulation.trajectories import LINK_FROM_OPTICAL, Flight
from mdsan_ros.simulation.world import World
from mdsan_ros.timestamps import SECOND_NS, to_nanoseconds

START_NS = 1_000 * SECOND_NS
IMAGE_TOPIC = "/camera/image_raw/compressed"
INFO_TOPIC = "/camera/camera_info"
DEMO_TARGET_SIZE_M = 0.45

_DEMO_DURATION_S = 20.0
_POSE_RATE_HZ = 50  # differs from the frame rate, so that poses must be interpolated
_WORLD_FRAME = "odom"
_BODY_FRAME = "base_link"
_GIMBAL_FRAME = "camera_link"
_OPTICAL_FRAME = "camera_optical"
_JPEG_FORMAT = "bgr8; jpeg compressed bgr8"


class Message(NamedTuple):
    """A ROS message with its topic and its receive time."""

    topic: str
    time_ns: int
    content: Any  # a rosbags message

    @property
    def type(self) -> str:
        return get_type_name(self.content)

    def to_record(self) -> Record:
        """Serialize the message for a bag."""
        return Record(self.topic, self.type, self.time_ns, serialize_message(self.content))


def make_demo_world() -> World:
    """Return the flight of `mdsan demo` and of `demo:=true`."""
    return World.create("random", _DEMO_DURATION_S, seed=0, size_m=DEMO_TARGET_SIZE_M)


def count_frames(world: World, rate_hz: float) -> int:
    """Return the number of images that `generate_messages` yields."""
    return max(1, round(world.flight.duration_s * rate_hz))


def generate_messages(world: World, rate_hz: float = 30.0) -> Iterator[Message]:
    """Yield the flight's TF, ground truth, CameraInfo and JPEG images, from `START_NS` on."""
    mount = make_transform(
        ROSBAGS, START_NS, _GIMBAL_FRAME, _OPTICAL_FRAME, np.zeros(3), LINK_FROM_OPTICAL
    )
    yield Message("/tf_static", START_NS, make_tf_message(ROSBAGS, [mount]))
    pose_index = 0
    for frame_index in range(count_frames(world, rate_hz)):
        time_s = frame_index / rate_hz
        while pose_index / _POSE_RATE_HZ <= time_s:
            yield from _generate_pose_messages(world, pose_index / _POSE_RATE_HZ)
            pose_index += 1
        yield from _generate_camera_messages(world, time_s)
    yield from _generate_pose_messages(world, pose_index / _POSE_RATE_HZ)


def write_flight(world: World, rate_hz: float, path: Path) -> None:
    """Render the flight into a new bag at `path`, with a progress bar on a terminal."""
    frame_count = count_frames(world, rate_hz)
    progress = tqdm(total=frame_count, desc="simulating", unit="frame", disable=None)
    with write_bag(path) as write_record, progress:
        for message in generate_messages(world, rate_hz):
            write_record(message.to_record())
            progress.update(message.topic == IMAGE_TOPIC)


def _generate_camera_messages(world: World, time_s: float) -> Iterator[Message]:
    stamp_ns = START_NS + to_nanoseconds(time_s)
    camera_info = make_camera_info(ROSBAGS, stamp_ns, _OPTICAL_FRAME, world.camera)
    yield Message(INFO_TOPIC, stamp_ns, camera_info)
    image, _ = world.render(time_s)
    jpeg = world.sensor.encode_jpeg(image).ravel()
    image_msg = make_compressed_image(ROSBAGS, stamp_ns, _OPTICAL_FRAME, jpeg, _JPEG_FORMAT)
    yield Message(IMAGE_TOPIC, stamp_ns, image_msg)


def _generate_pose_messages(world: World, time_s: float) -> Iterator[Message]:
    stamp_ns = START_NS + to_nanoseconds(time_s)
    yield _make_observer_tf(world.flight, time_s, stamp_ns)
    for number, trajectory in enumerate(world.flight.targets[: len(world.airframes)], 1):
        name = "target" if number == 1 else f"target_{number}"
        world_from_target = trajectory.world_from_body(time_s)
        odometry = make_odometry(
            ROSBAGS,
            stamp_ns,
            _WORLD_FRAME,
            f"true_{name}",
            trajectory.position_m(time_s),
            trajectory.velocity_mps(time_s) @ world_from_target,
            world_from_target,
        )
        yield Message(f"/ground_truth/{name}", stamp_ns, odometry)


def _make_observer_tf(flight: Flight, time_s: float, stamp_ns: int) -> Message:
    """Return the body pose, with the autopilot's attitude error, and the exact gimbal angle."""
    position_m = flight.observer.position_m(time_s)
    world_from_body = flight.observer.world_from_body(time_s)
    estimated_attitude = flight.estimated_from_world(time_s) @ world_from_body
    body_from_gimbal = world_from_body.T @ flight.world_from_camera(time_s) @ LINK_FROM_OPTICAL.T
    transforms = [
        make_transform(
            ROSBAGS, stamp_ns, _WORLD_FRAME, _BODY_FRAME, position_m, estimated_attitude
        ),
        make_transform(
            ROSBAGS, stamp_ns, _BODY_FRAME, _GIMBAL_FRAME, np.zeros(3), body_from_gimbal
        ),
    ]
    return Message("/tf", stamp_ns, make_tf_message(ROSBAGS, transforms))
