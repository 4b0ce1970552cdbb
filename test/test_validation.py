import numpy as np
import pytest

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.tracking.detector import Detector

IMAGE = np.zeros((48, 64, 3), np.uint8)


@pytest.mark.parametrize("matrix", [2 * np.eye(3), np.full((3, 3), np.nan), -np.eye(3), np.eye(4)])
def test_camera_pose_rejects_matrix_that_is_no_rotation(matrix):
    with pytest.raises(FrameError, match="world_from_camera must be"):
        CameraPose(matrix)


def test_camera_rejects_zero_focal_length():
    with pytest.raises(FrameError, match="fx must be positive"):
        Camera(width=64, height=48, fx=0, fy=50, cx=32, cy=24)


@pytest.mark.parametrize(
    "make_stage",
    [
        lambda: Observer(Parameters(estimator="bearing-angle"), external_detections=True),
        lambda: Detector(Parameters().detector, external_detections=True),
        lambda: Segmenter(Parameters()),
    ],
    ids=["Observer", "Detector", "Segmenter"],
)
def test_update_rejects_float_stamp_and_float_image(make_stage):
    stage = make_stage()
    with pytest.raises(FrameError, match="stamp_ns must be an integer .* not 1.5"):
        stage.update(1.5, IMAGE, None)
    with pytest.raises(FrameError, match="(image|bgr) has shape .* dtype float64"):
        stage.update(10**9, IMAGE / 255, None)
