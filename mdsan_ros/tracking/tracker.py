"""The multi-target tracker: predict, associate, correct, then confirm or delete."""

import itertools
from collections.abc import Callable

import numpy as np

from mdsan_ros.detection.detections import Detections, match_same_objects
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.tracking.association import find_merged_detections, match_detections
from mdsan_ros.tracking.lifecycle import TrackLifecycle
from mdsan_ros.tracking.reidentification import MAX_LOST_TIME_S, find_lost_tracklet
from mdsan_ros.tracking.track_state import Tracklet, TrackState

RotationWarp = Callable[[Array], Array]  # (n, 2) pixels of the previous frame to the current one

_EGO_MOTION_NOISE_PX = 120.0  # extra acceleration noise when the camera's rotation is unknown
_MAX_TENTATIVE_COUNT = 24
_MAX_LOST_AGE_S = MAX_LOST_TIME_S + 0.5  # leaves time to confirm the returning target


class Tracker:
    """Maintain the tracklets. For each frame, call `predict` and then one update method."""

    def __init__(self, min_score: float, max_coast_time_s: float) -> None:
        self.tracklets: list[Tracklet] = []  # oldest first
        self.lifecycle = TrackLifecycle(min_score, max_coast_time_s)
        self._lost: list[Tracklet] = []  # timed out, but their ids may still be recovered
        self._id_counter = itertools.count(1)

    def reset(self) -> None:
        """Delete all tracklets. Ids are not reused, so a new target is never taken for an old."""
        self.tracklets, self._lost = [], []

    def predict(self, stamp_ns: int, elapsed_s: float, rotation_warp: RotationWarp | None) -> None:
        """Retire the tracklets that have timed out, and advance all to `stamp_ns`."""
        for tracklet in list(self.tracklets):
            if self.lifecycle.has_timed_out(tracklet, stamp_ns, elapsed_s):
                self.tracklets.remove(tracklet)
                self._lost += [tracklet] * tracklet.is_confirmed
        self._lost = [t for t in self._lost if t.get_coast_time_s(stamp_ns) < _MAX_LOST_AGE_S]
        for tracklet in self.tracklets + self._lost:
            tracklet.predict(elapsed_s, 0.0 if rotation_warp else _EGO_MOTION_NOISE_PX)
        if rotation_warp:
            self.tracklets = _compensate_rotation(self.tracklets, rotation_warp)
            self._lost = _compensate_rotation(self._lost, rotation_warp)

    def rescale(self, factor: float) -> None:
        """Adapt the filters to a focal length that has changed by `factor`."""
        for tracklet in self.tracklets + self._lost:
            tracklet.filter.rescale(factor)

    def get_tracked_boxes(self) -> Array:
        """Return the (n, 4) boxes of all tracklets but the confirmed ones that have been missed."""
        tracked = [t for t in self.tracklets if not t.is_confirmed or t.miss_count <= 1]
        return np.reshape([tracklet.filter.box for tracklet in tracked], (-1, 4))

    def start_tentative_tracks(self, candidates: Detections, stamp_ns: int) -> None:
        """Start a tracklet on each candidate that overlaps none, highest score first."""
        if not candidates:
            return
        tentative_count = sum(not tracklet.is_confirmed for tracklet in self.tracklets)
        for box in candidates.sort_by_score().boxes:
            if tentative_count < _MAX_TENTATIVE_COUNT and not self._overlaps_tracklet(box):
                self.tracklets.append(Tracklet.from_box(box, stamp_ns))
                tentative_count += 1

    def update(self, detections: Detections, stamp_ns: int, is_external: bool = False) -> None:
        """Apply one frame's detections, then confirm and delete tracks."""
        min_score = self.lifecycle.min_score
        unmatched = self._correct_tracklets(detections, stamp_ns, min_score)
        for tracklet in self.tracklets:
            if tracklet.state is not TrackState.DELETED:
                tracklet.state = self.lifecycle.select_state(tracklet, is_external)
            if tracklet.is_confirmed and not tracklet.id:
                self._assign_id(tracklet, stamp_ns)
        retained = (t for t in self.tracklets if t.state is not TrackState.DELETED)
        self.tracklets = sorted(retained, key=lambda tracklet: tracklet.created_ns)
        self._lost = [tracklet for tracklet in self._lost if tracklet.is_confirmed]
        self.start_tentative_tracks(unmatched[unmatched.scores >= min_score], stamp_ns)

    def update_with_external_ids(self, detections: Detections, stamp_ns: int) -> None:
        """Apply detections that have `track_ids`. A new id is confirmed at once."""
        if detections.track_ids is None:
            raise ValueError("detections.track_ids is None, but external ids are required")
        by_id = {tracklet.id: tracklet for tracklet in self.tracklets}
        for box, score, track_id in zip(
            detections.boxes, detections.scores, map(int, detections.track_ids), strict=True
        ):
            if track_id not in by_id:
                tracklet = by_id[track_id] = Tracklet.from_box(box, stamp_ns)
                tracklet.id, tracklet.state = track_id, TrackState.CONFIRMED
            by_id[track_id].correct(box, score, stamp_ns)
        self.tracklets = list(by_id.values())

    def _assign_id(self, tracklet: Tracklet, stamp_ns: int) -> None:
        """Give a newly confirmed tracklet the id of the target that it continues, or a new one."""
        unmeasured = [other for other in self.tracklets + self._lost if other.is_coasting]
        if previous := find_lost_tracklet(tracklet, unmeasured, stamp_ns):
            tracklet.id, tracklet.created_ns = previous.id, previous.created_ns
            previous.state = TrackState.DELETED
        else:
            tracklet.id = next(self._id_counter)

    def _correct_tracklets(
        self, detections: Detections, stamp_ns: int, min_score: float
    ) -> Detections:
        """Correct each tracklet with its matching detection, and return the unmatched ones."""
        # A box shared by crossing targets measures neither of them, so they coast.
        merged_tracklets, is_used = find_merged_detections(self.tracklets, detections, stamp_ns)
        # Confirmed tracklets are matched first, so that a tentative one cannot take over a target.
        for state in (TrackState.CONFIRMED, TrackState.TENTATIVE):
            tracklets = [
                tracklet
                for tracklet in self.tracklets
                if tracklet.state is state and tracklet not in merged_tracklets
            ]
            indices = np.flatnonzero(~is_used)
            available = detections[indices]
            for tracklet, match in match_detections(tracklets, available, stamp_ns, min_score):
                box, score = available.boxes[match], available.scores[match]
                tracklet.correct(box, score, stamp_ns, available.get_appearance(match))
                is_used[indices[match]] = True
        return detections[~is_used]

    def _overlaps_tracklet(self, box: Array) -> bool:
        return bool(match_same_objects(box[None], self.get_tracked_boxes()).any())


def _compensate_rotation(tracklets: list[Tracklet], rotation_warp: RotationWarp) -> list[Tracklet]:
    """Move the centers with the camera, and return the tracklets that still project."""
    if not tracklets:
        return tracklets
    centers = rotation_warp(np.array([tracklet.filter.box[:2] for tracklet in tracklets]))
    for tracklet, center in zip(tracklets, centers, strict=True):
        tracklet.filter.box[:2] = center
    return list(itertools.compress(tracklets, [np.isfinite(center).all() for center in centers]))
