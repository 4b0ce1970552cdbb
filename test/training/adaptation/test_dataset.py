import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.observations import BearingMeasurement, Target
from mdsan_ros.training.adaptation.dataset import MixedCrops, build_flight_dataset
from mdsan_ros.training.adaptation.pseudo_labels import (
    LabeledFrame,
    PseudoLabelSet,
    TargetObservation,
)
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.mdsan.dataset import SyntheticCrops, Viewpoint
from mdsan_ros.training.trainer import Budget


def make_labels():
    """Return 50 frames of a square 40 px box at 5 m, which is estimated as 0.4 m wide at 4 m."""
    direction, patch = np.array([1.0, 0, 0]), np.zeros((96, 96, 3), np.uint8)
    measurement = BearingMeasurement(direction, 0.1, 0.15 * np.array([[0, -1, 0], [0, 0, -1]]))
    target = Target(1, 4 * direction, np.zeros(3), np.eye(6), 0.4, 0.1, None, True)
    observation = TargetObservation(measurement, target, patch, np.array([48.0, 48, 40, 40]))
    frames = [LabeledFrame(time_s, 5 * direction, observation, 0, [patch]) for time_s in range(50)]
    return PseudoLabelSet(frames, None)


def test_build_flight_dataset_infers_size_and_holds_out_last_fifth():
    flight = build_flight_dataset(make_labels(), target_size_m=0)
    assert flight.target_size_m == pytest.approx(0.5)
    assert flight.held_out_start_s == len(flight.samples) == len(flight.background_patches) == 40
    np.testing.assert_allclose(flight.samples[0].pixels_from_spans, 40 * np.eye(2))


def test_build_flight_dataset_rejects_size_that_contradicts_flight():
    with pytest.raises(MdsanError, match=r"target_size is 1 m, but .* a drone of 0\.50 m"):
        build_flight_dataset(make_labels(), target_size_m=1.0)


def test_sample_sequence_includes_viewpoints_that_flight_lacks(tmp_path):
    synthetic = SyntheticCrops(TrainingConfig(tmp_path, tmp_path, Budget(minutes=1, steps=1)))
    crops = MixedCrops(build_flight_dataset(make_labels(), 0), synthetic, span_bias=1.0)
    edge_on = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
    viewpoints = [Viewpoint(time_s, edge_on, 15) for time_s in (0, 0.1)]
    rng = np.random.default_rng(0)
    boxes = [next(crops.sample_sequence(viewpoints, rng, log_span_sigma=0)).box for _ in range(30)]
    edge_on_count = sum(height < 0.8 * width for *_, width, height in boxes)
    assert 15 <= edge_on_count < 30
