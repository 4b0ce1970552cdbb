"""Data association by predicted distance, because small fast boxes do not overlap across frames."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from mdsan_ros.detection.detections import Detections, intersection_over_smaller
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.tracking.track_state import Tracklet

_GATE = 25.0  # squared Mahalanobis distance of center and log size
_INFEASIBLE_COST = 1e6

_LOG_SIZE_SIGMA = 0.16
_LOG_SIZE_SIGMA_PER_COAST_S = 0.1
_LOG_SIZE_SIGMA_CANDIDATE = 0.2  # added before the first update: a tile may have clipped the box

# The required score rises to min_score with the coast time, as the gate admits more clutter.
_MIN_SCORE_RATIO = 0.15
_SCORE_RATIO_PER_COAST_S = 1.5
_SCORE_COST_WEIGHT = 4.0
_SCORE_FLOOR = 0.01

_MERGE_MAX_COAST_TIME_S = 0.6
_MERGE_MIN_OVERLAP = 0.35  # intersection over the smaller box
_MERGE_MIN_SIZE_RATIO, _MERGE_MAX_SIZE_RATIO = 0.45, 1.6  # predicted over detected


def match_detections(
    tracklets: list[Tracklet], detections: Detections, stamp_ns: int, min_score: float
) -> list[tuple[Tracklet, int]]:
    """Return gated (tracklet, detection index) pairs of minimum total cost (Hungarian method)."""
    if not tracklets or not detections:
        return []
    # Tracklets are rows and detections are columns.
    predicted_centers = np.array([[tracklet.filter.box[:2]] for tracklet in tracklets])
    predicted_sizes_px = np.array([[tracklet.filter.size_px] for tracklet in tracklets])
    sigmas_px = np.array([[tracklet.filter.innovation_sigma_px] for tracklet in tracklets])
    coast_times_s = np.array([[tracklet.get_coast_time_s(stamp_ns)] for tracklet in tracklets])
    is_candidate = np.array([[tracklet.score.measurement_count == 0] for tracklet in tracklets])

    log_size_sigmas = (
        _LOG_SIZE_SIGMA
        + _LOG_SIZE_SIGMA_PER_COAST_S * coast_times_s
        + _LOG_SIZE_SIGMA_CANDIDATE * is_candidate
    )
    distances = ((predicted_centers - detections.boxes[:, :2]) ** 2).sum(axis=2) / sigmas_px**2
    distances += (np.log(detections.sizes_px / predicted_sizes_px) / log_size_sigmas) ** 2
    score_ratios = np.clip(_SCORE_RATIO_PER_COAST_S * coast_times_s, _MIN_SCORE_RATIO, 1)
    is_feasible = (distances < _GATE) & (detections.scores >= min_score * score_ratios)

    # Twice the negative log-likelihood, so a precise prediction and a high score both cost less.
    log_scores = np.log(np.maximum(detections.scores, _SCORE_FLOOR))
    costs = distances + 4 * np.log(sigmas_px) - _SCORE_COST_WEIGHT * log_scores
    rows, columns = linear_sum_assignment(np.where(is_feasible, costs, _INFEASIBLE_COST))
    return [
        (tracklets[row], column)
        for row, column in zip(rows, columns, strict=True)
        if is_feasible[row, column]
    ]


def find_merged_detections(
    tracklets: list[Tracklet], detections: Detections, stamp_ns: int
) -> tuple[list[Tracklet], Array]:
    """Find the detections that each cover several confirmed targets, as when targets cross.

    Returns:
        The tracklets that share a detection, and an (n,) mask of the shared detections.
    """
    recent = [
        tracklet
        for tracklet in tracklets
        if tracklet.is_confirmed and tracklet.get_coast_time_s(stamp_ns) < _MERGE_MAX_COAST_TIME_S
    ]
    if len(recent) < 2 or not detections:
        return [], np.zeros(len(detections), bool)
    predicted_boxes = np.array([tracklet.filter.box for tracklet in recent])
    size_ratios = predicted_boxes[:, 2:].max(axis=1)[:, None] / detections.sizes_px
    is_covered = (
        (intersection_over_smaller(predicted_boxes, detections.boxes) > _MERGE_MIN_OVERLAP)
        & (size_ratios > _MERGE_MIN_SIZE_RATIO)
        & (size_ratios < _MERGE_MAX_SIZE_RATIO)
    )
    is_only_cover = is_covered & (is_covered.sum(axis=1, keepdims=True) == 1)
    is_shared = is_only_cover.sum(axis=0) > 1
    return list(itertools.compress(recent, is_only_cover[:, is_shared].any(axis=1))), is_shared
