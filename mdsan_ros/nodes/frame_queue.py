"""The queue between a node's executor thread and its worker thread."""

import threading
import time
from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")


class FrameQueue(Generic[Item]):
    """A FIFO queue that skips to its newest item once its oldest has waited over `max_delay_s`.

    A short burst is therefore processed completely, as when a late pose releases several frames,
    and the latency stays bounded under sustained overload.
    """

    def __init__(self, capacity: int = 16, max_delay_s: float = 0.05) -> None:
        self.capacity = capacity
        self.max_delay_s = max_delay_s
        self.dropped_count = 0
        self._entries: deque[tuple[float, Item]] = deque()  # arrival time and item
        self._condition = threading.Condition()
        self._is_closed = self._is_processing = False

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, item: Item) -> None:
        """Append an item without blocking. If the queue is full, drop its oldest item."""
        with self._condition:
            self._entries.append((time.monotonic(), item))
            self._drop_oldest(keep_count=self.capacity)
            self._condition.notify()

    def get(self) -> Item | None:
        """Block until an item is available, and return it. Return None once the queue is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._entries or self._is_closed)
            if self._is_closed:
                return None
            if time.monotonic() - self._entries[0][0] > self.max_delay_s:
                self._drop_oldest(keep_count=1)
            self._is_processing = True
            return self._entries.popleft()[1]

    def task_done(self) -> None:
        """Mark the item from the last `get` as processed."""
        self._is_processing = False

    def is_idle(self) -> bool:
        """Return whether no item is queued or being processed."""
        return not (self._entries or self._is_processing)

    def clear(self) -> None:
        with self._condition:
            self._entries.clear()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _drop_oldest(self, keep_count: int) -> None:
        while len(self._entries) > keep_count:
            self._entries.popleft()
            self.dropped_count += 1
