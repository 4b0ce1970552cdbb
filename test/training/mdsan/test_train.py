from functools import partial

import numpy as np
import pytest
import torch

from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.mdsan import dataset
from mdsan_ros.training.mdsan.flights import build_window_dataset
from mdsan_ros.training.mdsan.model import Encoder, TemporalNetwork
from mdsan_ros.training.mdsan.train import build_initial_encoder, fit_encoder, fit_temporal_network
from mdsan_ros.training.trainer import Budget

# Nothing is written to these directories: the output directory only provides the detector.
CONFIG = TrainingConfig(
    SHARE_DIRECTORY / "models", SHARE_DIRECTORY / "models", Budget(minutes=1, steps=1)
)


@pytest.fixture(scope="module")
def synthetic():
    return dataset.SyntheticCrops(CONFIG)


@pytest.fixture(scope="module")
def windows(synthetic):
    encoder = build_initial_encoder(CONFIG)
    return build_window_dataset(CONFIG, encoder, synthetic.sample_sequence, "ours")


def fit_for_steps(fit_network, model, data, step_count, directory):
    fit = partial(fit_network, learning_rate=2e-3, checkpoint_path=directory / "a.safetensors")
    return fit(model, data, budget=Budget(minutes=1, steps=step_count), seed=0)


def test_fit_encoder_reduces_loss_on_fixed_samples(synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_ENCODER_BATCH_SIZE", 8)
    batch = dataset.sample_encoder_batch(synthetic.sample_crop, np.random.default_rng(0))
    monkeypatch.setattr("mdsan_ros.training.mdsan.train.sample_encoder_batch", lambda *_: batch)
    torch.manual_seed(0)
    losses = fit_for_steps(fit_encoder, Encoder(), None, 30, tmp_path)
    assert losses[-1] < 0.7 * losses[0]


def test_fit_temporal_network_reduces_loss_on_fixed_windows(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_TEMPORAL_BATCH_SIZE", 32)
    first_windows = {name: column[:8] for name, column in windows.items()}
    torch.manual_seed(0)
    losses = fit_for_steps(fit_temporal_network, TemporalNetwork(), first_windows, 120, tmp_path)
    assert np.mean(losses[-5:]) < 0.7 * np.mean(losses[:5])


def test_build_window_dataset_targets_are_what_shipped_network_predicts(windows):
    model = TemporalNetwork().eval()
    CONFIG.load_initial_weights(model, "mdsan_temporal")
    with torch.no_grad():
        corrections, _ = model(windows["visual"].float(), windows["physical"], windows["geometric"])
    uncorrected_error = windows["target"].abs().mean()
    assert (corrections - windows["target"]).abs().mean() < 0.9 * uncorrected_error
