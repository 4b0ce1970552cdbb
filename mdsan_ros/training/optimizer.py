"""Muon for the hidden weight matrices, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from mdsan_ros.training.distributed import supports_bfloat16

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ_STEPS = 4
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_MIN_MATRIX_SIDE = 16


class Muon(Optimizer):
    """Nesterov momentum with orthogonalized updates, scaled to the RMS of AdamW's.

    `torch.optim.Muon` rejects convolution kernels, and iterates in bfloat16 on every processor.
    """

    def __init__(self, parameter_groups: list[dict[str, Any]]) -> None:
        super().__init__(parameter_groups, {})
        self._dtype = torch.bfloat16 if supports_bfloat16() else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[_view_as_matrix(parameter).shape].append(parameter)
            for parameters in by_shape.values():
                self._update_matrices(parameters, group["lr"])

    def _update_matrices(self, parameters: list[Tensor], learning_rate: float) -> None:
        """Update parameters of one shape as a batch, which saves most kernel launches on a GPU."""
        weights = [_view_as_matrix(parameter) for parameter in parameters]
        gradients = [_view_as_matrix(p.grad) for p in parameters if p.grad is not None]
        for parameter, weight in zip(parameters, weights, strict=True):
            if not self.state[parameter]:
                self.state[parameter]["momentum_buffer"] = torch.zeros_like(weight)
        momenta = [self.state[parameter]["momentum_buffer"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        nesterov = torch.stack(gradients).lerp(torch.stack(momenta), _MOMENTUM)
        updates = _orthogonalize(nesterov.to(self._dtype)).float().contiguous()
        step_size = learning_rate * 0.2 * max(weights[0].shape) ** 0.5
        torch._foreach_mul_(weights, 1 - learning_rate * _WEIGHT_DECAY)
        torch._foreach_add_(weights, updates.unbind(), alpha=-step_size)


def build_optimizers(
    model: nn.Module, learning_rate: float, learning_rate_scales: Mapping[nn.Module, float]
) -> list[Optimizer]:
    """Return Muon and AdamW, which together cover the model's trainable parameters.

    `learning_rate_scales` multiplies the learning rate of the given submodules.
    """
    scales = {
        parameter: scale
        for module, scale in learning_rate_scales.items()
        for parameter in module.parameters()
    }

    def make_groups(for_muon: bool) -> list[dict[str, Any]]:
        parameters = [
            p for p in model.parameters() if p.requires_grad and _is_hidden_matrix(p) == for_muon
        ]
        return [
            {
                "params": [p for p in parameters if scales.get(p, 1) == scale],
                "lr": scale * learning_rate,
            }
            for scale in sorted({1.0, *learning_rate_scales.values()})
        ]

    return [Muon(make_groups(True)), AdamW(make_groups(False), weight_decay=0.0, fused=True)]


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Move all singular values of (count, rows, columns) matrices toward 1 by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def _is_hidden_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(parameter.shape[:2]) >= _MIN_MATRIX_SIDE


def _view_as_matrix(tensor: Tensor) -> Tensor:
    """Return a 2D view of the same memory, for contiguous and channels-last tensors."""
    return (tensor if tensor.is_contiguous() else tensor.movedim(1, -1)).view(len(tensor), -1)
