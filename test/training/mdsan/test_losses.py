import pytest
import torch

from mdsan_ros.estimation.sliding_window import POOLED_STEP_S
from mdsan_ros.training.mdsan.losses import compute_encoder_loss, compute_state_loss


def test_compute_state_loss_penalizes_only_kinematically_inconsistent_motion():
    velocity = torch.tensor([0.3, -0.2, 0.1]).expand(1, 5, 3)
    moving = torch.cat([velocity * POOLED_STEP_S * torch.arange(5.0)[:, None], velocity], dim=2)
    moving_without_velocity = moving * torch.tensor([1, 1, 1, 0, 0, 0])
    stationary_loss, moving_loss, inconsistent_loss = (
        compute_state_loss(states, torch.zeros(1, 6), states).item()
        for states in (0 * moving, moving, moving_without_velocity)
    )
    assert moving_loss == pytest.approx(stationary_loss, abs=1e-5)
    assert inconsistent_loss > stationary_loss + 0.1


def test_compute_state_loss_is_stationary_where_sigma_equals_error():
    errors = torch.tensor([0.01, 0.02, 0.03, 0.04, 0.05, 0.06])
    log_sigma = (errors * torch.tensor([[0.5], [1], [2]])).log().requires_grad_()
    compute_state_loss(errors.expand(3, 5, 6), log_sigma, torch.zeros(3, 5, 6)).backward()
    too_small, calibrated, too_large = log_sigma.grad
    assert (too_small < 0).all()
    assert (too_large > 0).all()
    assert (calibrated.abs() < 0.05 * too_large).all()


def test_compute_encoder_loss_ignores_unlabeled_thrust_axis():
    head_outputs = torch.full((2, 9), 0.1, requires_grad=True)
    thrust_axes = torch.tensor([[0.0, -1, 0], [torch.nan] * 3])
    compute_encoder_loss(head_outputs, torch.zeros(2, 3), thrust_axes).backward()
    assert (head_outputs.grad[0, 6:] > 0).all()
    assert (head_outputs.grad[1, 6:] == 0).all()
