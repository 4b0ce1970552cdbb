"""Read video files with PyAV."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import convert_to_bgr
from mdsan_ros.messages.auto_gain import AutoGain
from mdsan_ros.messages.image_codec import MAX_SIDE_PX
from mdsan_ros.timestamps import SECOND_NS, TIME_RESET_THRESHOLD_NS, to_nanoseconds, to_seconds

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".mpg"),
    *(".mpeg", ".wmv", ".flv", ".ogv", ".mxf", ".y4m", ".mjpeg", ".h264", ".h265", ".hevc", ".gif"),
}

_logger = logging.getLogger(__name__)
_DEFAULT_RATE_HZ = 30.0
_MIN_GAP_PERIODS = 3.5


class VideoFrame(NamedTuple):
    """A decoded frame, rotated as a player shows it."""

    number: int  # from 0; frames that failed to decode are counted
    time_ns: int  # the presentation time since the first frame; strictly increasing
    samples: Array  # (height, width, 3) uint8 BGR, or (height, width) uint16 for deep mono video


class VideoReader:
    """A video file. Iteration yields (height, width, 3) uint8 BGR images.

    A pass over a damaged or truncated file yields all that decodes, and then logs a warning.

    Attributes:
        rate_hz: The mean frame rate.
        frame_count: From the header, or else estimated from the duration; 0 if unknown.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open_stream() as (container, stream):
            self.rate_hz = float(stream.average_rate or stream.guessed_rate or _DEFAULT_RATE_HZ)
            self._header_frame_count = stream.frames
            self._duration_s = _get_duration_s(container, stream)
        self.frame_count = self._header_frame_count or round(self._duration_s * self.rate_hz)

    def __iter__(self) -> Iterator[Array]:
        return (image for _, image in self.read_bgr_frames())

    def read_bgr_frames(self) -> Iterator[tuple[VideoFrame, Array]]:
        """Yield each frame with its BGR image. 16-bit samples are scaled as in a bag."""
        auto_gain = AutoGain()
        for frame in self.read_frames():
            yield frame, convert_to_bgr(frame.samples, auto_gain, frame.time_ns)

    def read_frames(self) -> Iterator[VideoFrame]:
        """Yield the frames at the file's bit depth. Raises MdsanError if none decodes."""
        period_ns, damage = to_nanoseconds(1 / self.rate_hz), _DamageLog()
        number, time_ns, origin_ns = -1, -period_ns, None
        reformatter = av.video.reformatter.VideoReformatter()
        for frame in self._decode_frames(damage):
            previous_ns, time_ns = time_ns, time_ns + period_ns
            if frame.pts is not None and frame.time_base:
                presentation_ns = round(frame.pts * frame.time_base * SECOND_NS)
                if origin_ns is None or (  # the clock restarts in concatenated files
                    presentation_ns - origin_ns < previous_ns - TIME_RESET_THRESHOLD_NS
                ):
                    origin_ns = presentation_ns - time_ns
                time_ns = max(presentation_ns - origin_ns, previous_ns + period_ns // 100)
            period_count = (time_ns - previous_ns) / period_ns
            if period_count > _MIN_GAP_PERIODS:
                damage.add_gap(previous_ns, time_ns)
            number += max(round(period_count), 1) if damage.error_count else 1
            damage.decoded_count, damage.end_ns = damage.decoded_count + 1, time_ns
            yield VideoFrame(number, time_ns, _convert_frame(frame, reformatter))
        if not damage.decoded_count:
            raise MdsanError(f"{self._path} has no frame that can be decoded")
        if problems := damage.describe(self._header_frame_count, self._duration_s, self.rate_hz):
            _logger.warning("%s is damaged or incomplete: %s", self._path, "; ".join(problems))

    def _decode_frames(self, damage: "_DamageLog") -> Iterator[av.VideoFrame]:
        with self._open_stream() as (container, stream):
            for packet in _demux_packets(container, stream, damage):
                damage.discarded_count += bool(packet and packet.is_discard)
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError as error:
                    if isinstance(error, MemoryError):
                        raise
                    damage.add_error()
                    continue
                for frame in frames:
                    self._check_size(frame.width, frame.height)
                    if frame.is_corrupt or (packet and packet.is_corrupt):
                        damage.add_error()
                    yield frame

    @contextmanager
    def _open_stream(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            container = _open_container(self._path)
        except av.FFmpegError as error:
            raise MdsanError(
                f"{self._path} is not a readable image or video ({error.strerror}); an MP4 file "
                "whose recording was interrupted has no index"
            ) from None
        with container:
            stream = container.streams.best("video")
            # FFmpeg renders a text file as a video of a terminal.
            if not isinstance(stream, av.VideoStream) or container.format.name == "tty":
                raise MdsanError(f"{self._path} has no video stream")
            if stream.codec_context is None:
                raise MdsanError(f"{self._path} has a video codec that FFmpeg cannot decode")
            self._check_size(stream.codec_context.width, stream.codec_context.height)
            yield container, stream

    def _check_size(self, width: int, height: int) -> None:
        if max(width, height) > MAX_SIDE_PX:
            raise MdsanError(
                f"{self._path} is {width}×{height}, and the limit is {MAX_SIDE_PX} px per side"
            )


class _DamageLog:
    """The decoding errors and the gaps of one pass over a video."""

    def __init__(self) -> None:
        self.decoded_count = self.discarded_count = self.error_count = self.end_ns = 0
        self._first_error_ns = self._gap_count = 0
        self._longest_gap_ns = (0, 0)

    def add_error(self) -> None:
        self._first_error_ns = self._first_error_ns if self.error_count else self.end_ns
        self.error_count += 1

    def add_gap(self, start_ns: int, end_ns: int) -> None:
        self._gap_count += 1
        if end_ns - start_ns > self._longest_gap_ns[1] - self._longest_gap_ns[0]:
            self._longest_gap_ns = start_ns, end_ns

    def describe(self, header_frame_count: int, duration_s: float, rate_hz: float) -> list[str]:
        """Return the problems. A gap in a file with all its frames is only a variable rate."""
        problems, end_s = [], to_seconds(self.end_ns)
        if self.error_count:
            first_s = to_seconds(self._first_error_ns)
            problems.append(f"{self.error_count} decoding error(s), the first at {first_s:.2f} s")
        expected_count = header_frame_count - self.discarded_count
        if header_frame_count and self.decoded_count >= expected_count:
            return problems
        if header_frame_count:
            problems.append(f"{self.decoded_count} of {expected_count} frames were decoded")
        if self._gap_count:
            start_s, stop_s = map(to_seconds, self._longest_gap_ns)
            problems.append(
                f"{self._gap_count} gap(s), the longest from {start_s:.2f} s to {stop_s:.2f} s"
            )
        if (duration_s - end_s) * rate_hz > 2 * _MIN_GAP_PERIODS:
            problems.append(f"it ends at {end_s:.2f} s of {duration_s:.2f} s")
        return problems


def make_file_url(path: Path) -> str:
    """Return a URL in which FFmpeg takes no part of the filename for a protocol."""
    return f"file:{path.absolute()}"


def _open_container(path: Path) -> av.container.InputContainer:
    options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
    try:
        return av.open(make_file_url(path), "r", **options)
    except UnicodeDecodeError:  # only older PyAV versions raise this, and have the option
        options["metadata_errors"] = "replace"
        return av.open(make_file_url(path), "r", **options)


def _get_duration_s(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def _demux_packets(
    container: av.container.InputContainer, stream: av.VideoStream, damage: _DamageLog
) -> Iterator["av.Packet | None"]:
    """Yield the packets. After a read error, a final None flushes the decoder."""
    try:
        yield from container.demux(stream)
    except av.FFmpegError:
        damage.add_error()
        yield None


def _convert_frame(
    frame: av.VideoFrame, reformatter: av.video.reformatter.VideoReformatter
) -> Array:
    is_deep_mono = frame.format.name.startswith("gray") and frame.format.components[0].bits > 8
    samples = reformatter.reformat(frame, format="gray16le" if is_deep_mono else "bgr24")
    return np.ascontiguousarray(np.rot90(samples.to_ndarray(), round(frame.rotation / 90)))
