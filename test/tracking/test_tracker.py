"""Association and coasting, through the detector stage with external detections."""

import numpy as np
import pytest

from mdsan_ros.detection.detections import Detections
from mdsan_ros.errors import MdsanError
from mdsan_ros.parameters import Parameters
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.detector import Detector

BLANK_IMAGE = np.zeros((480, 640, 3), np.uint8)


def make_detector():
    return Detector(Parameters().detector, external_detections=True)


def run_tracker(get_boxes, duration_s, rate_hz=30):
    """Return each frame's tracks for `get_boxes(time_s)`, with noise and in random order."""
    detector, rng, frames = make_detector(), np.random.default_rng(0), []
    for time_s in np.arange(0, duration_s, 1 / rate_hz):
        boxes = np.reshape(get_boxes(time_s), (-1, 4))
        noisy_boxes = rng.permutation(boxes + rng.normal(0, 0.4, boxes.shape))
        detections = Detections(noisy_boxes, np.full(len(boxes), 0.9))
        frames.append(detector.update(to_nanoseconds(1 + time_s), BLANK_IMAGE, None, detections))
    return frames


def collect_ids(frames):
    return {track.id for tracks in frames for track in tracks}


def test_update_keeps_the_id_of_an_8_px_target_at_12_px_per_frame():
    frames = run_tracker(lambda time_s: [(20 + 360 * time_s, 200, 8, 5)], 1.5)
    assert collect_ids(frames) == {1}
    assert all(tracks[0].measured for tracks in frames[3:])


@pytest.mark.parametrize("rate_hz", [10, 30, 60])
@pytest.mark.parametrize("separation_px", [0, 6, 25])
def test_update_keeps_the_ids_of_crossing_targets(separation_px, rate_hz):
    def get_boxes(time_s):
        travel_px = 150 * time_s
        return [(170 + travel_px, 200, 30, 12), (470 - travel_px, 200 + separation_px, 30, 12)]

    frames = run_tracker(get_boxes, 2, rate_hz)
    initially_left = min(frames[4], key=lambda track: track.box[0])
    finally_right = max(frames[-1], key=lambda track: track.box[0])
    assert collect_ids(frames) == {1, 2}
    assert finally_right.id == initially_left.id


@pytest.mark.parametrize("rate_hz", [5, 30, 60])
def test_update_coasts_through_an_occlusion_and_deletes_a_departed_target(rate_hz):
    def get_boxes(time_s):
        return [(100 + 50 * time_s, 200, 30, 12)] if time_s < 1 or 2 < time_s < 3 else []

    frames = run_tracker(get_boxes, 5, rate_hz)
    assert collect_ids(frames) == {1}
    (occluded,), (reacquired,), (departed,), after_timeout = (
        frames[round(time_s * rate_hz)] for time_s in (1.6, 2.6, 4.0, 4.8)
    )
    assert [track.measured for track in (occluded, reacquired, departed)] == [False, True, False]
    assert occluded.crop is None
    assert not after_timeout


def test_update_does_not_confirm_a_single_detection():
    frames = run_tracker(lambda time_s: [(100, 100, 20, 10)] if 0.49 < time_s < 0.52 else [], 1)
    assert not collect_ids(frames)


def test_update_returns_the_oldest_track_first():
    older, newer = (400, 300, 50, 20), (100, 100, 20, 10)
    frames = run_tracker(lambda time_s: [newer, older] if time_s > 0.5 else [older], 1)
    assert [round(track.box[0], -1) for track in frames[-1]] == [400, 100]


def test_update_confirms_external_ids_at_once_and_flags_a_box_at_the_border():
    boxes = np.array([[300.0, 200, 30, 12], [15, 200, 30, 12]])
    detections = Detections(boxes, np.full(2, 0.1), track_ids=np.array([42, 7]))
    tracks = make_detector().update(1, BLANK_IMAGE, None, detections)
    assert [(track.id, track.clipped) for track in tracks] == [(42, False), (7, True)]


def test_detect_image_raises_without_a_model():
    with pytest.raises(MdsanError, match="no model is loaded.*external_detections"):
        make_detector().detect_image(BLANK_IMAGE)


def test_update_applies_min_score_to_external_detections():
    boxes, detector = np.array([[100.0, 100, 30, 12], [400, 300, 30, 12]]), make_detector()
    for stamp_ns in range(10**9, 2 * 10**9, 10**8):
        tracks = detector.update(
            stamp_ns, BLANK_IMAGE, None, Detections(boxes, np.array([0.02, 0.8]))
        )
    assert [track.box[0] for track in tracks] == [400]


@pytest.mark.parametrize(
    ("return_time_s", "return_x_px", "expected_ids"),
    [
        pytest.param(4.0, 300, {1}, id="at its prediction"),
        pytest.param(4.0, 150, {1}, id="where it stopped"),
        pytest.param(3.0, 600, {1, 2}, id="elsewhere"),
        pytest.param(7.0, 450, {1, 2}, id="too late"),
    ],
)
def test_update_recovers_the_id_of_a_target_that_returns(return_time_s, return_x_px, expected_ids):
    def get_boxes(time_s):
        if time_s < 1:
            return [(100 + 50 * time_s, 200, 30, 12)]
        return [(return_x_px, 200, 30, 12)] if time_s > return_time_s else []

    frames = run_tracker(get_boxes, return_time_s + 0.5)
    assert collect_ids(frames) == expected_ids
    assert (frames[-1][0].created_ns == frames[10][0].created_ns) == (expected_ids == {1})
