import cv2
import numpy as np
import pytest

from mdsan_ros.estimation.bearing import measure_bearing
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.observations import View

LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (-0.1, 0.01, 0.001, -0.002, 0.0)),
    ("rational_polynomial", (0.5, 0.02, 0.001, -0.001, 0, 0.8, 0.1, 0)),
    (
        "rational_polynomial",
        (0.5, 0.02, 0.001, -0.001, 0, 0.8, 0.1, 0, 0.002, -0.0003, -0.001, 0.0002, 0.01, -0.015),
    ),
    ("equidistant", (-0.02, 0.004, -0.001, 0.0002)),
]


def sample_rays(max_angle_deg, count=200):
    rng = np.random.default_rng(0)
    polar, azimuth = np.radians(max_angle_deg) * rng.random(count), 2 * np.pi * rng.random(count)
    return np.column_stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    )


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_project_rays_matches_opencv_and_unproject_pixels_inverts_it(model, distortion):
    camera, rays = Camera(1280, 960, 400, 410, 650, 470, model, distortion), sample_rays(60)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    k = np.array([[400.0, 0, 650], [0, 410, 470], [0, 0, 1]])
    expected = project(
        rays[:, None], np.zeros(3), np.zeros(3), k, np.array(distortion or [0.0] * 5)
    )
    np.testing.assert_allclose(camera.project_rays(rays), expected[0][:, 0], atol=0.01)
    np.testing.assert_allclose(camera.unproject_pixels(expected[0][:, 0]), rays, atol=1e-5)


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_measure_bearing_is_accurate_60_degrees_off_axis(model, distortion):
    camera = Camera(1920, 960, 400, 400, 960, 480, model, distortion)
    axis, lateral = np.array([np.sin(np.pi / 3), 0, 0.5]), np.array([0.5, 0, -np.sin(np.pi / 3)])
    azimuth = np.linspace(0, 2 * np.pi, 361)[:, None]
    outline = camera.project_rays(
        axis + 0.04 * (np.cos(azimuth) * lateral + np.sin(azimuth) * [0, 0.3, 0])
    )
    box = np.concatenate([(outline.min(axis=0) + outline.max(axis=0)) / 2, np.ptp(outline, axis=0)])
    measurement = measure_bearing(box, View(camera, CameraPose(np.eye(3))))
    np.testing.assert_allclose(measurement.direction, axis, atol=0.006)
    assert measurement.angle == pytest.approx(0.08, rel=0.01)


def test_project_rays_returns_nan_behind_the_camera():
    assert np.isnan(
        Camera(640, 480, 600, 600, 320, 240).project_rays(np.array([[0.1, 0, -1]]))
    ).all()


@pytest.mark.parametrize("zero_offset", [-0.002, 0, 0.002])
def test_unproject_pixels_ignores_nearly_canceled_pole_inside_image(zero_offset):
    inverse_pole, k1 = 1 / np.tan(np.radians(18)) ** 2, -0.2
    inverse_zero = inverse_pole * (1 + zero_offset)
    distortion = (k1 - inverse_zero, -k1 * inverse_zero, 0, 0, 0, -inverse_pole, 0, 0)
    rational = Camera(640, 480, 600, 600, 320, 240, "rational_polynomial", distortion)
    rays = sample_rays(30)
    pixels = Camera(640, 480, 600, 600, 320, 240, "plumb_bob", (k1, 0, 0, 0)).project_rays(rays)
    np.testing.assert_allclose(rational.unproject_pixels(pixels), rays, atol=np.radians(0.15))
