import pytest

from mdsan_ros.errors import FrameError
from mdsan_ros.timestamps import SECOND_NS, detect_time_reset, format_stamp


def test_detect_time_reset_returns_true_only_for_long_backward_step():
    assert detect_time_reset(9 * SECOND_NS, 10 * SECOND_NS)
    assert not detect_time_reset(11 * SECOND_NS, 10 * SECOND_NS)


@pytest.mark.parametrize(
    ("stamp_ns", "expected_message"),
    [
        (0, "stamp is zero"),
        (10 * SECOND_NS, "10.000000000 s is not later than the previous stamp 10.000000000 s"),
        (9_600_000_000, "9.600000000 s is not later than the previous stamp 10.000000000 s"),
    ],
)
def test_detect_time_reset_rejects_invalid_stamp(stamp_ns, expected_message):
    with pytest.raises(FrameError, match=expected_message):
        detect_time_reset(stamp_ns, 10 * SECOND_NS)


def test_format_stamp_keeps_nanosecond_precision():
    assert format_stamp(1_700_000_000_000_000_001) == "1700000000.000000001"
