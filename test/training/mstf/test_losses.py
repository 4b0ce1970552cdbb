import pytest
import torch
from torch.nn import functional

from mdsan_ros.segmentation.classes import IGNORE_INDEX
from mdsan_ros.training.mstf.losses import (
    compute_attention_consistency_loss,
    compute_segmentation_loss,
    compute_temporal_consistency_loss,
)


def test_segmentation_loss_equals_cross_entropy_plus_soft_iou():
    labels = torch.tensor([[[0, 0], [0, IGNORE_INDEX]]], dtype=torch.uint8)
    logits = torch.zeros(1, 2, 2, 2)
    cross_entropy = functional.cross_entropy(logits, labels.long(), ignore_index=IGNORE_INDEX)
    soft_iou = 1.5 / (3 + 1)  # of class 0, the only one present; the union is smoothed by 1
    loss = compute_segmentation_loss(logits, labels, label_stride=1)
    assert loss.item() == pytest.approx(cross_entropy.item() + 0.7 * (1 - soft_iou), abs=1e-5)


def test_attention_consistency_loss_prefers_aligned_and_distinct_maps():
    def compute_loss(rgb_maps, thermal_maps):
        return compute_attention_consistency_loss(torch.stack([rgb_maps, thermal_maps])[None])

    distinct, uniform = torch.eye(16), torch.ones(16, 16)
    assert compute_loss(distinct, distinct) < 0.3
    assert compute_loss(distinct, distinct.roll(1, 0)) > 3
    assert compute_loss(uniform, uniform) > 3


def test_temporal_consistency_loss_compensates_flow():
    previous_logits, flow = torch.zeros(1, 2, 4, 8), torch.zeros(1, 3, 4, 8)
    previous_logits[:, 0, :, 3] = 9
    logits = previous_logits.roll(2, -1)
    assert compute_temporal_consistency_loss(logits, previous_logits, flow) > 0.2
    flow[:, 0] = -2
    assert compute_temporal_consistency_loss(logits, previous_logits, flow) < 1e-5
