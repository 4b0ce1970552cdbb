"""The two training phases of MSTF-Net: the per-frame layers, then the temporal layers."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from mdsan_ros.training.distributed import DEVICE, enable_autocast
from mdsan_ros.training.mstf.clip_sampler import ClipSampler
from mdsan_ros.training.mstf.dataset import DECODED_FRAME_COUNT, FrameDataset, sample_clip_batch
from mdsan_ros.training.mstf.losses import (
    compute_attention_consistency_loss,
    compute_segmentation_loss,
    compute_temporal_consistency_loss,
)
from mdsan_ros.training.mstf.model import FEATURE_CHANNELS, MstfNet
from mdsan_ros.training.trainer import Batch, BatchDataset, Budget, fit

_BACKBONE_LEARNING_RATE_SCALE = 0.13
_AUXILIARY_LOSS_WEIGHT = 0.25
_AUXILIARY_LABEL_STRIDE = 8
_ATTENTION_CONSISTENCY_WEIGHT = 0.02
_TEMPORAL_CONSISTENCY_WEIGHT = 2.0


def train_frame_layers(
    model: MstfNet,
    sampler: ClipSampler,
    *,
    budget: Budget,
    learning_rate: float,
    checkpoint_path: Path,
    seed: int,
) -> list[float]:
    """Train all layers but the temporal ones on single frames, and return each step's loss."""
    # Without a head of its own, the weaker modality's branch would receive little gradient.
    auxiliary_heads = nn.ModuleList(
        nn.Conv2d(FEATURE_CHANNELS, model.classifier.out_channels, 1) for _ in model.branches
    )
    backbones = [branch.get_submodule("backbone") for branch in model.branches.values()]
    dataset = FrameDataset(sampler, budget, seed)
    return fit(
        _move_to_device(nn.ModuleList([model, auxiliary_heads])),
        dataset,
        partial(_compute_frame_loss, model, auxiliary_heads),
        budget=budget,
        learning_rate=learning_rate,
        checkpoint_path=checkpoint_path,
        learning_rate_scales=dict.fromkeys(backbones, _BACKBONE_LEARNING_RATE_SCALE),
        on_progress=dataset.set_progress,
    )


def train_temporal_layers(
    model: MstfNet,
    sampler: ClipSampler,
    *,
    budget: Budget,
    learning_rate: float,
    checkpoint_path: Path,
    seed: int,
) -> list[float]:
    """Train MTCSC on clips, and return each step's loss.

    All other layers are frozen, so the result for a single image does not change.
    """
    _move_to_device(model).eval().requires_grad_(False)
    temporal_layers = nn.ModuleList([model.window_attention, model.logit_propagation])
    losses = fit(
        temporal_layers.requires_grad_(True),
        BatchDataset(partial(sample_clip_batch, sampler), seed),
        partial(_compute_clip_loss, model),
        budget=budget,
        learning_rate=learning_rate,
        checkpoint_path=checkpoint_path,
    )
    model.requires_grad_(True)
    return losses


def _compute_frame_loss(model: MstfNet, auxiliary_heads: nn.ModuleList, batch: Batch) -> Tensor:
    labels, valid_mask = batch["labels"], batch["valid_mask"]
    exponent = batch["class_weight_exponent"]
    if len(model.branches) == 1:  # a single modality has no fallback to learn
        valid_mask = torch.ones_like(valid_mask)
    with enable_autocast():
        encoded = model.encode(batch["bgr"], batch["thermal"], valid_mask)
        logits, _ = model.decode(encoded.features, encoded.detail)
        auxiliary_logits = [
            head(features.relu())
            for head, features in zip(auxiliary_heads, encoded.branch_features, strict=True)
        ]
    loss = compute_segmentation_loss(logits, labels, exponent)
    loss = loss + _AUXILIARY_LOSS_WEIGHT * sum(
        compute_segmentation_loss(branch_logits, labels, exponent, _AUXILIARY_LABEL_STRIDE)
        for branch_logits in auxiliary_logits
    )
    if encoded.attention_maps is not None:
        has_both_modalities = valid_mask.amin((1, 2, 3))
        consistency = compute_attention_consistency_loss(encoded.attention_maps)
        loss = loss + _ATTENTION_CONSISTENCY_WEIGHT * (consistency * has_both_modalities).mean()
    return loss


def _compute_clip_loss(model: MstfNet, batch: Batch) -> Tensor:
    """Runs in float32: the loss is a small difference between two frames' probabilities."""
    reference_indices = [batch["reference_indices"].tolist()] * DECODED_FRAME_COUNT
    *_, previous_logits, logits = model.forward_clip(
        batch["bgr"], batch["thermal"], batch["valid_mask"], batch["flow"], reference_indices
    )
    segmentation = compute_segmentation_loss(logits, batch["labels"][-1])
    consistency = compute_temporal_consistency_loss(logits, previous_logits, batch["flow"][-1])
    return segmentation + _TEMPORAL_CONSISTENCY_WEIGHT * consistency


def _move_to_device(module: nn.Module) -> nn.Module:
    return module.to(DEVICE).to(memory_format=torch.channels_last)
