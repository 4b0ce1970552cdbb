"""Clips with true boxes, for detection.py and calibrate_scores.py."""

from typing import NamedTuple

import cv2
import numpy as np

from mdsan_ros.datasets.labeled_videos import read_video_labels
from mdsan_ros.io.box_table import BoxTable
from mdsan_ros.io.images import find_images, read_image
from mdsan_ros.io.video import VideoReader
from mdsan_ros.observations import View
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay
from mdsan_ros.simulation.sensor import Sensor
from mdsan_ros.simulation.world import World
from mdsan_ros.timestamps import to_nanoseconds

NO_BOXES = np.zeros((0, 4))


class LabeledFrame(NamedTuple):
    stamp_ns: int
    image: np.ndarray
    true_boxes: np.ndarray | None  # (n, 4), of drones; None if the frame has no labels
    view: View | None = None
    jpeg: np.ndarray | None = None  # of a simulated frame


def match_centers(boxes, true_boxes):
    """Return whether each of n boxes has its center inside each of m true boxes, shape (n, m)."""
    offsets = np.reshape(boxes, (-1, 1, 4))[..., :2] - true_boxes[:, :2]
    return (np.abs(offsets) <= true_boxes[:, 2:] / 2).all(axis=2)


def read_video_clips(directory):
    """Yield the name, whether it shows a drone, and the frames of each labeled video."""
    for path, labels in read_video_labels(directory).items():
        has_drone = any(label.is_drone for frame in labels.values() for label in frame)
        yield path.stem, has_drone, _read_video(path, labels)


def _read_video(path, labels):
    video = VideoReader(path)
    for index, image in enumerate(video):
        boxes = [label.box for label in labels.get(index, []) if label.is_drone]
        stamp_ns = to_nanoseconds(1 + index / video.rate_hz)
        yield LabeledFrame(stamp_ns, image, np.reshape(boxes, (-1, 4)))


def read_flight(directory, is_mirrored=False, scale=1.0):
    """Yield the frames of `bag`, with the boxes of `boxes.csv`. The camera must be fixed."""
    table = BoxTable(directory / "boxes.csv")
    for frame, image in Replay(directory / "bag", Parameters(), show_progress=False):
        boxes = table.get_detections(frame.stamp_ns).boxes
        if is_mirrored:
            image, boxes = cv2.flip(image, 1), boxes * [-1, 1, 1, 1] + [image.shape[1] - 1, 0, 0, 0]
        if scale != 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        yield LabeledFrame(frame.stamp_ns, image, scale * boxes if len(boxes) else None)


def generate_pans(directory, rate_hz, duration_s=2.0):
    """Yield a 640×480 pan at 20 px/s, with sensor noise, over each drone-free image."""
    for seed, path in enumerate(find_images(directory)):
        yield _generate_pan(read_image(path), rate_hz, duration_s, np.random.default_rng(seed))


def _generate_pan(source, rate_hz, duration_s, rng):
    scale = max(700 / source.shape[1], 540 / source.shape[0])
    source = cv2.resize(source, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    angle, sensor = rng.uniform(0, 2 * np.pi), Sensor(blur_px=0.3)
    velocity_px_s = 20 * np.array([np.cos(angle), np.sin(angle)])
    for time_s in np.arange(0, duration_s, 1 / rate_hz):
        center_px = np.divide(source.shape[1::-1], 2) + velocity_px_s * (time_s - duration_s / 2)
        image = cv2.getRectSubPix(source, (640, 480), center_px.tolist())
        image = sensor.apply_effects(image, rng, np.zeros(2))
        yield LabeledFrame(to_nanoseconds(1 + time_s), image, NO_BOXES)


def render_flight(world: World, rate_hz):
    """Yield the frames of a simulated flight, after JPEG compression."""
    for time_s in np.arange(0, world.flight.duration_s, 1 / rate_hz):
        image, boxes = world.render(time_s)
        jpeg, true_boxes = world.sensor.encode_jpeg(image), np.reshape([*boxes.values()], (-1, 4))
        image, view = cv2.imdecode(jpeg, cv2.IMREAD_COLOR), world.get_view(time_s)
        yield LabeledFrame(to_nanoseconds(1 + time_s), image, true_boxes, view, jpeg)
