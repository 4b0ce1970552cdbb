"""Camera and scene faults that must not give a confident wrong state."""

import shutil

import cv2
import numpy as np
import pytest
import torch

from mdsan_ros.inference.model_store import MODEL_FILES, get_model_path
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.detector import Detector
from mdsan_ros.training.onnx_io import export_onnx

from support.flights import SIZE_M, make_world, run_observer


@pytest.mark.parametrize("post_level", [30, 120, 230])
@pytest.mark.parametrize(("start", "end"), [(0, 0.7), (-0.7, 0), (-0.25, 0.25)])
def test_half_occluded_target_coasts_or_its_covariance_covers_the_error(post_level, start, end):
    """The post covers `start` to `end`, in box widths from the center."""
    world, observer = make_world("hover", 2.5), Observer(Parameters(target_size=SIZE_M))
    z_scores = []
    for time_s in np.arange(0, 2.5, 0.1):
        image, boxes = world.render(time_s)
        if time_s > 0.95:
            left, right = (boxes[0][0] + np.array([start, end]) * boxes[0][2]).astype(int)
            image[:, left:right] = post_level
        targets = observer.update(to_nanoseconds(1 + time_s), image, world.get_view(time_s)).targets
        for target in targets:
            error_m = target.position_m - world.flight.relative_state(time_s)[:3]
            z_scores.append(np.abs(error_m / np.sqrt(target.covariance.diagonal()[:3])).max())
    assert len(z_scores) >= 20
    assert max(z_scores) < 3


def test_tracks_coast_while_the_camera_is_frozen_and_recover_afterward(caplog):
    world, detector = make_world("circle", 2.0), Detector(Parameters().detector)
    states = []
    for index, time_s in enumerate(np.arange(0, 2, 0.1)):
        if not 7 < index < 15:
            image, _ = world.render(time_s)
        tracks = detector.update(to_nanoseconds(1 + time_s), image, world.get_view(time_s))
        states.append((detector.is_camera_frozen, [track.measured for track in tracks]))
    assert states[7] == states[-1] == (False, [True])
    assert states[8:15] == [(True, [False])] * 7
    assert caplog.text.count("the camera is frozen") == 1


def test_clear_drone_is_tracked_while_it_holds_perfectly_still_before_a_textured_wall():
    world, detector = make_world("hover"), Detector(Parameters().detector)
    wall = np.random.default_rng(0).integers(190, 256, (30, 40, 3), np.uint8)
    image = cv2.multiply(world.render(0.0)[0], cv2.resize(wall, (640, 480)), scale=1 / 255)
    frames = [
        detector.update(to_nanoseconds(1 + time_s), image, world.get_view(0.0))
        for time_s in np.arange(0, 6, 0.2)
    ]
    assert all([track.measured for track in tracks] == [True] for tracks in frames[3:])


def test_model_directory_without_a_proposal_network_still_tracks(tmp_path):
    """Release 0.2.0's verifier takes one 64×64 crop and returns one logit."""

    class ContrastClassifier(torch.nn.Module):
        def forward(self, crop):
            return (crop.float().amax(dim=(1, 2, 3)) - crop.float().amin(dim=(1, 2, 3))) / 10 - 10

    for name in MODEL_FILES:
        shutil.copy(get_model_path("", name), tmp_path)
    inputs = {"crop": torch.zeros(1, 64, 64, 3, dtype=torch.uint8)}
    export_onnx(ContrastClassifier(), inputs, ["log_odds"], tmp_path / "detector_verifier.onnx")
    frames = [result.targets for _, result in run_observer(make_world(), 10, models=str(tmp_path))]
    assert all([target.measured for target in targets] == [True] for targets in frames[3:])
