"""A table of recent false positives, written by the training step and read by loader workers."""

import numpy as np
import torch
from torch import Tensor

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.training.trainer import MAX_PREFETCHED_STEPS

ROWS_PER_STEP = 24
_STEP_CAPACITY = 1500


class HardNegativeTable:
    """A ring buffer in shared memory. Each row is a source image index, x, y and scale.

    A batch reads only steps that were finished before it could be prefetched, so that it does not
    depend on the timing of the workers.
    """

    def __init__(self) -> None:
        self._rows = torch.zeros(_STEP_CAPACITY, ROWS_PER_STEP, 4).share_memory_()

    def record_rows(self, step: int, rows: Tensor) -> None:
        """Store up to `ROWS_PER_STEP` rows."""
        self._rows[step % _STEP_CAPACITY, : len(rows)] = rows.cpu()

    def get_rows(self, step: int) -> Array:
        """Return the (n, 4) rows that the batch of `step` may use."""
        steps = np.arange(max(0, step - _STEP_CAPACITY + 1), step - MAX_PREFETCHED_STEPS)
        rows = self._rows.numpy()[steps % _STEP_CAPACITY].reshape(-1, 4)
        return rows[rows[:, 3] > 0]
