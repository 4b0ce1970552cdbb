"""The optimization loop of every network. It can be interrupted and resumed."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mdsan_ros.training.checkpoint import TrainingState
from mdsan_ros.training.distributed import DEVICE, RANK, broadcast_from_rank_zero, count_cores
from mdsan_ros.training.optimizer import build_optimizers

Batch = dict[str, Tensor]

MAX_PREFETCHED_STEPS = 64  # a batch is never built more than this many steps before its use
_CHECKPOINT_INTERVAL_S = 30.0
_WARMUP_STEPS = 60
_DECAY_FRACTION = 0.65  # the learning rate decays linearly over this last part of the budget
_MAX_GRADIENT_NORM = 10.0


@dataclass(frozen=True)
class Budget:
    """How long to train: `steps` optimizer steps if nonzero, else `minutes` of wall time."""

    minutes: float
    steps: int = 0

    def scale(self, fraction: float) -> "Budget":
        """Return the budget of one phase: a fraction of the minutes, or the same step count."""
        return replace(self, minutes=fraction * self.minutes)


class BatchDataset(Dataset[Mapping[str, Any]]):
    """Maps a step index to a random batch, whichever worker process builds it.

    `sample_batch(rng)` returns arrays or tensors by name, and must use no other random source.
    """

    def __init__(
        self, sample_batch: Callable[[np.random.Generator], Mapping[str, Any]], seed: int
    ) -> None:
        self._sample_batch, self._seed = sample_batch, seed

    def __getitem__(self, step: int) -> Mapping[str, Any]:
        return self._sample_batch(make_step_rng(self._seed, step))


def make_step_rng(seed: int, step: int) -> np.random.Generator:
    """Return the random generator of one step in this process."""
    return np.random.default_rng([seed, RANK, step])


def fit(
    model: nn.Module,
    dataset: Dataset[Mapping[str, Any]],
    compute_loss: Callable[[Batch], Tensor],
    *,
    budget: Budget,
    learning_rate: float,
    checkpoint_path: Path,
    learning_rate_scales: Mapping[nn.Module, float] | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> list[float]:
    """Minimize `compute_loss`, and leave the moving average of the weights in the model.

    Args:
        model: Already on `DEVICE`. It is left in evaluation mode.
        dataset: Maps a step index, from 0, to a batch.
        compute_loss: Takes the batch as tensors on `DEVICE`, and runs `model` on it.
        checkpoint_path: Written periodically. If it exists, training resumes from it.
        learning_rate_scales: Multiplies the learning rate of the given submodules.
        on_progress: Receives the spent fraction of the budget, at the start and after each step.

    Returns:
        The loss of each step that this call ran.
    """
    objective: nn.Module = _Objective(model.train(), compute_loss)
    if distributed.is_initialized():
        objective = DistributedDataParallel(objective, find_unused_parameters=True)
    state = TrainingState(
        model,
        AveragedModel(model, multi_avg_fn=_update_average, use_buffers=True),
        build_optimizers(model, learning_rate, learning_rate_scales or {}),
    )
    if checkpoint_path.exists():
        state.restore(checkpoint_path)
    schedulers = [
        LambdaLR(optimizer, lambda _: _get_learning_rate_scale(state))
        for optimizer in state.optimizers
    ]
    parameters = list(model.parameters())
    losses: list[float] = []
    saved_s = time.monotonic()
    start_s = saved_s - state.progress * budget.minutes * 60
    on_progress(state.progress)
    batches = _load_batches(dataset, state.step)
    with _make_progress_bar(checkpoint_path.stem, state.progress) as progress_bar:
        while state.progress < 1:
            loss = objective(next(batches))
            loss.backward()
            if not nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM).isfinite():
                model.zero_grad()  # skip the update: one overflow would destroy the weights
            state.step += 1
            state.progress = _measure_progress(budget, state.step, start_s)
            on_progress(state.progress)
            for optimizer, scheduler in zip(state.optimizers, schedulers, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
            state.averaged_model.update_parameters(model)

            losses.append(loss.item())
            mean_loss = f"{np.mean(losses[-50:]):.4f}"
            progress_bar.set_postfix(loss=mean_loss, steps=state.step, refresh=False)
            progress_bar.update(int(100 * state.progress) - progress_bar.n)
            is_due = time.monotonic() - saved_s > min(_CHECKPOINT_INTERVAL_S, 6 * budget.minutes)
            if RANK == 0 and (is_due or state.progress >= 1):
                state.save(checkpoint_path)
                saved_s = time.monotonic()
    model.load_state_dict(state.averaged_model.module.state_dict())
    for buffer in model.buffers():  # each process has its own batch norm statistics
        broadcast_from_rank_zero(buffer)
    model.eval()
    return losses


class _Objective(nn.Module):
    """The loss as a module's output, which is what `DistributedDataParallel` wraps."""

    def __init__(self, model: nn.Module, compute_loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.model, self._compute_loss = model, compute_loss

    def forward(self, batch: Batch) -> Tensor:
        return self._compute_loss(batch)


def _load_batches(dataset: Dataset[Mapping[str, Any]], first_step: int) -> Iterator[Batch]:
    """Yield batches on the device. When the CPU trains, it keeps most cores for the network."""
    on_gpu = DEVICE.type == "cuda"
    worker_count = count_cores() - 1 if on_gpu else count_cores() // 4
    worker_count = min(worker_count, MAX_PREFETCHED_STEPS // 2 - 1)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=itertools.count(first_step),
        num_workers=worker_count,
        pin_memory=on_gpu,
        multiprocessing_context="fork" if worker_count else None,  # workers share the images
    )
    for batch in loader:
        yield {name: tensor.to(DEVICE, non_blocking=True) for name, tensor in batch.items()}


def _get_learning_rate_scale(state: TrainingState) -> float:
    """Linear warm-up, a constant phase, and linear decay."""
    return min((state.step + 1) / _WARMUP_STEPS, 1, 0.02 + (1 - state.progress) / _DECAY_FRACTION)


def _measure_progress(budget: Budget, step: int, start_s: float) -> float:
    """Return the spent fraction of the budget, by rank zero's clock so that all stop together."""
    if budget.steps:
        return min(step / budget.steps, 1.0)
    progress = torch.tensor((time.monotonic() - start_s) / (60 * budget.minutes))
    broadcast_from_rank_zero(progress)
    return min(float(progress), 1.0)


def _update_average(averages: Any, weights: Any, update_count: Tensor | int) -> None:
    """Exponential moving average, with a shorter horizon in the first steps."""
    if averages[0].is_floating_point():
        torch._foreach_lerp_(averages, weights, max(0.01, 8 / (int(update_count) + 8)))


def _make_progress_bar(name: str, progress: float) -> "tqdm[Any]":
    initial = min(int(100 * progress), 100)
    return tqdm(total=100, initial=initial, desc=name, unit="%", mininterval=5, disable=RANK > 0)
