import numpy as np
import pytest

from mdsan_ros.detection.detections import (
    Detections,
    compute_margin_px,
    intersection_over_smaller,
    non_max_suppression,
)
from mdsan_ros.detection.external import drop_invalid_detections


def test_sort_by_score_keeps_boxes_scores_and_track_ids_aligned():
    boxes = np.arange(12.0).reshape(3, 4)
    result = Detections(boxes, np.array([0.2, 0.9, 0.5]), np.array([7, 8, 9])).sort_by_score()
    np.testing.assert_array_equal(result.boxes, boxes[[1, 2, 0]])
    assert result.scores.tolist() == [0.9, 0.5, 0.2]
    assert result.track_ids.tolist() == [8, 9, 7]


def test_detections_rejects_boxes_with_a_score_column():
    with pytest.raises(ValueError, match=r"boxes has shape \(2, 5\).*must be \(n, 4\)"):
        Detections(np.ones((2, 5)), np.ones(2))


def test_detections_rejects_track_ids_of_another_length():
    with pytest.raises(ValueError, match="track_ids has length 1, but boxes has 2"):
        Detections(np.ones((2, 4)), np.ones(2), np.array([1]))


def test_intersection_over_smaller_for_contained_partial_and_disjoint_boxes():
    others = np.array([[2, 2, 4, 4], [10, 0, 10, 10], [30, 30, 10, 10]])
    overlaps = intersection_over_smaller(np.array([[0, 0, 20, 20]]), others)
    assert overlaps.tolist() == [[1, 0.5, 0]]


def test_non_max_suppression_prefers_a_complete_drone_to_a_higher_scoring_part():
    part, drone, other_drone = [160, 90, 30, 20], [100, 100, 200, 80], [400, 300, 30, 20]
    detections = Detections(np.array([part, drone, other_drone]), np.array([0.7, 0.5, 0.3]))
    assert non_max_suppression(detections).boxes.tolist() == [drone, other_drone]


def test_compute_margin_px_is_negative_for_a_box_that_crosses_the_edge():
    boxes = np.array([[50, 20, 10, 10], [98, 50, 10, 10]])
    assert compute_margin_px(boxes, np.zeros(2), np.full(2, 100)).tolist() == [15, -3]


def test_drop_invalid_detections_keeps_finite_boxes_with_positive_sides():
    boxes = np.array([[1, 1, 5, 5], [np.nan, 1, 5, 5], [2, 2, 0, 5], [3, 3, 5, 5]])
    result = drop_invalid_detections(Detections(boxes, np.array([0.5, 0.5, 0.5, np.inf])))
    assert result.boxes.tolist() == [[1, 1, 5, 5]]
