"""Train MDSAN in two phases: the encoder on crops, then the temporal network on its embeddings."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from mdsan_ros.estimation.sliding_window import get_variant
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.distributed import DEVICE
from mdsan_ros.training.mdsan.calibration import calibrate_temporal_network
from mdsan_ros.training.mdsan.dataset import (
    CropSampler,
    SequenceSampler,
    SyntheticCrops,
    sample_encoder_batch,
    sample_temporal_batch,
)
from mdsan_ros.training.mdsan.flights import build_window_dataset
from mdsan_ros.training.mdsan.losses import (
    compute_encoder_loss,
    compute_paper_loss,
    compute_state_loss,
)
from mdsan_ros.training.mdsan.model import Encoder, TemporalNetwork
from mdsan_ros.training.mdsan.onnx_export import export_encoder, export_temporal_network
from mdsan_ros.training.trainer import Batch, BatchDataset, Budget, fit

ENCODER_NAME, TEMPORAL_NAME = "mdsan_encoder", "mdsan_temporal"
_ENCODER_TIME_FRACTION = 0.85
_ENCODER_LEARNING_RATE, _TEMPORAL_LEARNING_RATE = 1.5e-3, 2e-3
_CALIBRATION_FRACTION = 0.1
_EMBEDDING_NOISE_SIGMA = 1.2


def train_mdsan(config: TrainingConfig, variant: str = "") -> None:
    """Train both networks on synthetic data. See `train_temporal_network` for the files."""
    synthetic = SyntheticCrops(config)
    encoder = train_encoder(config, synthetic.sample_crop)
    train_temporal_network(config, encoder, synthetic.sample_sequence, variant)


def build_initial_encoder(config: TrainingConfig) -> Encoder:
    """Return the encoder of `initial_models`, or from scratch one with an ImageNet backbone."""
    config.seed_torch(ENCODER_NAME)
    encoder = Encoder(pretrained=config.initial_models is None)
    config.load_initial_weights(encoder, ENCODER_NAME)
    return encoder


def train_encoder(
    config: TrainingConfig, sample_crop: CropSampler, span_bias: float = 1.0
) -> Encoder:
    """Return the initial encoder, with its span scaled by `span_bias`, trained on `sample_crop`."""
    encoder = build_initial_encoder(config)
    encoder.scale_span(span_bias)
    fit_encoder(
        encoder,
        sample_crop,
        budget=config.budget.scale(_ENCODER_TIME_FRACTION),
        learning_rate=_ENCODER_LEARNING_RATE * config.learning_rate_scale,
        checkpoint_path=config.get_checkpoint_path(ENCODER_NAME),
        seed=config.derive_seed(ENCODER_NAME),
    )
    return encoder


def train_temporal_network(
    config: TrainingConfig, encoder: Encoder, sample_sequence: SequenceSampler, variant: str = ""
) -> None:
    """Train the temporal network, and export it with the encoder whose embeddings it expects.

    Args:
        config: Its output directory must contain the detector, and receives both ONNX files.
        variant: "ours" or "paper". The default is that of the initial weights. Another one is
            trained from scratch, as is the network of release 0.2.0.
    """
    initial_variant = _read_initial_variant(config)
    config.seed_torch(TEMPORAL_NAME)
    model = TemporalNetwork(variant or initial_variant or "ours")
    if model.variant != initial_variant:
        config = replace(config, initial_models=None, learning_rate_scale=1.0)
    config.load_initial_weights(model, TEMPORAL_NAME)
    windows = build_window_dataset(config, encoder, sample_sequence, model.variant)
    # The rows are in the order of flights, so at most one flight is in both parts.
    split_index = int((1 - _CALIBRATION_FRACTION) * len(windows["target"]))
    fit_temporal_network(
        model,
        {name: column[:split_index] for name, column in windows.items()},
        budget=config.budget.scale(1 - _ENCODER_TIME_FRACTION),
        learning_rate=_TEMPORAL_LEARNING_RATE * config.learning_rate_scale,
        checkpoint_path=config.get_checkpoint_path(TEMPORAL_NAME),
        seed=config.derive_seed(TEMPORAL_NAME),
    )
    if model.variant == "ours":
        held_out = {name: column[split_index:] for name, column in windows.items()}
        calibrate_temporal_network(model, held_out)
    export_encoder(encoder, config.output_directory / f"{ENCODER_NAME}.onnx")
    export_temporal_network(model, config.output_directory / f"{TEMPORAL_NAME}.onnx")


def fit_encoder(
    encoder: Encoder,
    sample_crop: CropSampler,
    *,
    budget: Budget,
    learning_rate: float,
    checkpoint_path: Path,
    seed: int,
) -> list[float]:
    """Optimize the encoder in place, and return the loss of each step."""

    def compute_loss(batch: Batch) -> Tensor:
        _, head_outputs = encoder.compute_head_outputs(batch["crop"])
        return compute_encoder_loss(head_outputs, batch["correction"], batch["thrust_axis"])

    return fit(
        encoder.to(DEVICE).to(memory_format=torch.channels_last),
        BatchDataset(partial(sample_encoder_batch, sample_crop), seed),
        compute_loss,
        budget=budget,
        learning_rate=learning_rate,
        checkpoint_path=checkpoint_path,
    )


def fit_temporal_network(
    model: TemporalNetwork,
    windows: dict[str, Tensor],
    *,
    budget: Budget,
    learning_rate: float,
    checkpoint_path: Path,
    seed: int,
) -> list[float]:
    """Optimize the network in place on stacked windows, and return the loss of each step."""
    loss_function = compute_state_loss if model.variant == "ours" else compute_paper_loss

    def compute_loss(batch: Batch) -> Tensor:
        # Noise per window prevents overfitting to an airframe, and noise per step to a frame.
        visual = batch["visual"]
        noise = torch.randn_like(visual[:, :1]) + torch.randn_like(visual)
        noise = _EMBEDDING_NOISE_SIGMA * noise * (visual != 0)
        corrections, log_sigma = model(visual + noise, batch["physical"], batch["geometric"])
        return loss_function(corrections, log_sigma, batch["target"])

    return fit(
        model.to(DEVICE),
        BatchDataset(partial(sample_temporal_batch, windows), seed),
        compute_loss,
        budget=budget,
        learning_rate=learning_rate,
        checkpoint_path=checkpoint_path,
    )


def _read_initial_variant(config: TrainingConfig) -> str:
    if config.initial_models is None:
        return "ours"
    network = OnnxSession(get_model_path(config.initial_models, f"{TEMPORAL_NAME}.onnx"), "cpu")
    return get_variant(network.metadata)
