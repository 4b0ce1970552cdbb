import numpy as np
import pytest
from scipy.special import logit

from mdsan_ros.detection.calibration import TRACK_WEIGHTS, compute_drone_logit
from mdsan_ros.detection.detections import Appearance
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.lifecycle import TrackLifecycle
from mdsan_ros.tracking.motion_evidence import MAX_MOTION_LLR
from mdsan_ros.tracking.track_state import Tracklet, TrackState

BOX = np.array([150.0, 100, 30, 10])
MIN_SCORE = 0.55
MISS = None


def run_lifecycle(scores, appearance=None, motion_llr=None):
    lifecycle, tracklet = TrackLifecycle(MIN_SCORE, 1.5), Tracklet.from_box(BOX, stamp_ns=0)
    if motion_llr is not None:
        tracklet.score.motion.llr, tracklet.score.motion.updated_ns = motion_llr, 1
    for index, score in enumerate(scores):
        tracklet.predict(1 / 30, ego_motion_noise_px=0.0)
        if score is not MISS:
            tracklet.correct(BOX, score, to_nanoseconds(index / 30), appearance)
        tracklet.state = lifecycle.select_state(tracklet, is_external=False)
    return tracklet


def make_appearance(margin):
    """Return an appearance whose logit, without motion, exceeds the threshold by `margin`."""
    return Appearance(
        (logit(MIN_SCORE) + margin - TRACK_WEIGHTS.bias) / TRACK_WEIGHTS.verifier, 0.0
    )


@pytest.mark.parametrize(
    ("scores", "expected_state"),
    [
        ([0.9, 0.9], TrackState.TENTATIVE),
        ([0.9, 0.9, 0.9], TrackState.CONFIRMED),
        ([0.9, 0.9, MISS, MISS], TrackState.TENTATIVE),
        ([0.9, MISS, MISS, MISS], TrackState.DELETED),
        ([0.2] * 3, TrackState.DELETED),
        ([0.5] * 100, TrackState.TENTATIVE),
        ([0.9] * 3 + [MISS] * 20, TrackState.CONFIRMED),
        ([0.9] * 3 + [0.4] * 100, TrackState.CONFIRMED),
        ([0.9] * 3 + [0.1] * 15, TrackState.DELETED),
    ],
)
def test_select_state_follows_the_mean_score(scores, expected_state):
    assert run_lifecycle(scores).state is expected_state


@pytest.mark.parametrize(
    ("margin", "motion_llr", "expected_state"),
    [
        (0.2, 0.0, TrackState.CONFIRMED),
        (0.2, -MAX_MOTION_LLR, TrackState.TENTATIVE),
        (-0.2, 0.0, TrackState.TENTATIVE),
        (-0.2, MAX_MOTION_LLR, TrackState.CONFIRMED),
        (-9.0, 0.0, TrackState.DELETED),
    ],
)
def test_select_state_weighs_motion_against_appearance(margin, motion_llr, expected_state):
    assert run_lifecycle([0.9] * 5, make_appearance(margin), motion_llr).state is expected_state


def test_select_state_waits_for_yolo():
    assert run_lifecycle([0.99] * 10, Appearance(9.0)).state is TrackState.TENTATIVE


def test_track_score_does_not_grow_when_the_same_appearance_repeats():
    early, late = (run_lifecycle([0.9] * count, make_appearance(-0.2)) for count in (3, 300))
    assert late.score.logit == pytest.approx(early.score.logit)


def test_motion_does_not_confirm_a_few_pixels_that_may_be_a_bird():
    def compute_logit(verifier_logit, size_px):
        return compute_drone_logit(verifier_logit, 0.0, MAX_MOTION_LLR, size_px)

    assert compute_logit(2.5, size_px=8) < 0 < compute_logit(2.5, size_px=30)
    assert compute_logit(5.5, size_px=8) > 0
