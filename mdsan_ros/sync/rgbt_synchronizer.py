"""Pairing of RGB and thermal images by stamp, which continues when either camera stops."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.messages.image_codec import ImageMessage
from mdsan_ros.parameters import SegmentationParameters
from mdsan_ros.timestamps import detect_time_reset, to_nanoseconds

_QUEUE_LENGTH = 64
_TIMEOUT_NS = to_nanoseconds(0.3)


@dataclass(frozen=True)
class RgbtPair:
    """The undecoded images of one frame. At most one of them is None."""

    stamp_ns: int  # on the RGB camera's clock
    rgb: ImageMessage | None
    thermal: ImageMessage | None

    def decode_images(self, on_error: Callable[[str], None]) -> tuple[Array | None, Array | None]:
        """Return the BGR and the thermal image. One that fails to decode is reported, and None."""

        def try_decode(decode: Callable[[], Array]) -> Array | None:
            try:
                return decode()
            except FrameError as error:
                on_error(str(error))
                return None

        return (
            try_decode(self.rgb.decode_bgr) if self.rgb else None,
            try_decode(self.thermal.decode_thermal) if self.thermal else None,
        )


class RgbtSynchronizer:
    """Match each RGB image with the nearest thermal image within `max_pair_gap`, without blocking.

    An RGB image is queued until no nearer thermal image can arrive. When one camera's stamps have
    advanced by 0.3 s with no image from the other, that other camera has timed out, and images
    pass unmatched until it returns. `message_filters.ApproximateTimeSynchronizer` would instead
    run at the slower camera's rate, and stop with either.
    """

    def __init__(self, parameters: SegmentationParameters) -> None:
        self._max_gap_ns = to_nanoseconds(parameters.max_pair_gap)
        self._thermal_offset_ns = to_nanoseconds(parameters.thermal_time_offset)
        self.reset()

    def reset(self) -> None:
        """Discard all queued images and stamps."""
        self._pending_rgb: deque[ImageMessage] = deque()
        self._recent_thermal: deque[ImageMessage] = deque(maxlen=_QUEUE_LENGTH)
        # Those since the last RGB image that are too far from it to be its match.
        self._unmatched_thermal: deque[ImageMessage] = deque(maxlen=_QUEUE_LENGTH)
        self._last_rgb_ns = 0
        self._last_thermal_ns = 0  # on the thermal camera's clock
        self._last_thermal_only_pair_ns = 0
        self._thermal_period_ns = 0
        self._rgb_timed_out = False
        self._thermal_timed_out = False

    def add_rgb(self, image: ImageMessage) -> None:
        """Queue an RGB image. Raises FrameError if its stamp is zero, repeated or out of order."""
        if detect_time_reset(image.stamp_ns, self._last_rgb_ns):
            self.reset()
        self._last_rgb_ns, self._rgb_timed_out = image.stamp_ns, False
        self._unmatched_thermal.clear()
        is_superseded = 0 <= self._last_thermal_only_pair_ns - image.stamp_ns < _TIMEOUT_NS
        if not is_superseded:
            self._pending_rgb.append(image)

    def add_thermal(self, image: ImageMessage) -> None:
        """Queue a thermal image. Raises FrameError as `add_rgb` does."""
        stamp_ns = image.stamp_ns
        if detect_time_reset(stamp_ns, self._last_thermal_ns):
            self.reset()
        self._thermal_period_ns = stamp_ns - self._last_thermal_ns if self._last_thermal_ns else 0
        self._last_thermal_ns, self._thermal_timed_out = stamp_ns, False
        self._recent_thermal.append(image)
        if abs(stamp_ns + self._thermal_offset_ns - self._last_rgb_ns) > self._max_gap_ns:
            self._unmatched_thermal.append(image)
            self._rgb_timed_out |= stamp_ns - self._unmatched_thermal[0].stamp_ns > _TIMEOUT_NS

    def pop_ready_pairs(self, end_of_stream: bool = False) -> Iterator[RgbtPair]:
        """Yield the pairs that no later image can change, oldest first."""
        while self._pending_rgb:
            stamp_ns = self._pending_rgb[0].stamp_ns
            if self._can_receive_nearer_thermal(stamp_ns):
                self._thermal_timed_out |= (
                    self._last_rgb_ns - stamp_ns > _TIMEOUT_NS
                    or len(self._pending_rgb) > _QUEUE_LENGTH
                )
                if not (self._thermal_timed_out or self._rgb_timed_out or end_of_stream):
                    return
            thermal = self._find_nearest_thermal(stamp_ns)
            yield RgbtPair(stamp_ns, self._pending_rgb.popleft(), thermal)

        ended_without_rgb = end_of_stream and not self._last_rgb_ns
        while self._unmatched_thermal and (self._rgb_timed_out or ended_without_rgb):
            thermal = self._unmatched_thermal.popleft()
            self._last_thermal_only_pair_ns = thermal.stamp_ns + self._thermal_offset_ns
            yield RgbtPair(self._last_thermal_only_pair_ns, None, thermal)

    def _can_receive_nearer_thermal(self, rgb_stamp_ns: int) -> bool:
        lag_ns = rgb_stamp_ns - self._thermal_offset_ns - self._last_thermal_ns
        return lag_ns > min(self._thermal_period_ns / 2, self._max_gap_ns)

    def _find_nearest_thermal(self, rgb_stamp_ns: int) -> ImageMessage | None:
        def compute_gap_ns(image: ImageMessage) -> int:
            return abs(image.stamp_ns + self._thermal_offset_ns - rgb_stamp_ns)

        nearest = min(self._recent_thermal, key=compute_gap_ns, default=None)
        return nearest if nearest and compute_gap_ns(nearest) <= self._max_gap_ns else None
