import cv2
import numpy as np
import pytest

from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.motion_evidence import MotionEvidence, compute_drift_llr

CENTER = np.array([150.0, 100.0])


def make_wall(seed):
    return cv2.resize(
        np.random.default_rng(seed).integers(40, 200, (40, 60, 3), np.uint8), (300, 200)
    )


def warp_layer(layer, shift_px, roll_deg=0.0):
    matrix = cv2.getRotationMatrix2D(CENTER.tolist(), roll_deg, 1) + np.outer(shift_px, [0, 0, 1])
    return cv2.warpAffine(layer, matrix, layer.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def measure_llr(background, object_speed, background_speed, roll_rate=0.0, has_pole=False):
    """Return the evidence after 2 s. Speeds are in px/s, and `roll_rate` is in degrees/s."""
    rng, evidence, mask = np.random.default_rng(0), MotionEvidence(), np.zeros_like(background)
    cv2.rectangle(mask, (135, 92), (165, 108), (255,) * 3, -1)
    if has_pole:
        cv2.rectangle(mask, (140, 0), (160, 200), (255,) * 3, -1)
    for time_s in np.arange(0, 2, 0.1):
        shift_px, roll_deg = np.array([object_speed * time_s, 0]), roll_rate * time_s
        alpha = warp_layer(mask, shift_px, roll_deg) / 255
        image = (1 - alpha) * warp_layer(background, [background_speed * time_s, 0], roll_deg)
        image += alpha * warp_layer(make_wall(99), shift_px, roll_deg)
        image = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
        box = np.array([*(CENTER + shift_px + rng.normal(0, 0.7, 2)), 30, 16])
        evidence.update(to_nanoseconds(1 + time_s), image, box)
    return evidence.llr


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "motion",
    [
        pytest.param({"object_speed": 0, "background_speed": 0}, id="fixed camera"),
        pytest.param({"object_speed": 25, "background_speed": 25}, id="pan"),
        pytest.param({"object_speed": 0, "background_speed": 0, "roll_rate": 4}, id="roll"),
        pytest.param({"object_speed": 9, "background_speed": 5, "has_pole": True}, id="parallax"),
    ],
)
def test_update_gives_negative_evidence_for_a_fixed_object(motion, seed):
    assert measure_llr(make_wall(seed), **motion) < -2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("object_speed", "background_speed"), [(2, 0), (27, 25), (0, 60)])
def test_update_gives_positive_evidence_for_a_drifting_object(object_speed, background_speed, seed):
    assert measure_llr(make_wall(seed), object_speed, background_speed) > 1.5


def test_update_gives_no_evidence_before_a_plain_background():
    assert measure_llr(np.full((200, 300, 3), 180, np.uint8), 0, 0) == 0


def test_compute_drift_llr_is_bounded_and_grows_with_drift_and_with_time_at_rest():
    by_drift = [compute_drift_llr(drift_px, 20, 1.0) for drift_px in (0, 0.5, 1, 10, 1e4)]
    assert by_drift == sorted(by_drift)
    assert -2.5 < by_drift[0] < -1.5 and 1.5 < by_drift[-1] < 2.5
    assert by_drift[0] < compute_drift_llr(0, 20, 0.1) < 0
