"""Write H.264 video, which browsers play, with PyAV."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.video import VideoReader, make_file_url
from mdsan_ros.timestamps import SECOND_NS

VIDEO_FILE = "annotated.mp4"

_MIN_OUTPUT_SIDE_PX = 16
_OUTPUT_TICKS_PER_SECOND = 90_000
_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "20", "threads": "2"}


@contextmanager
def write_video(path: Path, rate_hz: float) -> Iterator[Callable[..., None]]:
    """Yield `write_frame(bgr, time_ns=None)`, which appends to an H.264 video.

    Frames are 1 / `rate_hz` apart, unless their `time_ns` increase. Each is fitted into the size
    of the first, rounded down to even numbers. Raises MdsanError if the file is incomplete.
    """
    writer = _VideoWriter(path, rate_hz)
    try:
        yield writer.write_frame
    except BaseException:
        writer.abort()
        raise
    writer.close()


class _VideoWriter:
    def __init__(self, path: Path, rate_hz: float) -> None:
        self._path, self._rate_hz = path, rate_hz
        self._time_base = Fraction(1, _OUTPUT_TICKS_PER_SECOND)
        self._container = av.open(make_file_url(path), "w", options={"movflags": "+faststart"})
        rate = Fraction(rate_hz).limit_denominator(1001)
        self._stream = self._container.add_stream("libx264", rate, _ENCODER_OPTIONS)
        self._stream.codec_context.pix_fmt = "yuv420p"
        self._stream.codec_context.time_base = self._time_base
        self._frame_count, self._elapsed_s, self._previous_ns = 0, 0.0, math.inf

    def write_frame(self, image: Array, time_ns: int | None = None) -> None:
        codec = self._stream.codec_context
        if not self._frame_count:
            sides = (max(_MIN_OUTPUT_SIDE_PX, side // 2 * 2) for side in image.shape[:2])
            codec.height, codec.width = sides
        elif time_ns is not None and time_ns > self._previous_ns:
            self._elapsed_s += max((time_ns - self._previous_ns) / SECOND_NS, 1e-4)
        else:
            self._elapsed_s += 1 / self._rate_hz
        self._previous_ns = math.inf if time_ns is None else time_ns
        yuv: Array = cv2.cvtColor(
            _fit_image(image, codec.width, codec.height), cv2.COLOR_BGR2YUV_I420
        )
        frame = av.VideoFrame.from_ndarray(yuv, "yuv420p")
        frame.pts = round(self._elapsed_s * _OUTPUT_TICKS_PER_SECOND)
        frame.time_base = self._time_base
        with self._translate_errors():
            self._container.mux(self._stream.encode(frame))
        self._frame_count += 1

    def close(self) -> None:
        with self._translate_errors(), self._container:
            if not self._frame_count:
                return
            self._container.mux(self._stream.encode())
        if (actual_count := VideoReader(self._path).frame_count) != self._frame_count:
            raise MdsanError(
                f"cannot write {self._path.name}: it has {actual_count} of {self._frame_count} "
                "frames; check the free disk space"
            )

    def abort(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise MdsanError(f"cannot write {self._path.name}: {error.strerror}") from None


def _fit_image(image: Array, width: int, height: int) -> Array:
    """Crop an odd row or column. Letterbox an image of any other size."""
    if 0 <= image.shape[0] - height <= 1 and 0 <= image.shape[1] - width <= 1:
        return image[:height, :width]
    return np.asarray(ImageOps.pad(Image.fromarray(image), (width, height)))
