"""The loss terms of MSTF-Net. Each is computed in float32, whatever the type of its inputs."""

import torch
from torch import Tensor
from torch.nn import functional

from mdsan_ros.segmentation.classes import IGNORE_INDEX
from mdsan_ros.training.mstf.mtcsc import warp_by_flow

_IOU_LOSS_WEIGHT = 0.7
_CLASS_FREQUENCY_OFFSET = 0.002  # bounds the weight of a class that has very few pixels
_CONTRASTIVE_TEMPERATURE = 0.2


def compute_segmentation_loss(
    logits: Tensor,
    labels: Tensor,
    class_weight_exponent: Tensor | float = 0.0,
    label_stride: int = 2,
) -> Tensor:
    """Return cross-entropy plus a soft IoU loss, which weights all present classes equally.

    Args:
        logits: Shape (batch, class_count, rows, columns), at any resolution.
        labels: Shape (batch, height, width). Pixels with `IGNORE_INDEX` are excluded.
        class_weight_exponent: Cross-entropy weights a class by its pixel count to the power of
            minus this value: 0 weights all pixels equally, and 1 all classes.
        label_stride: The loss is evaluated on every `label_stride`-th row and column.
    """
    labels = labels[:, label_stride // 2 :: label_stride, label_stride // 2 :: label_stride]
    logits = functional.interpolate(logits.float().contiguous(), labels.shape[1:], mode="bilinear")
    is_labeled = (labels != IGNORE_INDEX)[:, None].float()
    one_hot = torch.zeros_like(logits).scatter_(1, labels[:, None] * is_labeled.long(), is_labeled)
    log_probabilities = logits.log_softmax(1)
    probabilities = log_probabilities.exp() * is_labeled
    label_area = _sum_per_class(one_hot)

    smoothed_area = label_area + _CLASS_FREQUENCY_OFFSET * label_area.sum() + 1
    class_weights = smoothed_area**-class_weight_exponent
    cross_entropy = -(_sum_per_class(log_probabilities * one_hot) @ class_weights) / (
        label_area @ class_weights + 1e-6
    )

    intersection = _sum_per_class(probabilities * one_hot)
    union = label_area + _sum_per_class(probabilities) - intersection
    is_present = label_area > 0
    iou_loss = ((1 - intersection / (union + 1)) * is_present).sum() / is_present.sum().clamp(1)
    return cross_entropy + _IOU_LOSS_WEIGHT * iou_loss


def compute_attention_consistency_loss(attention_maps: Tensor) -> Tensor:
    """Return a contrastive (InfoNCE) loss for each sample, shape (batch,).

    The positive pair is one query's map in both modalities. All other maps are negatives.

    Args:
        attention_maps: Shape (batch, 2, query_count, token_count).
    """
    query_count = attention_maps.shape[2]
    unit_maps = functional.normalize(attention_maps.float().flatten(1, 2), dim=-1)
    similarity = unit_maps @ unit_maps.transpose(1, 2) / _CONTRASTIVE_TEMPERATURE
    is_diagonal = torch.eye(2 * query_count, dtype=torch.bool, device=attention_maps.device)
    log_probabilities = similarity.masked_fill(is_diagonal, -1e4).log_softmax(-1)
    return -log_probabilities.roll(query_count, -1).diagonal(dim1=1, dim2=2).mean(1)


def compute_temporal_consistency_loss(
    logits: Tensor, previous_logits: Tensor, flow: Tensor
) -> Tensor:
    """Return the mean L1 distance between the class probabilities of two flow-aligned frames."""
    previous_probabilities = warp_by_flow(previous_logits.float(), flow).softmax(1)
    return (logits.float().softmax(1) - previous_probabilities).abs().sum(1).mean()


def _sum_per_class(values: Tensor) -> Tensor:
    return values.sum((0, 2, 3))
