"""A thread pool for inference. ONNX Runtime releases the GIL, so its calls run in parallel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class ThreadPool(ThreadPoolExecutor):
    def map_items(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return `function(item)` for each item, in order.

        The calling thread processes the first item, so a single item needs no thread switch.
        """
        remaining_results = self.map(function, items[1:])
        return [*map(function, items[:1]), *remaining_results]
