import re
import shutil

import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

from mdsan_ros.detection.yolo import Yolo
from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.parameters import Parameters
from mdsan_ros.tracking.detector import Detector
from mdsan_ros.training.detector.model import build_yolo
from mdsan_ros.training.onnx_io import export_onnx, load_weights

from support.flights import make_world

SHIPPED_MODEL = get_model_path("", "detector.onnx")


def make_yolo(**parameters):
    return Yolo(Parameters(**parameters).detector)


def crop_near_target(side_px=128, time_s=0.0):
    image, boxes = make_world().render(time_s)
    return crop_and_resize(image, boxes[0][:2].round() + 10.5, side_px, side_px)


@pytest.fixture(scope="module")
def float_model(tmp_path_factory):
    """A copy of the shipped model, without the int8 variant in its directory."""
    return str(shutil.copy(SHIPPED_MODEL, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def custom_export(tmp_path_factory):
    """An export with 80 classes and a fixed 192×256 input. Class 4 has the shipped weights."""
    shipped, model = build_yolo(), DetectionModel("yolo11s.yaml", nc=80, verbose=False)
    load_weights(shipped, SHIPPED_MODEL)
    weights = shipped.state_dict()
    for name, tensor in model.state_dict().items():
        if tensor.shape != weights[name].shape:
            tensor.fill_(-20 if name.endswith("bias") else 0)[4] = weights[name][0]
        else:
            tensor.copy_(weights[name])
    model.model[-1].export, model.model[-1].format = True, "onnx"
    names = {index: f"thing {index}" for index in range(80)} | {4: "airplane"}
    path = tmp_path_factory.mktemp("custom") / "custom.onnx"
    inputs = {"images": torch.zeros(1, 3, 192, 256)}
    export_onnx(model, inputs, ["output0"], path, metadata={"task": "detect", "names": str(names)})
    return str(path)


def test_detect_matches_ultralytics_decoding(float_model):
    reference = YOLO(float_model, task="detect").predict(
        crop_near_target(), imgsz=128, conf=0.01, iou=0.5, verbose=False
    )
    expected = np.column_stack(
        [reference[0].boxes.xywh - 0.5 * torch.tensor([1, 1, 0, 0]), reference[0].boxes.conf]
    )
    assert expected[0, 4] > 0.5
    actual = make_yolo(detector_model=float_model).detect(crop_near_target(), 0.01)
    np.testing.assert_allclose(np.column_stack([actual.boxes, actual.scores]), expected, atol=1e-3)


def test_int8_box_widths_match_float32(float_model):
    int8, float32 = make_yolo(provider="cpu"), make_yolo(detector_model=float_model)
    crops = [crop_near_target(96, time_s) for time_s in np.arange(0, 1.5, 0.1)]
    int8_widths, float_widths = np.array(
        [[yolo.detect(crop, 0.3).boxes[0, 2] for crop in crops] for yolo in (int8, float32)]
    )
    assert 0 < np.abs(int8_widths / float_widths - 1).mean() < 0.02


def test_detect_image_accepts_an_export_with_80_classes_and_another_input_size(custom_export):
    image, boxes = make_world().render(0.0)
    parameters = Parameters(detector_model=custom_export, classes="Airplane", min_score=0.45)
    (box,) = Detector(parameters.detector).detect_image(image).boxes
    np.testing.assert_allclose(box, boxes[0], atol=0.15 * boxes[0][2])
    other = Detector(Parameters(detector_model=custom_export, classes="thing 7").detector)
    assert not len(other.detect_image(image))


def test_yolo_rejects_an_unknown_class_and_lists_the_valid_ones(custom_export):
    with pytest.raises(MdsanError, match="no class 'dron'.*airplane"):
        make_yolo(detector_model=custom_export, classes="dron")


def test_yolo_rejects_a_model_that_is_not_a_detector():
    with pytest.raises(MdsanError, match="mdsan_temporal.onnx is not an Ultralytics detection"):
        make_yolo(detector_model=str(get_model_path("", "mdsan_temporal.onnx")))


def test_yolo_rejects_a_missing_model_file(tmp_path):
    with pytest.raises(
        MdsanError, match="detector_model is '.*absent.onnx', but that file is missing"
    ):
        make_yolo(detector_model=str(tmp_path / "absent.onnx"))


@pytest.mark.parametrize(
    ("shape", "coordinate", "class_count"),
    [
        pytest.param((1, 300, 84), 0.5, 80, id="RT-DETR"),
        pytest.param((1, 300, 6), 0.5, 2, id="RT-DETR with the shape of an end-to-end export"),
        pytest.param((1, 300, 5), 0.5, 1, id="RT-DETR with one class"),
        pytest.param((1, 1008, 6), 50.5, 1, id="YOLOv5"),
        pytest.param((1, 37, 336), 50.0, 1, id="mask coefficients"),
        pytest.param((1, 1000), 0.5, 1000, id="classifier"),
    ],
)
def test_yolo_rejects_an_unknown_output_layout(tmp_path, shape, coordinate, class_count):
    output = torch.full(shape, coordinate)
    output[..., 5:] *= coordinate > 1  # class ids are integers

    class ConstantOutput(torch.nn.Module):
        def forward(self, images):
            return output + 0 * images.sum()

    path, metadata = tmp_path / "other.onnx", {"names": str(dict.fromkeys(range(class_count), "a"))}
    inputs = {"images": torch.zeros(1, 3, 128, 128)}
    export_onnx(ConstantOutput(), inputs, ["output0"], path, metadata=metadata)
    with pytest.raises(MdsanError, match=re.escape(f"unsupported output of shape {shape}")):
        make_yolo(detector_model=str(path))
