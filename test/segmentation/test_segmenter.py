import shutil

import cv2
import numpy as np
import pytest

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.inference.model_store import MODEL_FILES, get_model_path
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.segmentation.sensor_monitor import SensorStatus
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.visualization.segmentation_overlay import draw_segmentation_overlay

from support.synthetic_rgbt import PERSON_ID, compute_person_iou, render_frame

MIN_PERSON_IOU = 0.6
BGR, THERMAL, _ = render_frame()


@pytest.fixture(scope="module")
def shared_segmenter():
    return Segmenter(Parameters())


@pytest.fixture
def segmenter(shared_segmenter):
    shared_segmenter.reset()
    return shared_segmenter


def segment_images(segmenter, time_s, bgr, thermal):
    return segmenter.update(to_nanoseconds(1 + time_s), bgr, thermal)


def segment_scene(segmenter, time_s, scene_time_s):
    frame = render_frame(scene_time_s)
    return segment_images(segmenter, time_s, frame.bgr, frame.thermal)


def test_update_returns_labels_at_rgb_size(segmenter):
    bgr, thermal = cv2.resize(BGR, (1921, 1081)), cv2.resize(THERMAL, (160, 120))
    result = segment_images(segmenter, 0, bgr, thermal)
    assert (result.labels.shape, result.labels.dtype) == ((1081, 1921), np.uint8)
    assert result.warning == ""
    assert compute_person_iou(result.labels) > MIN_PERSON_IOU
    assert draw_segmentation_overlay(result, segmenter.classes).shape == (540, 960, 3)


def test_update_returns_labels_at_thermal_size_before_first_rgb_image():
    result = segment_images(Segmenter(Parameters()), 0, None, cv2.resize(THERMAL, (240, 160)))
    assert result.labels.shape == (160, 240)


@pytest.mark.parametrize(
    "converted_thermal",
    [
        4 * THERMAL,
        THERMAL.astype(">u2"),
        cv2.normalize(THERMAL, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U),
        np.where(THERMAL.min() == THERMAL, np.nan, THERMAL / 25 - 300),
    ],
    ids=["gain", "big-endian", "8-bit", "degrees"],
)
def test_update_is_invariant_to_thermal_unit(converted_thermal, segmenter):
    expected = segment_images(segmenter, 0, BGR, THERMAL).labels
    actual = segment_images(segmenter, 0, BGR, converted_thermal).labels
    assert (actual != expected).mean() < 1e-3


@pytest.mark.parametrize(
    ("failed_bgr", "expected_status"),
    [
        (None, "absent"),
        (np.zeros_like(BGR), "blank"),
        (np.full_like(BGR, 255), "blank"),
        (np.random.default_rng(0).integers(8, size=BGR.shape, dtype=np.uint8), "blank"),
    ],
    ids=["absent", "black", "white", "noise"],
)
def test_update_uses_thermal_alone_when_rgb_fails(failed_bgr, expected_status, segmenter):
    segment_images(segmenter, 0, BGR, render_frame(1).thermal)
    result = segment_images(segmenter, 0, failed_bgr, THERMAL)
    assert result.warning == f"RGB is {expected_status}: segmenting from thermal alone"
    assert compute_person_iou(result.labels) > MIN_PERSON_IOU


def test_update_excludes_frozen_thermal_and_recovers(segmenter):
    rgb_only_segmenter = Segmenter(Parameters())
    for time_s in np.arange(0, 4, 0.2).round(1):
        is_frozen = 0.4 < time_s < 3.4
        bgr, thermal = render_frame(time_s).bgr, render_frame(0.4 if is_frozen else time_s).thermal
        result = segment_images(segmenter, time_s, bgr, thermal)
        rgb_only_result = segment_images(rgb_only_segmenter, time_s, bgr, None)
        if not is_frozen:
            assert result.warning == ""
        elif time_s > 0.4 + 0.25:  # the freeze timeout
            assert result.sensor_status == {"RGB": SensorStatus.OK, "thermal": SensorStatus.FROZEN}
        if time_s == 3.2:
            assert (result.labels != rgb_only_result.labels).mean() < 1e-3
    assert compute_person_iou(result.labels, time_s) > MIN_PERSON_IOU


def test_update_accepts_repeated_images_of_slow_thermal_camera(segmenter):
    for index in range(9):
        bgr, thermal = render_frame(index / 30).bgr, render_frame(index // 4 / 8).thermal
        assert segment_images(segmenter, index / 30, bgr, thermal).warning == ""


def test_update_uses_both_cameras_when_both_are_frozen(segmenter):
    for index in range(5):
        result = segment_images(segmenter, index / 10, BGR, THERMAL)
    assert result.warning == "RGB is frozen and thermal is frozen"
    assert compute_person_iou(result.labels) > MIN_PERSON_IOU


@pytest.mark.parametrize(
    ("bgr", "expected_message"),
    [
        (np.zeros_like(BGR), "nothing to segment: RGB is blank and thermal is absent"),
        (BGR[..., 0], r"bgr has shape \(320, 480\) and dtype uint8, but must"),
        (BGR.astype(np.float32), r"bgr has shape \(320, 480, 3\) and dtype float32, but must"),
    ],
    ids=["blank", "gray", "float"],
)
def test_update_rejects_unusable_frame(bgr, expected_message, segmenter):
    with pytest.raises(FrameError, match=expected_message):
        segment_images(segmenter, 0, bgr, None)


@pytest.mark.parametrize("next_time_s", [0.0, 5.0], ids=["loop", "pause"])
def test_update_discards_history_after_time_jump(next_time_s, segmenter):
    single_image_labels = segment_scene(segmenter, 0, scene_time_s=3).labels
    for time_s in (0.1, 0.2, 0.3):
        segment_scene(segmenter, time_s, time_s)
    labels = segment_scene(segmenter, next_time_s, scene_time_s=3).labels
    np.testing.assert_array_equal(labels, single_image_labels)


def test_update_clears_label_of_moved_person_within_three_frames(segmenter):
    for index in range(13):
        scene_time_s = index / 30 + (5 if index >= 10 else 0)
        labels = segment_scene(segmenter, index / 30, scene_time_s).labels
    assert not (labels[:, :240] == PERSON_ID).any()
    assert compute_person_iou(labels, scene_time_s) > MIN_PERSON_IOU


def test_update_applies_thermal_homography_across_resolution_change():
    rgb_from_thermal = np.array([[1.5, 0.1, 90], [-0.05, 1.5, 60], [1e-4, 0, 1]])
    segmenter = Segmenter(Parameters(thermal_homography=rgb_from_thermal.tolist()))
    narrow_thermal = cv2.warpPerspective(THERMAL, np.linalg.inv(rgb_from_thermal), (200, 150))
    for thermal in (narrow_thermal, cv2.resize(narrow_thermal, (400, 300))):
        result = segment_images(segmenter, 0, np.zeros_like(BGR), thermal)
        assert compute_person_iou(result.labels) > MIN_PERSON_IOU


def test_update_rejects_homography_without_overlap():
    segmenter = Segmenter(Parameters(thermal_homography="1 0 900 0 1 0 0 0 1"))
    with pytest.raises(FrameError, match="thermal_homography .*900.* outside the 480×320 RGB"):
        segment_images(segmenter, 0, BGR, THERMAL)


def test_segmenter_uses_shipped_model_only_if_directory_has_observer_models(tmp_path, segmenter):
    parameters = Parameters(models=str(tmp_path))
    with pytest.raises(MdsanError, match="mstf.onnx is missing"):
        Segmenter(parameters)
    for name in MODEL_FILES:
        (tmp_path / name).touch()
    assert Segmenter(parameters).classes == segmenter.classes


def test_segmenter_rejects_model_of_another_network(tmp_path):
    shutil.copy(get_model_path("", "mdsan_temporal.onnx"), tmp_path / "mstf.onnx")
    with pytest.raises(MdsanError, match="mstf.onnx is not an MSTF-Net model"):
        Segmenter(Parameters(models=str(tmp_path)))
