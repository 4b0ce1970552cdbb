"""MTCSC: temporal context, which is coarser and wider for older reference frames."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mdsan_ros.geometry.arrays import Array

_WINDOW_SIDE = 4  # feature cells
_POOL_SIZES = (2, 4, 6)
# For the current frame and then each reference: an index into _POOL_SIZES, and the side of the
# neighborhood in pooled tokens.
_NEIGHBORHOODS = ((0, 2), (0, 4), (1, 5), (2, 6))
_KEY_CHANNELS = 32
_GATE_CHANNELS = 8
_MAX_PROPAGATION_WEIGHT = 0.65  # so that the previous logits decay within a few frames


class WindowAttention(nn.Module):
    """Each window of the current frame attends to nearby pooled tokens, as in the paper."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query_proj = nn.Linear(channels, _KEY_CHANNELS)
        self.key_value_proj = nn.Conv2d(channels, 2 * _KEY_CHANNELS, 1)
        self.output_proj = nn.Linear(_KEY_CHANNELS, channels)
        neighbor_count = sum(side**2 for _, side in _NEIGHBORHOODS)
        self.position_bias = nn.Parameter(torch.zeros(1, _WINDOW_SIDE**2, neighbor_count))
        nn.init.normal_(self.output_proj.weight, std=0.002)
        nn.init.zeros_(self.output_proj.bias)

    def compute_tokens(self, features: Tensor) -> Tensor:
        """Return keys and values at every pool size, shape (batch, token_count, 64).

        They are all that later frames need of this one.
        """
        keys_values = self.key_value_proj(features)
        pooled_maps = [
            functional.avg_pool2d(keys_values, size, ceil_mode=True, count_include_pad=False)
            for size in _POOL_SIZES
        ]
        return torch.cat([pooled.flatten(2) for pooled in pooled_maps], 2).transpose(1, 2)

    def forward(
        self, features: Tensor, tokens: Tensor, reference_tokens: Tensor, reference_mask: Tensor
    ) -> Tensor:
        """Add temporal context to (batch, channels, rows, columns) features.

        Args:
            tokens: `compute_tokens(features)`.
            reference_tokens: Shape (batch, reference_count, token_count, 64).
            reference_mask: Shape (batch, reference_count). `tokens` replaces a reference whose
                entry is 0. If all are 0, the features are returned unchanged.
        """
        batch_size, channels, rows, columns = map(int, features.shape)
        current, mask = tokens[:, None], reference_mask[..., None, None]
        token_bank = torch.cat([current, current + mask * (reference_tokens - current)], 1)
        indices = torch.from_numpy(_compute_neighbor_indices(rows, columns))
        indices = indices.to(features.device, non_blocking=True)
        keys, values = (half[:, indices] for half in token_bank.flatten(1, 2).chunk(2, dim=-1))

        side = _WINDOW_SIDE
        grid_shape = (batch_size, rows // side, side, columns // side, side, channels)
        windows = features.permute(0, 2, 3, 1).reshape(grid_shape).transpose(2, 3)
        queries = self.query_proj(windows.reshape(batch_size, -1, side**2, channels))
        scores = queries * _KEY_CHANNELS**-0.5 @ keys.transpose(-1, -2) + self.position_bias
        context = self.output_proj(scores.softmax(-1) @ values).reshape(windows.shape)
        context = context.transpose(2, 3).reshape(batch_size, rows, columns, channels)
        return features + mask.amax(1, keepdim=True) * context.permute(0, 3, 1, 2)


class LogitPropagation(nn.Module):
    """Blend in the previous logits, warped by optical flow, through a learned per-cell gate.

    This is an addition to the paper. Labels flicker at edges, which pooled tokens cannot resolve.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.detail_proj = nn.Conv2d(channels, _GATE_CHANNELS, 1)
        self.cue_conv = nn.Conv2d(5, _GATE_CHANNELS, 3, padding=1)
        self.gate_conv = nn.Conv2d(_GATE_CHANNELS, 1, 1)

    def forward(
        self,
        features: Tensor,
        logits: Tensor,
        previous_logits: Tensor,
        flow: Tensor,
        has_previous: Tensor,
    ) -> Tensor:
        """Return the blended logits. All maps have stride 4; `has_previous` has shape (batch,)."""
        warped_logits = warp_by_flow(previous_logits, flow)
        current, previous = _compute_probabilities(logits), _compute_probabilities(warped_logits)
        cues = [
            (current - previous).abs().sum(1),  # disagreement
            (current * current).sum(1),  # confidence
            (previous * previous).sum(1),
            torch.tanh(flow[:, :2].abs().sum(1) / 2),  # flow magnitude
            torch.tanh(20 * flow[:, 2]),  # photometric residual
        ]
        hidden = (self.detail_proj(features) + self.cue_conv(torch.stack(cues, 1))).relu()
        gate = has_previous[:, None, None, None] * self.gate_conv(hidden).sigmoid()
        return logits + _MAX_PROPAGATION_WEIGHT * gate * (warped_logits - logits)


def warp_by_flow(previous: Tensor, flow: Tensor) -> Tensor:
    """Resample the previous frame's (batch, channels, rows, columns) map into the current frame.

    `flow[:, :2]` is the backward flow: x and y, in cells.
    """
    rows, columns = map(int, previous.shape[2:])
    cell_grid = np.mgrid[:rows, :columns][::-1].transpose(1, 2, 0).copy()
    positions = flow.new_tensor(cell_grid) + flow[:, :2].permute(0, 2, 3, 1)
    grid = positions * flow.new_tensor([2 / (columns - 1), 2 / (rows - 1)]) - 1
    return functional.grid_sample(previous, grid, padding_mode="border", align_corners=True)


def _compute_probabilities(logits: Tensor) -> Tensor:
    """Softmax over axis 1. ONNX Runtime's Softmax is slow on any axis but the last."""
    exponentials = (logits - logits.amax(1, keepdim=True)).exp()
    return exponentials / exponentials.sum(1, keepdim=True)


@cache
def _compute_neighbor_indices(rows: int, columns: int) -> Array:
    """Return (window_count, neighbor_count) indices into the concatenated tokens of all frames."""
    shapes = [(math.ceil(rows / size), math.ceil(columns / size)) for size in _POOL_SIZES]
    *level_offsets, token_count = np.cumsum([0, *map(math.prod, shapes)])
    blocks = []
    for frame_index, (level, side) in enumerate(_NEIGHBORHOODS):
        y = _compute_axis_indices(rows, _POOL_SIZES[level], side)
        x = _compute_axis_indices(columns, _POOL_SIZES[level], side)
        indices = y[:, None, :, None] * shapes[level][1] + x[None, :, None, :]
        offset = frame_index * token_count + level_offsets[level]
        blocks.append(offset + indices.reshape(-1, side**2))
    return np.hstack(blocks)


def _compute_axis_indices(length: int, pool_size: int, side: int) -> Array:
    """Return, for each window along one axis, the `side` pooled indices around its center."""
    centers = (np.arange(0, length, _WINDOW_SIDE) + _WINDOW_SIDE / 2) / pool_size
    first_indices = np.floor(centers - side / 2 + 0.5).astype(np.int64)
    return (first_indices[:, None] + np.arange(side)).clip(0, math.ceil(length / pool_size) - 1)
