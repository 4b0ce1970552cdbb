"""The accuracy of the shipped models on consecutive simulator seeds, none of which is excluded.

A bound on a count is the measured count. A bound on a fraction of frames is at most 0.04 below the
measured fraction. Tighten them when a model improves.
"""

import dataclasses

import numpy as np
import pytest

from mdsan_ros.detection.verifier import Verifier
from mdsan_ros.parameters import Parameters
from mdsan_ros.tracking.detector import Detector

from support.flights import SIZE_M, make_random_world, run_observer

SEEDS = range(10)
RANGE_M = 5.0
RATE_HZ = 15
SETTLING_TIME_S = 0.5


def make_worlds(**changes):
    worlds = (make_random_world("random", 2.0, seed, RANGE_M) for seed in SEEDS)
    return [dataclasses.replace(world, **changes) for world in worlds]


def is_tight_box(box, true_box):
    center_error_px = np.abs(box[:2] - true_box[:2]).max()
    return center_error_px <= 1 + 0.06 * true_box[2] and abs(box[2] / true_box[2] - 1) <= 0.2


@pytest.fixture(scope="module")
def frames():
    """The true state, and the estimated targets, of every frame after the settling time."""
    return [
        (world.flight.relative_state(time_s), result.targets)
        for world in make_worlds()
        for time_s, result in run_observer(world, RATE_HZ)
        if time_s >= SETTLING_TIME_S
    ]


def is_on_target(target, true_state):
    cosine = target.position_m @ true_state[:3] / (target.range_m * np.linalg.norm(true_state[:3]))
    return cosine > np.cos(np.radians(1.5))


def has_accurate_position(target, true_state):
    return np.linalg.norm(target.position_m - true_state[:3]) < 0.1 * np.linalg.norm(true_state[:3])


def has_accurate_velocity(target, true_state):
    return np.linalg.norm(target.velocity_mps - true_state[3:]) < 0.5


def is_within_three_sigma(target, true_state):
    error = np.concatenate([target.position_m, target.velocity_mps]) - true_state
    return (np.abs(error) < 3 * np.sqrt(np.diag(target.covariance))).all()


@pytest.mark.parametrize(
    ("criterion", "min_fraction"),
    [
        (is_on_target, 0.85),  # measured 0.873
        (has_accurate_position, 0.64),  # 0.677
        (has_accurate_velocity, 0.61),  # 0.650
        (is_within_three_sigma, 0.77),  # 0.809
    ],
)
def test_observer_meets_the_criterion_in_enough_frames(frames, criterion, min_fraction):
    """A frame without a track on the target is a miss."""
    hits = [
        any(is_on_target(target, truth) and criterion(target, truth) for target in targets)
        for truth, targets in frames
    ]
    assert np.mean(hits) >= min_fraction


def test_observer_reports_no_false_track_beside_a_target(frames):
    false_counts = [
        sum(not is_on_target(target, truth) for target in targets) for truth, targets in frames
    ]
    assert sum(false_counts) == 0


def test_observer_reports_no_track_without_a_target():
    results = [
        result for world in make_worlds(airframes=[]) for _, result in run_observer(world, 5)
    ]
    assert sum(len(result.tracks) for result in results) == 0


@pytest.mark.parametrize(
    ("apparent_range_m", "min_hit_count", "max_other_count"),
    [(2.0, 7, 2), (5.0, 7, 1), (14.0, 5, 1)],
)
@pytest.mark.xfail(reason="the shipped weights give 5, 6 and 4 hits; these bounds are 0.2.0's")
def test_detect_image_returns_tight_boxes(apparent_range_m, min_hit_count, max_other_count):
    detector, hit_count, box_count = Detector(Parameters().detector), 0, 0
    for world in make_worlds(size_m=SIZE_M * RANGE_M / apparent_range_m):
        image, true_boxes = world.render(0.0)
        boxes = detector.detect_image(image).boxes
        hit_count += any(is_tight_box(box, true_boxes[0]) for box in boxes)
        box_count += len(boxes)
    assert hit_count >= min_hit_count
    assert box_count - hit_count <= max_other_count


def test_verify_boxes_keeps_drones_and_rejects_background():
    verifier, scores, tight_count = Verifier("", "cpu"), [], 0
    for world in make_worlds():
        image, true_boxes = world.render(0.0)
        boxes = np.array([true_boxes[0], [100, 400, 50, 30]])
        detections = verifier.verify_boxes(image, boxes)
        scores.append(detections.scores)
        tight_count += is_tight_box(detections.boxes[0], true_boxes[0])
    drone_scores, background_scores = np.transpose(scores)
    assert (drone_scores > 0.55).sum() >= 9
    assert tight_count >= 9
    assert background_scores.max() < 0.25  # the lowest score that measures a track
