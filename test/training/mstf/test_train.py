import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from mdsan_ros.datasets.rgbt import MFNET_CLASSES, read_rgbt_dataset
from mdsan_ros.inference.model_store import get_segmentation_model_path
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.training.mstf import dataset, phases
from mdsan_ros.training.mstf.clip_sampler import ClipSampler
from mdsan_ros.training.mstf.model import MstfNet
from mdsan_ros.training.mstf.onnx_model import load_model
from mdsan_ros.training.mstf.train import DEFAULT_METADATA, LEARNING_RATE
from mdsan_ros.training.trainer import Budget

from support.flights import run_mdsan
from support.synthetic_rgbt import write_dataset


@pytest.fixture
def data_directory(tmp_path):
    directory = write_dataset(tmp_path / "data", ["a", "b"])
    (directory / "val.txt").write_text("b")
    return directory


@pytest.fixture
def train_phase(data_directory, tmp_path):
    samples = read_rgbt_dataset(data_directory).splits["train"]
    sampler = ClipSampler(samples, replace(DEFAULT_METADATA, size=(96, 64)))
    return lambda train_layers, model, step_count: train_layers(
        model,
        sampler,
        budget=Budget(minutes=10, steps=step_count),
        learning_rate=LEARNING_RATE,
        checkpoint_path=tmp_path / "checkpoint.safetensors",
        seed=0,
    )


def run_training(data_directory, output_directory, *options):
    arguments = ["--data", data_directory, "--out", output_directory, "--steps", 2, *options]
    assert run_mdsan("train", "mstf", *arguments) == 0
    return output_directory


def test_train_frame_layers_reduces_loss(train_phase, monkeypatch):
    # The same batch at every step, so that only the weights can change the loss.
    get_batch = dataset.FrameDataset.__getitem__
    monkeypatch.setattr(dataset.FrameDataset, "__getitem__", lambda self, _: get_batch(self, 0))
    torch.manual_seed(0)
    losses = train_phase(phases.train_frame_layers, MstfNet(class_count=3), step_count=40)
    assert losses[-1] < 0.7 * losses[0]


def test_train_temporal_layers_reduces_loss_and_keeps_other_layers(train_phase, monkeypatch):
    monkeypatch.setattr(
        phases,
        "sample_clip_batch",
        lambda sampler, _: dataset.sample_clip_batch(sampler, np.random.default_rng(0)),
    )
    # The frozen layers must be trained: an untrained decoder barely responds to its input.
    model, _ = load_model(get_segmentation_model_path(""))
    initial_weights = {key: value.clone() for key, value in model.state_dict().items()}
    losses = train_phase(phases.train_temporal_layers, model, step_count=60)
    assert losses[-1] < 0.95 * losses[0]
    changed_modules = {
        key.partition(".")[0]
        for key, value in model.state_dict().items()
        if not torch.equal(value.cpu(), initial_weights[key])
    }
    assert changed_modules == {"window_attention", "logit_propagation"}


def test_train_continues_from_shipped_weights(data_directory, tmp_path, capsys):
    output_directory = run_training(data_directory, tmp_path / "models")
    metrics = json.loads((output_directory / "mstf_metrics.json").read_text())
    assert (metrics["split"], metrics["frames"]) == ("val", 1)
    assert metrics["iou"]["person"] > 50
    assert f"On val.txt: mIoU {metrics['miou']:.1f}" in capsys.readouterr().out
    assert Segmenter(Parameters(models=str(output_directory))).classes == MFNET_CLASSES


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA's backward pass is not deterministic")
def test_train_with_new_classes_is_reproducible_by_seed(data_directory, tmp_path):
    (data_directory / "classes.txt").write_text("ground\nsheep\nshepherd\n")
    first, repeated, other_seed = (
        run_training(data_directory, tmp_path / name, "--width", 96, "--height", 64, "--seed", seed)
        for name, seed in (("first", 1), ("repeated", 1), ("other_seed", 2))
    )
    model_bytes = (first / "mstf.onnx").read_bytes()
    assert (repeated / "mstf.onnx").read_bytes() == model_bytes
    assert (other_seed / "mstf.onnx").read_bytes() != model_bytes
    assert Segmenter(Parameters(models=str(first))).classes.names == ["ground", "sheep", "shepherd"]
