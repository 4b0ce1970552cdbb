"""A synthetic pedestrian who walks along a street, in RGB and thermal images with labels."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from mdsan_ros.messages.standard_msgs import make_image
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.simulation.recording import START_NS, Message
from mdsan_ros.timestamps import to_nanoseconds

PERSON_ID = 2
IMAGE_SIZE = (480, 320)
RGB_TOPIC, THERMAL_TOPIC = "/camera/image_raw", "/thermal/image_raw"


class LabeledFrame(NamedTuple):
    bgr: np.ndarray
    thermal: np.ndarray  # uint16, from 7800 to 8200
    labels: np.ndarray


def render_frame(time_s=0.0):
    """Render the scene, with sensor noise that depends only on `time_s`."""
    person_mask = _render_person_mask(time_s)
    bgr, thermal = _render_background()
    rng = np.random.default_rng(round(1000 * time_s))
    bgr = np.where(person_mask[..., None], [50, 35, 30], bgr) + rng.integers(-2, 3, bgr.shape)
    person_thermal = 8170 + 2 * (thermal - 7875) / 3
    thermal = cv2.GaussianBlur(np.where(person_mask, person_thermal, thermal), (0, 0), 1)
    thermal = (thermal + rng.integers(-2, 3, thermal.shape)).clip(7800, 8200)
    return LabeledFrame(bgr.astype(np.uint8), thermal.astype(np.uint16), PERSON_ID * person_mask)


def to_thermal8(thermal):
    """Convert the thermal image of `render_frame` to uint8."""
    return (thermal // 2 - 3900).astype(np.uint8)


def compute_person_iou(labels, time_s=0.0):
    """Return the IoU of the person class in a label image of any size, from 0 to 1."""
    size = labels.shape[::-1]
    truth = cv2.resize(_render_person_mask(time_s), size, interpolation=cv2.INTER_NEAREST) > 0
    predicted = labels == PERSON_ID
    return (predicted & truth).sum() / (predicted | truth).sum()


def make_messages(duration_s=1.0, rgb_hz=15, thermal_hz=9, start_s=0.0):
    """Return both cameras' messages in stamp order. Thermal has half the resolution."""

    def get_times_s(rate_hz):
        return [start_s + index / rate_hz for index in range(round(duration_s * rate_hz))]

    messages = [
        _make_message(RGB_TOPIC, "rgb_optical", time_s, render_frame(time_s).bgr)
        for time_s in get_times_s(rgb_hz)
    ]
    for time_s in get_times_s(thermal_hz):
        thermal = cv2.resize(render_frame(time_s).thermal, None, fx=0.5, fy=0.5)
        messages.append(_make_message(THERMAL_TOPIC, "thermal_optical", time_s, thermal))
    return sorted(messages, key=lambda message: message.time_ns)


def write_dataset(directory, names):
    """Write one frame per name to rgb/, thermal/ and labels/, and return `directory`."""
    for index, name in enumerate(names):
        images = render_frame(index / 10)
        for subdirectory, image in zip(("rgb", "thermal", "labels"), images, strict=True):
            write_image(directory / subdirectory / f"{name}.png", image)
    return directory


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image)


def _make_message(topic, frame_id, time_s, image):
    stamp_ns = START_NS + to_nanoseconds(time_s)
    return Message(topic, stamp_ns, make_image(ROSBAGS, stamp_ns, frame_id, image))


def _render_person_mask(time_s):
    mask, x = np.zeros(IMAGE_SIZE[::-1], np.uint8), round(180 + 30 * time_s)
    cv2.ellipse(mask, (x, 118), (8, 10), 0, 0, 360, 1, -1)  # head
    cv2.line(mask, (x, 143), (x, 180), 1, 26)  # torso
    for side in (-1, 1):
        cv2.line(mask, (x + 14 * side, 138), (x + 20 * side, 188), 1, 8)  # arm
        cv2.line(mask, (x + 6 * side, 188), (x + 9 * side, 255), 1, 12)  # leg
    return mask


@cache
def _render_background():
    noise = np.random.default_rng(0).normal(0, 1, (20, 30))
    texture = cv2.resize(noise, IMAGE_SIZE, interpolation=cv2.INTER_CUBIC)
    is_road = np.indices(texture.shape)[0] > 150
    bgr = np.where(is_road[..., None], [120, 120, 120], [70, 110, 80]) + 7 * texture[..., None]
    return bgr, 7850 + 50 * is_road + 12 * texture
