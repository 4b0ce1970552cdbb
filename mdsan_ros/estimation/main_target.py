"""Selection of the one target that a controller follows."""

from dataclasses import replace

from mdsan_ros.observations import Target

_SWITCH_TIMEOUT_S = 0.5  # a few missed detections do not change the main target


class MainTargetSelector:
    """Selects `target_id`, or else the best-established track, which it keeps while measured."""

    def __init__(self) -> None:
        self._main_id: int | None = None

    def sort_targets(self, targets: list[Target], target_id: int) -> list[Target]:
        """Return the targets with the main one first and marked. `target_id` 0 is automatic."""
        self._main_id = target_id or self._select_id(targets)
        marked = [replace(target, is_main=target.id == self._main_id) for target in targets]
        return sorted(marked, key=lambda target: not target.is_main)

    def _select_id(self, targets: list[Target]) -> int | None:
        recent = [target for target in targets if target.coast_time_s <= _SWITCH_TIMEOUT_S]
        candidates = recent or targets
        if not candidates or any(target.id == self._main_id for target in candidates):
            return self._main_id
        return max(candidates, key=lambda target: (target.score * target.age_s, target.score)).id
