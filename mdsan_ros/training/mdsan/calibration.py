"""Calibration of the temporal network's outputs on flights that it did not train on."""

import torch
from torch import Tensor

from mdsan_ros.training.distributed import DEVICE
from mdsan_ros.training.mdsan.model import TEMPORAL_INPUT_NAMES, TemporalNetwork

_GAINS = torch.linspace(0.1, 1, 10)
_GAIN_TOLERANCE = 1.01  # the smallest gain with an error this near the minimum is chosen
_TWO_SIGMA_PROBABILITY = 0.954
_SIGMA_FACTOR_LIMITS = (1.0, 2.0)
_BATCH_SIZE = 256


@torch.no_grad()
def calibrate_temporal_network(model: TemporalNetwork, windows: dict[str, Tensor]) -> None:
    """Scale each axis's correction and sigma in the output layer, to suit held-out `windows`.

    A network that has overfitted corrects too much, and its sigmas are too small.
    """
    model.to(DEVICE).eval()
    batches = zip(*(windows[name].split(_BATCH_SIZE) for name in TEMPORAL_INPUT_NAMES), strict=True)
    outputs = [model(*(part.float().to(DEVICE) for part in batch)) for batch in batches]
    corrections, log_sigmas = (torch.cat(parts).cpu() for parts in zip(*outputs, strict=True))
    corrections, target = corrections[:, -1], windows["target"][:, -1]

    errors = (_GAINS[:, None, None] * corrections - target).abs().mean(dim=1)
    gains = _GAINS[(errors <= _GAIN_TOLERANCE * errors.amin(dim=0)).int().argmax(dim=0)]
    z_scores = (gains * corrections - target).abs() / log_sigmas.exp()
    factors = (z_scores.quantile(_TWO_SIGMA_PROBABILITY, dim=0) / 2).clamp(*_SIGMA_FACTOR_LIMITS)

    weight, bias = model.head[-1].parameters()
    row_gains = gains.repeat(len(bias) // 6 - 1).to(DEVICE)
    weight[:-6] *= row_gains[:, None]
    bias[:-6] *= row_gains
    bias[-6:] += factors.log().to(DEVICE)
