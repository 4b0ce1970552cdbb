"""Select a bag's input topics.

A requested topic must exist. Otherwise a single candidate is selected, and several are an error.
"""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from mdsan_ros.errors import ArgumentError, FrameError, MdsanError
from mdsan_ros.geometry.transform_buffer import normalize_frame_id
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.io.bag.record import to_absolute_topic
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.from_ros import parse_frame_id
from mdsan_ros.messages.topics import (
    CAMERA_INFO_TYPE,
    DETECTIONS_TYPE,
    IMAGE_TYPES,
    POSE_TYPES,
    TF_TYPE,
    TRUTH_TYPES,
    is_camera_info_of,
)
from mdsan_ros.parameters import Parameters
from mdsan_ros.sync.frame_synchronizer import FrameSynchronizer
from mdsan_ros.timestamps import SECOND_NS

_logger = logging.getLogger(__name__)
_NON_CAMERA_TOPIC = re.compile(r"depth|overlay|theora|segmentation/labels", re.I)
_THERMAL_TOPIC = re.compile(r"therm|infrared|lwir|boson|lepton|(^|[/_])ir([/_]|$)", re.I)
_NON_OBSERVER_POSE_TOPIC = re.compile(r"truth|target|setpoint|goal|raw", re.I)
_TF_PROBE_DURATION_NS = 3 * SECOND_NS


@dataclass(frozen=True)
class TopicSelection:
    """The observer's input topics. An unused one is empty."""

    image: str
    camera_info: str
    pose: str  # unused if TF gives the attitude
    boxes: str
    truth: str
    transforms: list[str]

    def to_set(self) -> set[str]:
        """Return every topic that is used."""
        topics = {self.image, self.camera_info, self.pose, self.boxes, self.truth, *self.transforms}
        return topics - {""}


def select_topics(
    bag: Bag, parameters: Parameters, image: str = "", camera_info: str | None = ""
) -> TopicSelection:
    """Select the observer's inputs. `image` and `camera_info` request specific topics.

    No CameraInfo is selected if `camera_info` is None or `parameters.calibration` is set.
    """
    image = _select_image_topic(bag, image)
    if camera_info is None or parameters.calibration:
        camera_info = ""
    else:
        camera_info = _select_camera_info_topic(bag, camera_info, image)
    transforms = _select_tf_topics(bag, image)
    pose = _select_pose_topic(bag, parameters, image, transforms)
    boxes = parameters.boxes_topic
    if boxes:
        boxes = _select_topic(bag, "boxes_topic", boxes, bag.find_topics(DETECTIONS_TYPE))
    truth = to_absolute_topic(parameters.truth_topic)
    if truth not in bag.find_topics(*TRUTH_TYPES):
        truth = ""
    return TopicSelection(image, camera_info, pose, boxes, truth, transforms)


def select_rgbt_topics(bag: Bag, rgb: str = "", thermal: str = "") -> tuple[str, str]:
    """Return the RGB and thermal topics. One of them is empty if the bag lacks that camera."""
    image_topics, cameras = bag.find_topics(*IMAGE_TYPES), _find_camera_topics(bag)
    if rgb:
        rgb = _select_topic(bag, "rgb", rgb, image_topics)
    thermal_cameras = [topic for topic in cameras if _THERMAL_TOPIC.search(topic) and topic != rgb]
    if thermal or thermal_cameras:
        thermal = _select_topic(
            bag, "thermal", thermal, image_topics if thermal else thermal_cameras
        )
    rgb_cameras = [topic for topic in cameras if topic not in (*thermal_cameras, thermal)]
    if not rgb and (rgb_cameras or not thermal):
        rgb = _select_topic(bag, "rgb", "", rgb_cameras)
    if rgb == thermal:
        raise MdsanError(f"{rgb} cannot be both the RGB and the thermal topic")
    return rgb, thermal


def get_tf_handler(synchronizer: FrameSynchronizer, topic: str) -> Callable[[RosMessage], None]:
    """Return the synchronizer's method for the messages of a static or dynamic TF topic."""
    return synchronizer.add_tf_static if topic.endswith("_static") else synchronizer.add_tf


def _find_camera_topics(bag: Bag) -> list[str]:
    """Return one topic per camera, preferring the raw topic to its compressed form."""
    image_topics = bag.find_topics(*IMAGE_TYPES)
    compressed_copies = {
        f"{topic}/{transport}" for topic in image_topics for transport in ("compressed", "zstd")
    }
    topics = [topic for topic in image_topics if topic not in compressed_copies]
    return [topic for topic in topics if not _NON_CAMERA_TOPIC.search(topic)] or topics


def _select_image_topic(bag: Bag, requested: str) -> str:
    if requested:
        return _select_topic(bag, "image", requested, bag.find_topics(*IMAGE_TYPES))
    cameras = _find_camera_topics(bag)
    rgb_cameras = [topic for topic in cameras if not _THERMAL_TOPIC.search(topic)]
    return _select_topic(bag, "image", "", rgb_cameras or cameras)


def _select_camera_info_topic(bag: Bag, requested: str, image: str) -> str:
    """By default, select the topic that shares the longest namespace with `image`."""
    candidates = bag.find_topics(CAMERA_INFO_TYPE)
    if not candidates and not requested:
        raise ArgumentError(
            f"{bag.path} has no CameraInfo (calibration) topic: give a calibration file, or the "
            "horizontal field of view",
            "calibration",
            "fov",
        )
    if not requested:
        lengths = {
            topic: len(os.path.commonpath([topic, image]).strip("/")) for topic in candidates
        }
        candidates = [topic for topic in candidates if lengths[topic] == max(lengths.values())]
    topic = _select_topic(bag, "camera_info", requested, candidates)
    if not requested and not is_camera_info_of(topic, image):
        info_frame, image_frame = _read_first_frame_id(bag, topic), _read_first_frame_id(bag, image)
        if info_frame and image_frame and info_frame != image_frame:
            raise ArgumentError(
                f"the only CameraInfo, {topic}, is for the frame '{info_frame}', but {image} has "
                f"the frame '{image_frame}', so it is another camera's: select it explicitly if it "
                "does apply",
                "camera_info",
            )
    return topic


def _read_first_frame_id(bag: Bag, topic: str) -> str:
    for record in bag.read_records({topic}):
        with suppress(FrameError):
            return parse_frame_id(deserialize_record(record))
    return ""


def _select_tf_topics(bag: Bag, image: str) -> list[str]:
    """Return the TF topics of the root namespace and of the camera's, never another robot's."""
    topics = [topic for topic in bag.find_topics(TF_TYPE) if topic.endswith(("/tf", "/tf_static"))]
    namespaces = {topic.rpartition("/")[0] for topic in topics} - {""}
    candidates = [namespace for namespace in namespaces if image.startswith(f"{namespace}/")]
    if not candidates and "/tf" not in topics:
        if len(namespaces) > 1:
            raise MdsanError(
                f"the bag has several TF trees ({', '.join(topics)}), and none is in the namespace "
                f"of {image}: remove or rename the other robots' TF topics"
            )
        candidates = list(namespaces)
    namespace = max(candidates, key=len, default="")
    dynamic_topic = f"{namespace}/tf" if f"{namespace}/tf" in topics else "/tf"
    selected = {dynamic_topic, "/tf_static", f"{namespace}/tf_static"}
    return [topic for topic in topics if topic in selected]


def _select_pose_topic(bag: Bag, parameters: Parameters, image: str, transforms: list[str]) -> str:
    """By default, select a pose topic only if TF does not give the camera's attitude."""
    if parameters.pose_topic:
        return _select_topic(bag, "pose_topic", parameters.pose_topic, bag.find_topics(*POSE_TYPES))
    candidates = _find_observer_pose_topics(bag, to_absolute_topic(parameters.truth_topic))
    if not candidates or _has_attitude_in_tf(bag, parameters, image, transforms):
        return ""
    topic = _select_topic(bag, "pose_topic", "", candidates)
    _logger.info("TF has no attitude for the camera, so %s gives it", topic)
    return topic


def _find_observer_pose_topics(bag: Bag, truth: str) -> list[str]:
    """Return the candidates of the most informative message type that has any."""
    for type_name in POSE_TYPES:
        candidates = [
            topic
            for topic in bag.find_topics(type_name)
            if topic != truth and not _NON_OBSERVER_POSE_TOPIC.search(topic)
        ]
        if candidates:
            return candidates
    return []


def _has_attitude_in_tf(
    bag: Bag, parameters: Parameters, image: str, transforms: list[str]
) -> bool:
    """Return whether TF links the camera to a world frame within the first seconds of images."""
    synchronizer = FrameSynchronizer(parameters, image)
    camera_frame = normalize_frame_id(parameters.camera_frame)
    first_image_ns = None
    for record in bag.read_records({image, *transforms}):
        with suppress(FrameError):
            if record.topic != image:
                get_tf_handler(synchronizer, record.topic)(deserialize_record(record))
                continue
            camera_frame = camera_frame or parse_frame_id(deserialize_record(record))
            if first_image_ns is None:
                first_image_ns = record.time_ns
            if record.time_ns - first_image_ns > _TF_PROBE_DURATION_NS:
                break
    return synchronizer.pose_resolver.find_world_frame(camera_frame) is not None


def _select_topic(bag: Bag, argument: str, requested: str, candidates: list[str]) -> str:
    """Return `requested` or the only candidate. `argument` is the option that requests a topic."""
    role = argument.removesuffix("_topic")
    candidate_list = ", ".join(candidates) or "none"
    if requested:
        if to_absolute_topic(requested) not in candidates:
            message = f"{bag.path} has no {role} topic {requested}; it has {candidate_list}"
            raise ArgumentError(message, argument)
        return to_absolute_topic(requested)
    if not candidates:
        raise MdsanError(f"{bag.path} has no {role} topic; its topics are {', '.join(bag.types)}")
    if len(candidates) > 1:
        message = f"{bag.path} has several {role} topics: select one of {candidate_list}"
        raise ArgumentError(message, argument)
    return candidates[0]
