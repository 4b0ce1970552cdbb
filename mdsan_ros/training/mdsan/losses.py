"""The losses of MDSAN's encoder and temporal network."""

import torch
from torch import Tensor
from torch.nn import functional

from mdsan_ros.estimation.sliding_window import POOLED_STEP_S
from mdsan_ros.training.mdsan.model import ATTRIBUTE_GAIN, STATE_ERROR_SCALE

_CORRECTION_SCALE = 0.04  # a typical error of the encoder
_CORRECTION_WEIGHTS = (1.0, 0.25, 0.25)  # log span, center x, center y
_THRUST_AXIS_WEIGHT = 2.0

_POSITION_WEIGHT, _VELOCITY_WEIGHT, _SMOOTHNESS_WEIGHT = 0.7, 0.3, 0.1  # the paper's
_LIKELIHOOD_WEIGHT = 0.1
_NEWEST_STEP_WEIGHT = 0.75  # only the newest step is published
_PAPER_ERROR_SCALE = 0.04
_OUTLIER_SQUARED_Z_SCORE = 50


def compute_encoder_loss(head_outputs: Tensor, correction: Tensor, thrust_axis: Tensor) -> Tensor:
    """Return the Laplace negative log likelihood of the correction, plus an auxiliary L1 loss.

    The predicted scale lets an uninformative crop contribute a smaller gradient.

    Args:
        head_outputs: Shape (batch, 9), from `Encoder.compute_head_outputs`.
        correction: The target, shape (batch, 3).
        thrust_axis: The auxiliary target, shape (batch, 3). NaN is ignored.
    """
    predicted_correction, log_scale, predicted_axis = head_outputs.split(3, dim=1)
    log_scale, predicted_axis = ATTRIBUTE_GAIN * log_scale, ATTRIBUTE_GAIN * predicted_axis
    error = (predicted_correction - correction).abs() / _CORRECTION_SCALE
    correction_loss = error * torch.exp(-log_scale) + log_scale
    axis_loss = (predicted_axis - thrust_axis.nan_to_num()).abs() * thrust_axis.isfinite()
    weights = correction.new_tensor(_CORRECTION_WEIGHTS)
    return (correction_loss @ weights).mean() + _THRUST_AXIS_WEIGHT * axis_loss.mean()


def compute_state_loss(corrections: Tensor, log_sigma: Tensor, target: Tensor) -> Tensor:
    """Return the Huber loss of position and velocity, plus smoothness and likelihood terms.

    Args:
        corrections: Shape (batch, pooled steps, 6), in ranges and ranges per second.
        log_sigma: Shape (batch, 6), of the newest step.
        target: The true corrections.
    """
    scale = STATE_ERROR_SCALE.to(target.device)
    error = (corrections - target) / scale
    huber = functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=0.3)
    huber = torch.lerp(huber.mean(dim=1), huber[:, -1], _NEWEST_STEP_WEIGHT)
    # The prior is a straight line, so it adds nothing to Δp - v Δt.
    mean_velocity = (corrections[:, 1:, 3:] + corrections[:, :-1, 3:]) / 2
    kinematic_residual = (corrections[..., :3].diff(dim=1) - mean_velocity * POOLED_STEP_S) / scale[
        :3
    ]
    return (
        _POSITION_WEIGHT * huber[:, :3].mean()
        + _VELOCITY_WEIGHT * huber[:, 3:].mean()
        + _SMOOTHNESS_WEIGHT * kinematic_residual.abs().mean()
        + _LIKELIHOOD_WEIGHT * _compute_sigma_loss(error[:, -1], log_sigma - scale.log())
    )


def compute_paper_loss(states: Tensor, log_sigma: Tensor, target: Tensor) -> Tensor:
    """Return the paper's squared errors and smoothness term, which penalizes any change.

    The paper has no sigmas, so their term and the shapes are those of `compute_state_loss`.
    """
    error = states - target
    squared_error = (
        _POSITION_WEIGHT * error[..., :3].square().mean()
        + _VELOCITY_WEIGHT * error[..., 3:].square().mean()
        + _SMOOTHNESS_WEIGHT * states.diff(dim=1).square().mean()
    )
    sigma_loss = _compute_sigma_loss(error[:, -1], log_sigma)
    return squared_error / _PAPER_ERROR_SCALE**2 + _LIKELIHOOD_WEIGHT * sigma_loss


def _compute_sigma_loss(error: Tensor, log_sigma: Tensor) -> Tensor:
    """Return a Student's t negative log likelihood, with a gradient for the sigmas only.

    It is Gaussian up to about seven sigmas. An outlier widens its sigma without dominating.
    """
    squared_z_score = (error.detach() * torch.exp(-log_sigma)) ** 2
    robust_term = _OUTLIER_SQUARED_Z_SCORE * torch.log1p(squared_z_score / _OUTLIER_SQUARED_Z_SCORE)
    return (robust_term / 2 + log_sigma).mean()
