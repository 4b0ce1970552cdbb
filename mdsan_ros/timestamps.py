"""Time in integer nanoseconds. It comes from message stamps, never from a clock."""

from mdsan_ros.errors import FrameError

SECOND_NS = 1_000_000_000
# A longer step backward is a time reset, such as a looping bag. A shorter one is a late message.
TIME_RESET_THRESHOLD_NS = SECOND_NS // 2


def detect_time_reset(stamp_ns: int, previous_stamp_ns: int) -> bool:
    """Return whether an image's stamp marks a time reset.

    Raises FrameError for a stamp that is zero, repeated or out of order.
    """
    if stamp_ns <= 0:
        raise FrameError("the image's stamp is zero: configure the camera driver to set it")
    if previous_stamp_ns - TIME_RESET_THRESHOLD_NS <= stamp_ns <= previous_stamp_ns:
        raise FrameError(
            f"image stamp {format_stamp(stamp_ns)} s is not later than "
            f"the previous stamp {format_stamp(previous_stamp_ns)} s"
        )
    return stamp_ns < previous_stamp_ns


def to_seconds(nanoseconds: int) -> float:
    return nanoseconds / SECOND_NS


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND_NS)


def format_stamp(stamp_ns: int) -> str:
    """Return seconds with nine decimals, without floating-point rounding."""
    return f"{stamp_ns // SECOND_NS}.{stamp_ns % SECOND_NS:09d}"
