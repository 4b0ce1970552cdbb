"""The joint loss of the cascade. The verifier's negatives are the other networks' mistakes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from ultralytics.utils.tal import make_anchors

from mdsan_ros.detection.proposal import REFERENCE_SIZE_PX, STRIDE_PX
from mdsan_ros.geometry.crops import CROP_MARGIN, CROP_PX
from mdsan_ros.training.detector.hard_negatives import ROWS_PER_STEP, HardNegativeTable
from mdsan_ros.training.detector.model import CascadeModel, convert_to_yolo_input
from mdsan_ros.training.distributed import enable_autocast
from mdsan_ros.training.trainer import Batch

# Fractions of the verifier's batch: drones, distractors, and false positives of each network.
_CROP_FRACTIONS = (0.42, 0.16, 0.28, 0.14)
_MAX_PART_SIZE_RATIO = 0.33  # a box this much smaller than the drone it lies on is a negative
_MIN_OCCLUSION = 0.15
_LABEL_SMOOTHING = 0.003


class Candidates(NamedTuple):
    """Boxes that the verifier may be trained on."""

    boxes: Tensor  # (windows, count, 4)
    weights: Tensor  # (windows, count): relative sampling probabilities


class CascadeLoss:
    """Computes the loss of a `WindowDataset` batch, and records its worst false positives."""

    def __init__(
        self,
        model: CascadeModel,
        crop_count: int,
        yolo_step_interval: int,
        hard_negatives: HardNegativeTable,
    ) -> None:
        self._model, self._hard_negatives = model, hard_negatives
        self._crop_counts = [round(fraction * crop_count) for fraction in _CROP_FRACTIONS]
        self._yolo_step_interval = yolo_step_interval
        self._yolo_criterion = model.yolo.init_criterion()

    def __call__(self, batch: Batch) -> Tensor:
        drones, distractors = batch["drone_boxes"], batch["distractor_boxes"]
        heatmap = self._model.proposal(batch["images"])
        loss, proposals = compute_proposal_loss(heatmap, drones)
        yolo_detections = proposals  # on the steps that YOLO skips
        if int(batch["step"]) % self._yolo_step_interval == 0:
            yolo_loss, yolo_detections = self._compute_yolo_loss(batch["images"], drones)
            loss = loss + yolo_loss
        candidates = [
            Candidates(drones, (drones[..., 2] > 0).float()),
            Candidates(distractors, (distractors[..., 2] > 0).float()),
            _select_false_positives(proposals, drones),
            _select_false_positives(yolo_detections, drones),
        ]
        return loss + 4 * self._compute_verifier_loss(batch, candidates)

    def _compute_yolo_loss(self, images: Tensor, boxes: Tensor) -> tuple[Tensor, Candidates]:
        with enable_autocast():
            output = self._model.yolo(convert_to_yolo_input(images))
        # Decode in float32: bfloat16 cannot hold a fraction of a pixel.
        output = output | {"boxes": output["boxes"].float(), "scores": output["scores"].float()}
        window_indices, slots = (boxes[..., 2] > 0).nonzero(as_tuple=True)
        corner_shift = boxes.new_tensor([0.5, 0.5, 0, 0])  # Ultralytics' origin is a pixel corner
        targets = {
            "batch_idx": window_indices.float(),
            "cls": torch.zeros_like(window_indices).float(),
            "bboxes": (boxes[window_indices, slots] + corner_shift) / images.shape[1],
        }
        criterion = self._yolo_criterion
        with torch.no_grad():
            levels = [level[:1, :1].float() for level in output["feats"]]
            anchors, strides = make_anchors(levels, criterion.stride, 0.5)
            distances = output["boxes"].transpose(1, 2).contiguous()
            low, high = (criterion.bbox_decode(anchors, distances) * strides).chunk(2, dim=2)
            predicted = torch.cat([(low + high) / 2, high - low], dim=2) - corner_shift
            detections = Candidates(predicted, output["scores"][:, 0].sigmoid())
        return criterion(output, targets)[0].sum() / len(images), detections

    def _compute_verifier_loss(self, batch: Batch, candidates: list[Candidates]) -> Tensor:
        samples = list(map(_sample_boxes, candidates, self._crop_counts))
        window_indices, slots, boxes, is_valid = (
            torch.cat(column) for column in zip(*samples, strict=True)
        )
        drone_count, distractor_count = self._crop_counts[:2]
        is_drone = torch.arange(len(boxes), device=boxes.device) < drone_count
        centers, sizes = _perturb_boxes(boxes)
        crops = crop_boxes(batch["images"], window_indices, centers, sizes)
        with enable_autocast():
            logits, corrections, occlusion_logits = self._model.verifier(crops)

        labels = _LABEL_SMOOTHING + (1 - 2 * _LABEL_SMOOTHING) * is_drone
        class_losses = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        expected = torch.cat(
            [(boxes[:, :2] - centers) / sizes, (boxes[:, 2:].clamp(min=2) / sizes).log()], dim=1
        )
        box_losses = (corrections - expected).abs() @ boxes.new_tensor([1.5, 1.5, 1, 0.5])
        is_occluded = batch["occlusions"][window_indices, slots] > _MIN_OCCLUSION
        occlusion_losses = functional.binary_cross_entropy_with_logits(
            occlusion_logits, is_occluded.float(), reduction="none"
        )
        mined = slice(drone_count + distractor_count, None)
        self._record_hard_negatives(batch, window_indices[mined], boxes[mined], logits[mined])
        return ((class_losses + is_drone * (box_losses + 0.3 * occlusion_losses)) * is_valid).mean()

    @torch.no_grad()
    def _record_hard_negatives(
        self, batch: Batch, window_indices: Tensor, boxes: Tensor, logits: Tensor
    ) -> None:
        """Record where in their source images the verifier's worst false positives lie."""
        worst = logits.topk(min(ROWS_PER_STEP, len(logits) // 4)).indices
        matrices = batch["source_from_window"][window_indices[worst]]
        points = (matrices[..., :2] * boxes[worst, None, :2]).sum(dim=2) + matrices[..., 2]
        scales = matrices[..., 0].norm(dim=1).clamp(0.25, 8)
        rows = torch.column_stack([batch["source_indices"][window_indices[worst]], points, scales])
        self._hard_negatives.record_rows(int(batch["step"]), rows)


def compute_proposal_loss(heatmap: Tensor, boxes: Tensor) -> tuple[Tensor, Candidates]:
    """Return CenterNet's loss for (windows, count, 4) true boxes, and each cell's prediction.

    That is a focal loss on a Gaussian heatmap, and an L1 loss on offset and size near its peaks.
    """
    output = heatmap.flatten(2).transpose(1, 2)
    axis = (torch.arange(heatmap.shape[-1], device=boxes.device) + 0.5) * STRIDE_PX - 0.5
    cells = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=2).flatten(0, 1)
    sizes = boxes[:, None, :, 2:].amax(dim=3)
    offsets = boxes[:, None, :, :2] - cells[None, :, None]
    distances = offsets.square().sum(dim=3)
    distances = distances - distances.amin(dim=1, keepdim=True)  # so that each peak is 1
    heat, nearest = ((-distances / (2 * (2.5 + 0.11 * sizes) ** 2)).exp() * (sizes > 0)).max(dim=2)

    logits, is_peak = output[..., 0], heat > 0.999
    positive = -functional.logsigmoid(logits) * (1 - logits.sigmoid()) ** 2 * is_peak
    negative = -functional.logsigmoid(-logits) * logits.sigmoid() ** 2 * (1 - heat) ** 4
    focal_loss = (positive + negative).sum() / is_peak.sum().clamp(min=1)

    log_sizes = (sizes.clamp(min=1) / REFERENCE_SIZE_PX).log().expand_as(distances)
    expected = torch.cat([offsets / STRIDE_PX, log_sizes[..., None]], dim=3)
    expected = expected.gather(2, nearest[..., None, None].expand(-1, -1, 1, 3))[:, :, 0]
    errors, weights = (output[..., 1:] - expected).abs(), heat * (heat > 0.3)
    box_errors = 0.25 * errors[..., :2].sum(dim=2) + errors[..., 2]
    box_loss = (box_errors * weights).sum() / weights.sum().clamp(min=1)

    output = output.detach()
    predicted_sizes = REFERENCE_SIZE_PX * output[..., 3:].clamp(-2, 2).exp().expand(-1, -1, 2)
    predicted = torch.cat([cells + STRIDE_PX * output[..., 1:3], predicted_sizes], dim=2)
    return focal_loss + box_loss, Candidates(predicted, output[..., 0].sigmoid())


def crop_boxes(images: Tensor, window_indices: Tensor, centers: Tensor, sizes: Tensor) -> Tensor:
    """Return the verifier's channels-last crops around (n, 2) centers with (n, 1) box sizes."""
    sample_count = 2 * CROP_PX  # supersampled, as `crop_and_resize` does
    axis = (torch.arange(sample_count, device=images.device) + 0.5) / sample_count - 0.5
    x, y = (
        (centers[:, index, None] + 0.5 + CROP_MARGIN * sizes * axis) * 2 / images.shape[1]
        for index in (0, 1)
    )
    grid = torch.stack(torch.broadcast_tensors(x[:, None] - 1, y[:, :, None] - 1), dim=3)
    windows = images[window_indices].permute(0, 3, 1, 2).float()
    samples = functional.grid_sample(windows, grid, padding_mode="border", align_corners=False)
    return functional.avg_pool2d(samples, 2).round().permute(0, 2, 3, 1).contiguous()


def _select_false_positives(predictions: Candidates, drone_boxes: Tensor) -> Candidates:
    """Keep each window's best prediction that is on no drone, or on a small part of one."""
    boxes, drones = predictions.boxes[:, :, None], drone_boxes[:, None]
    sizes, drone_sizes = boxes[..., 2:].amax(dim=3), drones[..., 2:].amax(dim=3)
    distances = (boxes[..., :2] - drones[..., :2]).abs().amax(dim=3)
    is_near = distances < 0.7 * torch.maximum(sizes, drone_sizes) + 2
    is_on_drone = is_near & (drone_sizes > 0) & (sizes > _MAX_PART_SIZE_RATIO * drone_sizes)
    scores, best = (predictions.weights * ~is_on_drone.any(dim=2)).max(dim=1, keepdim=True)
    return Candidates(predictions.boxes.gather(1, best[..., None].expand(-1, -1, 4)), scores.sqrt())


def _sample_boxes(candidates: Candidates, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return window indices, slots, boxes, and whether each is a candidate at all."""
    weights = candidates.weights.nan_to_num().flatten()
    indices = torch.multinomial(weights + 1e-9, count, replacement=True)
    slot_count = candidates.weights.shape[1]
    boxes = candidates.boxes.flatten(0, 1)[indices]
    return indices // slot_count, indices % slot_count, boxes, weights[indices] > 0


def _perturb_boxes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return (n, 2) centers and (n, 1) sizes with the errors of a proposal or a prediction."""
    sizes = boxes[:, 2:].amax(dim=1, keepdim=True).clamp(min=5)
    magnitudes = 0.1 + torch.rand_like(sizes) ** 2
    errors = (0.24 * magnitudes * torch.randn_like(boxes[:, :3])).clamp(-0.5, 0.5)
    return boxes[:, :2] + errors[:, :2] * sizes, sizes * errors[:, 2:].exp()
