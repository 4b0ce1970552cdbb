from dataclasses import replace

import cv2
import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.io.calibration import make_pinhole_camera, read_calibration, write_calibration

CAMERA = Camera(640, 480, 500.5, 501.5, 322.0, 238.0, "plumb_bob", (-0.2, 0.1, 1e-05, 0.002, 0.0))
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500.5, 501.5, 322.0, 238.0]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.1, 1e-05, 0.002]
  resolution: [640, 480]
  rostopic: /left/image_raw
"""


def read_text(text, directory, image_topic=""):
    (directory / "camera.yaml").write_text(text)
    return read_calibration(directory / "camera.yaml", image_topic)


def test_read_calibration_reads_ros_file(tmp_path):
    write_calibration(tmp_path / "ost.yaml", CAMERA)
    assert read_calibration(tmp_path / "ost.yaml") == CAMERA
    rectified = read_calibration(tmp_path / "ost.yaml", "/camera/image_rect")
    assert rectified == replace(CAMERA, distortion=())


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_read_calibration_reads_opencv_file_storage(suffix, tmp_path):
    storage = cv2.FileStorage(str(tmp_path / f"camera{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", np.array([[500.5, 0, 322], [0, 501.5, 238], [0, 0, 1]]))
    storage.write("distortion_coefficients", np.array([CAMERA.distortion]))
    storage.release()
    assert read_calibration(tmp_path / f"camera{suffix}") == CAMERA


def test_read_calibration_selects_kalibr_camera_by_topic(tmp_path):
    right = KALIBR.replace("cam0", "cam1").replace("left", "right").replace("500.5", "490")
    expected = replace(CAMERA, distortion=CAMERA.distortion[:4])
    assert read_text(KALIBR + right, tmp_path) == expected
    assert read_text(KALIBR + right, tmp_path, "/right/image_raw/compressed").fx == 490


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "has no camera_matrix"),
        (KALIBR.replace("pinhole", "omni"), "camera_model must be pinhole, not 'omni'"),
        (KALIBR.replace("500.5", "500,5"), "intrinsics must be 4 number"),
        (KALIBR.replace("640, 480", "1920, 1080"), "implausible for 1920×1080"),
        (KALIBR.replace("radtan", "fov"), "lens model 'fov'"),
        (KALIBR.replace("radtan", ""), "4 distortion coefficients fit two lens models"),
    ],
)
def test_read_calibration_rejects_invalid_file(text, expected_message, tmp_path):
    with pytest.raises(MdsanError, match=f"camera.yaml: .*{expected_message}"):
        read_text(text, tmp_path)


def test_make_pinhole_camera_spans_field_of_view():
    assert make_pinhole_camera(640, 480, 90).fx == pytest.approx(320)
