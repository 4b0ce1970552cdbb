from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from mdsan_ros.datasets.yolo import DetectionSample
from mdsan_ros.geometry.crops import CROP_MARGIN, CROP_PX, crop_and_resize
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.training import trainer
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.detector import dataset as dataset_module
from mdsan_ros.training.detector.dataset import WindowDataset
from mdsan_ros.training.detector.hard_negatives import HardNegativeTable
from mdsan_ros.training.detector.losses import CascadeLoss, crop_boxes
from mdsan_ros.training.detector.model import CascadeModel, convert_to_yolo_input
from mdsan_ros.training.detector.sources import load_sources
from mdsan_ros.training.distributed import DEVICE
from mdsan_ros.training.onnx_io import load_weights
from mdsan_ros.training.trainer import MAX_PREFETCHED_STEPS, Budget, fit

from support.flights import make_world


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Its one real "drone" is a white square on black, so that a label can be checked."""
    directory = tmp_path_factory.mktemp("models")
    image = cv2.rectangle(np.zeros((400, 600, 3), np.uint8), (270, 170), (329, 229), (255,) * 3, -1)
    drones = [DetectionSample(image, np.array([[299.5, 199.5, 60, 60]]))]
    return load_sources(TrainingConfig(directory, directory, Budget(1, steps=1)), drones, [], [])


def test_window_dataset_depends_on_the_seed_and_the_step_alone(sources):
    first, second = (WindowDataset(sources, 4 * 128**2, seed=1) for _ in range(2))
    expected = first[4]["images"]
    assert not np.array_equal(second[0]["images"], expected)
    np.testing.assert_array_equal(second[4]["images"], expected)


def test_window_dataset_keeps_a_box_on_its_object(sources, monkeypatch):
    monkeypatch.setattr(dataset_module, "_DRONE_FRACTION", 1.0)
    monkeypatch.setattr(dataset_module, "apply_camera_augmentation", lambda image, *_: image)
    monkeypatch.setattr(dataset_module, "_THERMAL_PROBABILITY", 0)
    monkeypatch.setattr(dataset_module, "_OCCLUDER_PROBABILITY", 0)
    monkeypatch.setattr(dataset_module.Window, "paste_sprite", lambda *_: None)
    black = replace(sources.images[0], drone_boxes=np.zeros((0, 4)))
    black = replace(black, levels=[0 * level for level in black.levels])
    sources = replace(sources, images=[sources.images[0], black], background_indices=[1])
    batch, errors_px = WindowDataset(sources, 40 * 128**2, seed=0)[0], []
    for image, (box, *_) in zip(batch["images"], batch["drone_boxes"], strict=True):
        if box[2] and np.abs(box[:2] - 63.5).max() + box[2:].max() < 63:
            moments = cv2.moments(image[..., 0])
            errors_px.append(np.divide([moments["m10"], moments["m01"]], moments["m00"]) - box[:2])
    assert len(errors_px) >= 5
    assert np.abs(errors_px).max() < 0.3


def test_hard_negative_table_hides_steps_that_may_be_unfinished():
    table = HardNegativeTable()
    table.record_rows(10, torch.tensor([[3.0, 40, 50, 1]]))
    assert not len(table.get_rows(10 + MAX_PREFETCHED_STEPS))
    assert table.get_rows(11 + MAX_PREFETCHED_STEPS).tolist() == [[3, 40, 50, 1]]


@pytest.mark.parametrize("size_px", [12.0, 54.0])
def test_crop_boxes_matches_the_inference_crop(size_px):
    image, boxes = make_world().render(0.0)
    image, center = crop_and_resize(image, boxes[0][:2], 128, 128), np.array([60.3, 66.8])
    expected = crop_and_resize(image, center, CROP_MARGIN * size_px, CROP_PX)
    arguments = torch.tensor([0]), torch.tensor(center[None]).float(), torch.tensor([[size_px]])
    actual = crop_boxes(torch.from_numpy(image[None]), *arguments)[0].numpy()
    assert np.abs(actual - expected).mean() < 0.6


@pytest.mark.parametrize("network", ["proposal", "verifier", "yolo"])
def test_each_network_lowers_the_loss_on_a_fixed_batch(network, sources, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_WARMUP_STEPS", 1)
    torch.manual_seed(0)
    dataset, model = WindowDataset(sources, 4 * 96**2, seed=0), CascadeModel().to(DEVICE)
    model.requires_grad_(False).get_submodule(network).requires_grad_(True)
    batch = dataset[1]
    cascade_loss = CascadeLoss(model, 8, 1 if network == "yolo" else 2, dataset.hard_negatives)

    def compute_loss(batch):
        torch.manual_seed(0)  # the same verifier crops in each step
        return cascade_loss(batch)

    step_count = 8
    losses = fit(
        model,
        [batch] * 100,
        compute_loss,
        budget=Budget(1, step_count),
        learning_rate=1e-3,
        checkpoint_path=tmp_path / "checkpoint",
    )
    assert losses[-1] < losses[0] - 1


@pytest.mark.parametrize(
    ("network", "filename"),
    [("proposal", "detector_proposal"), ("verifier", "detector_verifier"), ("yolo", "detector")],
)
def test_shipped_onnx_matches_pytorch(network, filename):
    path, model = get_model_path("", f"{filename}.onnx"), CascadeModel().get_submodule(network)
    load_weights(model.eval(), path)
    image, boxes = make_world().render(0.0)
    side_px = CROP_PX if network == "verifier" else 128
    inputs = torch.from_numpy(crop_and_resize(image, boxes[0][:2], 128, side_px)[None])
    inputs = convert_to_yolo_input(inputs) if network == "yolo" else inputs
    with torch.no_grad():
        outputs = model(inputs)
    expected = outputs if network == "proposal" else outputs[0]
    np.testing.assert_allclose(OnnxSession(path, "cpu")(inputs.numpy())[0], expected, atol=5e-3)
