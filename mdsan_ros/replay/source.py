"""A bag's frames, synchronized with calibration and poses exactly as in the detector node."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from mdsan_ros.datasets.mav6d import Mav6dStorage, is_mav6d
from mdsan_ros.errors import ArgumentError, FrameError, MdsanError
from mdsan_ros.estimation.target_size import get_target_size_m
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.io.bag.record import Record
from mdsan_ros.io.bag.topic_selection import get_tf_handler, select_topics
from mdsan_ros.io.box_table import BoxTable
from mdsan_ros.io.calibration import make_pinhole_camera, read_calibration
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.frame import Frame
from mdsan_ros.messages.from_ros import TargetState, parse_image, parse_target_state
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.error_counter import ErrorCounter
from mdsan_ros.replay.video_storage import VideoOptions, VideoStorage, is_video_source
from mdsan_ros.sync.frame_synchronizer import FrameSynchronizer
from mdsan_ros.timestamps import to_seconds

_logger = logging.getLogger(__name__)
_MAX_LOGGED_ERRORS = 10
# After this many errors without any localized frame, frames that have no view are not decoded,
# so that a long, unusable bag is rejected quickly.
_MAX_INITIAL_ERRORS = 60
_FOV_FOCAL_LENGTH_SIGMA = 0.1  # relative, for a field of view from a data sheet
_DEFAULT_SIZE_SIGMA = 0.06  # relative


@dataclass(frozen=True)
class ReplayOptions:
    """What to read from a bag. An empty topic is selected automatically."""

    image_topic: str = ""
    camera_info_topic: str = ""
    boxes_path: Path | None = None  # a CSV file of detections that replace the detector's
    start_s: float = 0.0  # in receive time since the bag's first message
    end_s: float = math.inf
    fov_deg: float | None = None  # the horizontal field of view, instead of a calibration
    video: VideoOptions = field(default_factory=VideoOptions)


def open_recording(
    path: Path, video_options: VideoOptions | None = None, serialize_images: bool = True
) -> Bag:
    """Open a bag, or present a video, an image directory or a part of MAV6D as a bag."""
    video_options, is_dataset = video_options or VideoOptions(), is_mav6d(path)
    if not is_dataset and is_video_source(path):
        return Bag(path, VideoStorage(path, video_options, serialize_images))
    bag = Bag(path, Mav6dStorage(path) if is_dataset else None)
    if video_options != VideoOptions():
        raise ArgumentError(
            f"{path} has its own stamps and poses: omit the options for videos",
            *("camera_pitch", "poses", "pose_axes", "first_stamp", "rate"),
        )
    return bag


def list_inputs(parameters: Parameters, options: ReplayOptions) -> list[Path]:
    """Return the files that a replay reads besides its recording."""
    paths = (options.boxes_path, options.video.poses_path, parameters.calibration)
    return [Path(path) for path in paths if path]


def add_fov_uncertainty(parameters: Parameters, fov_deg: float) -> Parameters:
    """Widen the size and attitude sigmas to cover the error of an uncalibrated focal length.

    That error scales the range as a size error does, and a typical bearing's off-axis angle too.
    """
    size_m = get_target_size_m(parameters.estimation) or 0.0
    size_sigma_m = parameters.target_size_sigma or _DEFAULT_SIZE_SIGMA * size_m
    bearing_sigma_deg = _FOV_FOCAL_LENGTH_SIGMA * fov_deg / 4
    return replace(
        parameters,
        target_size_sigma=min(math.hypot(size_sigma_m, _FOV_FOCAL_LENGTH_SIGMA * size_m), 20),
        attitude_sigma=min(math.hypot(parameters.attitude_sigma, bearing_sigma_deg), 20),
    )


class Replay:
    """A single pass over a recording, which yields each Frame with its decoded BGR image.

    Attributes:
        on_record: Called with each record, before it is deserialized.
        on_ground_truth: Called with each true state of the target.
        localized_frame_count: The number of frames so far that had a view.
        errors: Why messages were rejected, and why frames had no view.
    """

    def __init__(
        self,
        path: Path,
        parameters: Parameters,
        options: ReplayOptions | None = None,
        show_progress: bool = True,
    ) -> None:
        self._options = options = options or ReplayOptions()
        self._show_progress = show_progress
        self.path = path
        self.input_paths = [path, *list_inputs(parameters, options)]
        if options.fov_deg and parameters.calibration:
            raise ArgumentError(
                "give a calibration or a field of view, not both", "calibration", "fov"
            )
        self._bag = open_recording(path, options.video, serialize_images=False)
        self._box_table = BoxTable(options.boxes_path) if options.boxes_path else None
        self.topics = select_topics(
            self._bag,
            parameters,
            options.image_topic,
            None if options.fov_deg else options.camera_info_topic,
        )
        self.synchronizer = FrameSynchronizer(
            replace(parameters, pose_topic=self.topics.pose), self.topics.image
        )
        if parameters.calibration:
            camera = read_calibration(Path(parameters.calibration), self.topics.image)
            self.synchronizer.set_camera(camera)
        self.transform_buffer = self.synchronizer.pose_resolver.transform_buffer
        self.has_external_detections = self._box_table is not None
        self.on_record: Callable[[Record], None] = lambda record: None
        self.on_ground_truth: Callable[[TargetState], None] = lambda state: None
        self.localized_frame_count = 0
        self.errors = ErrorCounter()
        self._image_size: tuple[int, int] | None = None

    def estimate_rate_hz(self) -> float:
        """Return the frame rate of the first images."""
        return self._bag.estimate_rate_hz(self.topics.image)

    def estimate_duration_s(self) -> float:
        """Estimate the selected interval's length from the image count and the initial rate."""
        bag_duration_s = self._bag.counts[self.topics.image] / self.estimate_rate_hz()
        return min(bag_duration_s, self._options.end_s) - self._options.start_s

    def __iter__(self) -> Iterator[tuple[Frame, Array]]:
        """Yield the frames. If none had a view, raise MdsanError with the most common reason."""
        for frame in self._synchronize_frames():
            if frame.view_error:
                self.errors.add(frame.view_error)
                if not self.localized_frame_count and self.errors.total > _MAX_INITIAL_ERRORS:
                    continue
            try:
                image = frame.image.decode_bgr()
            except FrameError as error:
                self.errors.add(str(error))
                continue
            self.localized_frame_count += frame.view is not None
            yield self._add_table_detections(frame), image
        self._report_errors()

    def _add_table_detections(self, frame: Frame) -> Frame:
        if self._box_table is None:
            return frame
        return replace(frame, detections=self._box_table.get_detections(frame.stamp_ns))

    def _synchronize_frames(self) -> Iterator[Frame]:
        handlers = self._make_handlers()
        for record in self._read_selected_records():
            self.on_record(record)
            try:
                handlers[record.topic](deserialize_record(record))
            except FrameError as error:
                self.errors.add(str(error))
            yield from self.synchronizer.pop_ready_frames()
        yield from self.synchronizer.pop_ready_frames(end_of_stream=True)

    def _make_handlers(self) -> dict[str, Callable[[RosMessage], None]]:
        topics, synchronizer = self.topics, self.synchronizer
        handlers: dict[str, Callable[[RosMessage], None]] = {
            topics.truth: lambda message: self.on_ground_truth(parse_target_state(message)),
            topics.pose: synchronizer.add_pose,
            topics.boxes: synchronizer.add_detections,
            topics.camera_info: synchronizer.add_camera_info,
            topics.image: self._add_image,
        }
        for topic in topics.transforms:
            handlers[topic] = get_tf_handler(synchronizer, topic)
        return handlers

    def _add_image(self, message: RosMessage) -> None:
        if self._image_size is None:
            self._image_size = size = parse_image(message).size
            if self._options.fov_deg:
                self.synchronizer.set_camera(make_pinhole_camera(*size, self._options.fov_deg))
            if self._box_table:
                self._box_table.check_image_size(*size)
        self.synchronizer.add_image(message)

    def _read_selected_records(self) -> Iterator[Record]:
        """Yield the records up to `end_s`. Before `start_s`, skip only the images."""
        start_s, end_s = self._options.start_s, self._options.end_s
        first_time_ns = None
        with tqdm(
            total=self._bag.counts[self.topics.image],
            desc="replaying",
            unit="frame",
            disable=None if self._show_progress else True,  # None: shown only on a terminal
        ) as progress:
            for record in self._bag.read_records(self.topics.to_set()):
                if first_time_ns is None:
                    first_time_ns = record.time_ns
                if record.topic == self.topics.image:
                    progress.update()
                    time_s = to_seconds(record.time_ns - first_time_ns)
                    if time_s >= end_s:
                        return
                    if start_s and time_s < start_s:
                        continue
                yield record

    def _report_errors(self) -> None:
        """Raise if the replay gave no usable frame, and otherwise log the most common errors."""
        errors = self.errors.get_most_common(_MAX_LOGGED_ERRORS)
        if not self.localized_frame_count:
            if errors:
                raise MdsanError(errors[0][0])
            raise ArgumentError(
                f"{self.topics.image} has no image between {self._options.start_s:g} s and "
                f"{self._options.end_s:g} s",
                "start",
                "end",
            )
        if self._box_table:
            self._box_table.report_unmatched_rows()
        for message, count in errors:
            _logger.warning("no estimate for %d frame%s: %s", count, "s" * (count > 1), message)
