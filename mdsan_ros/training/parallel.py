"""Dataset generation in worker processes, with results that do not depend on their number."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.distributed import RANK, count_cores

T = TypeVar("T")


def generate_samples(
    generate_sample: Callable[[np.random.Generator], T], seed: int, count: int
) -> Iterator[T]:
    """Yield `count` results of `generate_sample(rng)` in index order, using every core.

    The workers are forked, so `generate_sample` may be a closure over large arrays. It must not
    use CUDA, or a thread pool that the parent process has started.
    """
    worker_count = min(count_cores(), count)
    yield from DataLoader(
        _GeneratedDataset(generate_sample, seed, count),
        batch_size=None,
        collate_fn=lambda sample: sample,  # the default converts arrays to tensors
        num_workers=worker_count if worker_count > 1 else 0,
        multiprocessing_context="fork" if worker_count > 1 else None,
    )


def generate_within_budget(
    generate_sample: Callable[[np.random.Generator], T],
    config: TrainingConfig,
    name: str,
    *,
    time_fraction: float,
    samples_per_step: float,
    min_count: int,
    max_count: int = 45_000,
) -> Iterator[T]:
    """Yield as many samples as the budget allows, from `min_count` to `max_count`.

    Args:
        name: Names the random stream and the progress bar.
        time_fraction: With a budget in minutes, generation stops after this fraction of them.
        samples_per_step: With a budget in steps, this sets the count, and the clock is ignored.
    """
    budget, count = config.budget, max_count
    if budget.steps:
        count = int(np.clip(samples_per_step * budget.steps, min_count, max_count))
    deadline_s = time.monotonic() + time_fraction * budget.minutes * 60
    samples = generate_samples(generate_sample, config.derive_seed(name), count)
    progress_bar = tqdm(samples, name, count if budget.steps else None, disable=None)
    for sample_count, sample in enumerate(progress_bar, start=1):
        yield sample
        if not budget.steps and sample_count >= min_count and time.monotonic() > deadline_s:
            return


class _GeneratedDataset(Dataset[T]):
    def __init__(
        self, generate_sample: Callable[[np.random.Generator], T], seed: int, count: int
    ) -> None:
        self._generate_sample, self._seed, self._count = generate_sample, seed, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> T:
        return self._generate_sample(np.random.default_rng([self._seed, RANK, index]))
