import dataclasses

import numpy as np
import pytest

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.messages.from_ros import parse_camera_info
from mdsan_ros.messages.standard_msgs import make_camera_info
from mdsan_ros.messages.typestore import ROSBAGS


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"k": np.full(9, np.nan), "p": np.zeros(12)}, "no focal length"),
        ({"d": np.array([np.inf, 0, 0, 0, 0])}, "not finite"),
        ({"distortion_model": "", "d": np.array([0.1, 0, 0, 0, 0])}, "not supported"),
        ({"distortion_model": "equidistant", "d": np.ones(5)}, "not supported"),
        *[
            ({"k": scale * np.array([600, 0, 320, 0, 600, 240, 0, 0, 1 / scale])}, "implausible")
            for scale in (0.5, 1.5, 2, 3)
        ],
        ({"k": np.array([3.6, 0, 320, 0, 3.6, 240, 0, 0, 1])}, "implausible"),
        ({"roi": ROSBAGS.RegionOfInterest(x_offset=100, width=640, height=480)}, "exceeds"),
    ],
)
def test_parse_camera_info_rejects_invalid_calibration(fields, expected_message):
    info = make_camera_info(ROSBAGS, 1, "", Camera(640, 480, 600, 600, 320, 240))
    with pytest.raises(FrameError, match=expected_message):
        parse_camera_info(dataclasses.replace(info, **fields))


@pytest.mark.parametrize(
    ("name", "expected_model"),
    [
        *[(name, "plumb_bob") for name in ("radtan", "radial-tangential", "Brown Conrady")],
        *[(name, "equidistant") for name in ("equi", "fisheye", "kannala_brandt", "KB4")],
        ("FULL_OPENCV", "rational_polynomial"),
    ],
)
def test_parse_camera_info_accepts_other_model_names(name, expected_model):
    camera = Camera(640, 480, 600, 600, 320, 240, name, (0.1, 0.01, 0.001, 0.002))
    parsed = parse_camera_info(make_camera_info(ROSBAGS, 1, "", camera))
    assert parsed == dataclasses.replace(camera, model=expected_model)


def test_parse_camera_info_accepts_roi_without_the_principal_point():
    info = make_camera_info(ROSBAGS, 1, "", Camera(1920, 1080, 900, 900, 960, 540))
    info.roi = ROSBAGS.RegionOfInterest(x_offset=1280, width=640, height=480)
    assert parse_camera_info(info).cx == -320
