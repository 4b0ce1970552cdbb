"""The Python names that release 0.2.0 documented."""

import dataclasses

import numpy as np
import pytest

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.observations import View
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.timestamps import SECOND_NS, to_nanoseconds

from support.flights import make_world

CAMERA = Camera(width=640, height=480, fx=600, fy=600, cx=319.5, cy=239.5)
RELEASED_PARAMETERS = """
    target_size estimator attitude_sigma world_frame camera_frame body_frame pose_topic time_offset
    max_pose_wait max_pose_gap boxes_topic classes min_score sweep_time coast_time models
    detector_model provider threads publish_target_frames truth_topic thermal_homography
    thermal_time_offset max_pair_gap
"""


def test_parameters_has_every_released_name():
    assert set(RELEASED_PARAMETERS.split()) <= dataclasses.asdict(Parameters()).keys()


def test_observer_returns_target_state_until_reset():
    world = make_world(camera=CAMERA)
    observer = Observer(Parameters(target_size=world.size_m))
    for time_s in np.arange(0, 1, 1 / 30):
        view = View(CAMERA, CameraPose(world.get_view(time_s).pose.world_from_camera))
        result = observer.update(to_nanoseconds(1 + time_s), world.render(time_s)[0], view)
    (target,), expected_state = result.targets, world.flight.relative_state(time_s)
    assert target.id == 1
    np.testing.assert_allclose(target.position_m, expected_state[:3], atol=0.5)
    np.testing.assert_allclose(target.velocity_mps, expected_state[3:], atol=0.6)

    observer.reset()
    blank_image = np.zeros((480, 640, 3), np.uint8)
    assert observer.update(2 * SECOND_NS, blank_image, view).targets == []
    with pytest.raises(FrameError, match=r"\(240, 640, 3\), but the camera's is \(480, 640, 3\)"):
        observer.update(3 * SECOND_NS, blank_image[:240], view)


def test_segmenter_returns_labels_with_either_image_absent():
    bgr = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    thermal, segmenter = bgr[..., 0].copy(), Segmenter(Parameters())
    for images in [(bgr, thermal), (bgr, None), (None, thermal)]:
        assert segmenter.update(SECOND_NS, *images).labels.shape == (120, 160)
        segmenter.reset()
