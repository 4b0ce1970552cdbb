import cv2
import numpy as np
import pytest

from mdsan_ros.training.detector.cutouts import extract_foreground

SKY = np.tile(np.linspace(170, 200, 128).astype(np.uint8)[:, None, None], (1, 128, 3))
CLUTTER = np.random.default_rng(0).integers(0, 255, SKY.shape, np.uint8)


def draw_bird(background):
    return cv2.rectangle(background.copy(), (50, 60), (79, 69), (30, 40, 50), -1)


def test_extract_foreground_keeps_the_object_color_and_no_background():
    sprite = extract_foreground(draw_bird(SKY), np.array([64.5, 64.5, 30, 10]))
    grass, center = np.full((64, 64, 3), (20, 150, 20), np.uint8), np.array([31.5, 31.5])
    transform = sprite.span_px * np.eye(2)
    sprite.paste(grass, center, transform)
    assert sprite.compute_box(center, transform) == pytest.approx([31.5, 31.5, 30, 10], abs=1.1)
    np.testing.assert_allclose(grass[32, 32], (30, 40, 50), atol=2)
    assert (grass[:24] == (20, 150, 20)).all()


@pytest.mark.parametrize(
    ("image", "box"),
    [
        (draw_bird(CLUTTER), [65, 65, 30, 10]),
        (SKY, [65, 65, 30, 10]),
        (draw_bird(SKY), [65, 65, 70, 10]),
    ],
    ids=["cluttered", "empty", "mostly invisible"],
)
def test_extract_foreground_returns_none_for_unusable_box(image, box):
    assert extract_foreground(image, np.array(box, float)) is None
