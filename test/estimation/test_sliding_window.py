import numpy as np
import pytest

from mdsan_ros.estimation.bearing import APPARENT_SPAN
from mdsan_ros.estimation.motion_prior import MotionPrior
from mdsan_ros.estimation.sliding_window import (
    TIME_BIN_COUNT,
    VISUAL_WIDTH,
    WINDOW_CLASSES,
    EncodedCrop,
)
from mdsan_ros.estimation.target_size import ASSUMED_SIZE
from mdsan_ros.observations import BearingMeasurement
from mdsan_ros.timestamps import to_nanoseconds

VELOCITY = np.array([1.0, -2.0, 0.5])


def add_frames(window, frame_count):
    for index in range(frame_count):
        position = (12, 5, 1) + index / 30 * VELOCITY
        range_spans = np.linalg.norm(position)
        measurement = BearingMeasurement(
            position / range_spans, APPARENT_SPAN / range_spans, np.eye(3)[1:]
        )
        state = np.concatenate([position, VELOCITY])
        stamp_ns = to_nanoseconds(1 + index / 30)
        crop = EncodedCrop(np.full(VISUAL_WIDTH, index), np.zeros(3), np.zeros(6))
        prior = MotionPrior(position, None, ASSUMED_SIZE)
        features = window.add(stamp_ns, measurement, position, crop, prior)
    return features, state


@pytest.mark.parametrize("frame_count", [1, 45])
@pytest.mark.parametrize("variant", WINDOW_CLASSES)
def test_add_returns_full_size_features_from_the_first_frame(variant, frame_count):
    window = WINDOW_CLASSES[variant]()
    features, _ = add_frames(window, frame_count)
    shapes = [part.shape for part in (features.visual, features.physical, features.geometric)]
    assert shapes == [(TIME_BIN_COUNT, width) for width in window.WIDTHS]
    assert window.step_ages_s[-1] == 0


def test_paper_window_returns_last_ten_frames_in_world_axes():
    window = WINDOW_CLASSES["paper"]()
    features, state = add_frames(window, 45)
    assert features.visual[:, 0].tolist() == list(range(35, 45))
    np.testing.assert_allclose(features.physical[-1] * features.range_spans, state, atol=0.1)
    np.testing.assert_allclose(window.step_ages_s * 30, [8, 6, 4, 2, 0], atol=1e-6)
