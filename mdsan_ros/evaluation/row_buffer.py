"""A growing numeric table that stores no Python object per row, for long bags."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from mdsan_ros.geometry.arrays import Array


class RowBuffer:
    """Rows of `column_count` values of one NumPy scalar type."""

    def __init__(self, column_count: int, dtype: type[np.number[Any]] = np.float64) -> None:
        self._column_count = column_count
        self._values: array[Any] = array(np.dtype(dtype).char)

    def append(self, *parts: Iterable[float]) -> None:
        """Append the concatenation of `parts` as one row."""
        for part in parts:
            self._values.extend(part)

    def to_array(self) -> Array:
        """Return a view of shape (row_count, column_count). While it exists, `append` raises."""
        return np.asarray(self._values).reshape(-1, self._column_count)
