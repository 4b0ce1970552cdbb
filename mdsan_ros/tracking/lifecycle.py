"""The rules that confirm and delete tracks."""

from dataclasses import dataclass

from scipy.special import logit

from mdsan_ros.timestamps import to_seconds
from mdsan_ros.tracking.track_state import Tracklet, TrackState

_MIN_MEASUREMENT_COUNT = 3
_MIN_MEASUREMENT_COUNT_EXTERNAL = 2
_HYSTERESIS_LOGIT = 1.2
_MAX_TENTATIVE_MISS_COUNT = 2
_MAX_FRAME_INTERVAL_S = 1.0


@dataclass
class TrackLifecycle:
    """Decides each tracklet's state from its track score and its coast time."""

    min_score: float
    max_coast_time_s: float

    def has_timed_out(self, tracklet: Tracklet, stamp_ns: int, elapsed_s: float) -> bool:
        """Return whether the last measurement is too old, `elapsed_s` after the previous frame."""
        # At a low frame rate, a target that was measured in the previous frame must survive.
        timeout_s = max(self.max_coast_time_s, min(elapsed_s, _MAX_FRAME_INTERVAL_S))
        return to_seconds(stamp_ns - tracklet.last_measured_ns) > timeout_s

    def select_state(self, tracklet: Tracklet, is_external: bool) -> TrackState:
        """Return the tracklet's state after this frame.

        A tracklet with too low a score stays tentative while motion could still confirm it, so
        that a lamp keeps its history and is not confirmed afresh.
        """
        if not tracklet.is_measured:
            is_lost = not tracklet.is_confirmed and tracklet.miss_count > _MAX_TENTATIVE_MISS_COUNT
            return TrackState.DELETED if is_lost else tracklet.state
        score, min_logit = tracklet.score, logit(self.min_score)
        if tracklet.is_confirmed and score.logit > min_logit - _HYSTERESIS_LOGIT:
            return TrackState.CONFIRMED
        min_count = _MIN_MEASUREMENT_COUNT_EXTERNAL if is_external else _MIN_MEASUREMENT_COUNT
        if score.measurement_count < min_count or score.awaits_yolo:
            return TrackState.TENTATIVE
        if score.logit >= min_logit:
            return TrackState.CONFIRMED
        is_hopeless = score.max_logit < min_logit - _HYSTERESIS_LOGIT
        return TrackState.DELETED if is_hopeless else TrackState.TENTATIVE
