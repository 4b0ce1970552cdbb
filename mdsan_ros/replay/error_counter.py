"""Count per-frame errors by cause."""

import re
from collections import Counter

_DECIMAL_NUMBER = re.compile(r"-?\d+\.\d+")


class ErrorCounter:
    """Count error messages, grouping those that differ only in decimals such as stamps."""

    def __init__(self) -> None:
        self.total = 0
        self._counts: Counter[str] = Counter()
        self._first_messages: dict[str, str] = {}

    def add(self, message: str) -> None:
        """Count one occurrence of `message`."""
        pattern = _DECIMAL_NUMBER.sub("", message)
        self._first_messages.setdefault(pattern, message)
        self._counts[pattern] += 1
        self.total += 1

    def get_most_common(self, max_count: int) -> list[tuple[str, int]]:
        """Return the first message and the size of each of the `max_count` largest groups."""
        groups = self._counts.most_common(max_count)
        return [(self._first_messages[pattern], count) for pattern, count in groups]
