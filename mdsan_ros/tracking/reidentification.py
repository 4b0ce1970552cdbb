"""Give a target that returns its old id back."""

import numpy as np

from mdsan_ros.tracking.track_state import Tracklet

MAX_LOST_TIME_S = 5.0
_GATE_SIZES, _GATE_SIZES_PER_S = 2.0, 1.5
_MAX_SIZE_RATIO = 1.8


def find_lost_tracklet(tracklet: Tracklet, lost: list[Tracklet], stamp_ns: int) -> Tracklet | None:
    """Return the lost tracklet that a newly confirmed one continues, if there is one.

    The target may have kept its velocity or stopped, so the distance is measured to the segment
    from the last measured position to the predicted one.
    """

    def compute_gate_fraction(candidate: Tracklet) -> float:
        lost_time_s, size_px = candidate.get_coast_time_s(stamp_ns), candidate.filter.size_px
        if not 1 / _MAX_SIZE_RATIO < tracklet.filter.size_px / size_px < _MAX_SIZE_RATIO:
            return np.inf
        travel_px = candidate.filter.velocity_px_s * lost_time_s
        offset_px = candidate.filter.box[:2] - tracklet.filter.box[:2]
        fraction = np.clip(offset_px @ travel_px / max(travel_px @ travel_px, 1e-9), 0, 1)
        distance_px = float(np.linalg.norm(offset_px - fraction * travel_px))
        return distance_px / (size_px * (_GATE_SIZES + _GATE_SIZES_PER_S * lost_time_s))

    # A target that was measured while the new tracklet existed is a different one.
    candidates = [other for other in lost if other.last_measured_ns < tracklet.created_ns]
    nearest = min(candidates, key=compute_gate_fraction, default=None)
    return nearest if nearest and compute_gate_fraction(nearest) < 1 else None
