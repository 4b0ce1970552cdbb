"""Decoding through cv_bridge, where it is installed."""

from unittest.mock import Mock

import numpy as np
import pytest

from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.nodes.image_decoder import make_image_decoder

cv_bridge = pytest.importorskip("cv_bridge", reason="cv_bridge is not installed")


@pytest.mark.parametrize(
    ("encoding", "step", "is_bigendian", "uses_bridge"),
    [
        ("bgr8", 24, 0, True),
        ("rgb8", 30, 0, True),
        ("bayer_rggb8", 8, 0, True),
        ("mono16", 16, 0, True),
        ("32FC1", 32, 0, True),
        ("RGB8", 24, 0, True),
        ("rgb8", 29, 0, False),
        ("mono16", 16, 1, False),
        ("yuv422", 16, 0, False),
    ],
)
def test_node_decoder_matches_replay(encoding, step, is_bigendian, uses_bridge, monkeypatch):
    imgmsg_to_cv2 = Mock(wraps=cv_bridge.CvBridge().imgmsg_to_cv2)
    monkeypatch.setattr(cv_bridge.CvBridge, "imgmsg_to_cv2", imgmsg_to_cv2)
    data = np.random.default_rng(0).integers(60, 66, 6 * step, np.uint8)
    message = ROSBAGS.Image(
        height=6, width=8, encoding=encoding, step=step, is_bigendian=is_bigendian, data=data
    )
    actual = parse_image(message, make_image_decoder()).decode_bgr()
    np.testing.assert_array_equal(actual, parse_image(message).decode_bgr())
    assert imgmsg_to_cv2.called == uses_bridge
