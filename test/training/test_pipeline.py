import filecmp

import cv2
import numpy as np
import pytest

from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession

from support.flights import (
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    run_mdsan,
    run_observer,
    run_replay,
    write_messages,
)

MDSAN_FILES = ["mdsan_encoder.onnx", "mdsan_temporal.onnx"]


def train_mdsan(directory, *options):
    assert run_mdsan("train", "mdsan", "--out", directory, *options) == 0
    return directory


def assert_models_changed_and_track_target(model_directory, filenames, tmp_path):
    for filename in filenames:
        shipped_path = get_model_path("", filename)
        assert not filecmp.cmp(model_directory / filename, shipped_path, shallow=False)
    assert not (model_directory / "checkpoints").exists()
    bag = write_messages(get_default_messages(), tmp_path / "bag")
    rows = run_replay(bag, tmp_path / "out", "--models", model_directory)
    assert_estimates_match_truth(rows, make_world())


@pytest.fixture(scope="module")
def mdsan_directory(tmp_path_factory):
    return train_mdsan(tmp_path_factory.mktemp("mdsan"), "--steps", 2, "--seed", 1)


def test_train_mdsan_continues_from_shipped_weights(mdsan_directory, tmp_path):
    assert_models_changed_and_track_target(mdsan_directory, MDSAN_FILES, tmp_path)


def test_train_mdsan_with_steps_gives_same_weights_for_same_seed(mdsan_directory, tmp_path):
    train_mdsan(tmp_path, "--steps", 2, "--seed", 1, "--minutes", 0.01)
    equal_names, _, _ = filecmp.cmpfiles(mdsan_directory, tmp_path, MDSAN_FILES, shallow=False)
    assert equal_names == MDSAN_FILES


def test_train_mdsan_writes_paper_variant_that_observer_runs(mdsan_directory, tmp_path):
    train_mdsan(tmp_path, "--models", mdsan_directory, "--variant", "paper", "--minutes", 0.01)
    temporal = OnnxSession(tmp_path / "mdsan_temporal.onnx", "cpu")
    assert (temporal.metadata["variant"], temporal.shapes["geometric"]) == ("paper", [1, 10, 4])
    results = run_observer(make_world(), use_true_boxes=True, models=str(tmp_path))
    covariances = np.array([result.targets[0].covariance for _, result in results])
    assert covariances.shape == (45, 6, 6)
    assert (np.linalg.eigvalsh(covariances) > 0).all()


def test_train_detector_continues_from_shipped_weights(tmp_path):
    image, boxes = make_world().render(0.0)
    for name in ("images", "labels"):
        (tmp_path / "data" / name).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "data/images/a.jpg"), image)
    label = (boxes[0] + [0.5, 0.5, 0, 0]) / [640, 480, 640, 480]
    (tmp_path / "data/labels/a.txt").write_text(f"0 {' '.join(map(str, label))}\n")
    options = ["--out", tmp_path / "models", "--data", tmp_path / "data", "--steps", 2]
    assert run_mdsan("train", "detector", *options) == 0
    filenames = ["detector.onnx", "detector_proposal.onnx", "detector_verifier.onnx"]
    assert_models_changed_and_track_target(tmp_path / "models", filenames, tmp_path)
