import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from mdsan_ros.cli import demo
from mdsan_ros.io.bag.reader import Bag
from mdsan_ros.io.video import VideoReader
from mdsan_ros.parameters import ESTIMATORS
from mdsan_ros.simulation.recording import IMAGE_TOPIC

from support.flights import (
    SIZE_M,
    get_default_messages,
    make_world,
    read_csv_rows,
    run_mdsan,
    write_messages,
)
from support.message_edits import drop_topic


def read_metrics(output_directory):
    return json.loads((output_directory / "metrics.json").read_text())


@pytest.fixture(scope="module")
def bag_without_truth(tmp_path_factory):
    messages = drop_topic("/ground_truth/target")(get_default_messages())
    return write_messages(messages, tmp_path_factory.mktemp("flight") / "no_truth")


@pytest.mark.parametrize("command", [["train", "mdsan"], ["adapt", "bag"]])
def test_training_without_torch_names_the_extra_to_install(command, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    code = f"import sys, mdsan_ros.cli.main as m; sys.path[:0] = ['{tmp_path}']; sys.exit(m.main())"
    arguments = [sys.executable, "-c", code, *command, "--out", tmp_path / "models"]
    result = subprocess.run(arguments, check=False, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "pip install '.[train]'" in result.stderr


def test_demo_prints_metrics_and_writes_video_and_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "make_demo_world", make_world)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/demo-1").mkdir(parents=True)
    assert run_mdsan("demo") == 0
    output_directory = tmp_path / "out/demo-2"
    metrics = read_metrics(output_directory)
    assert set(metrics) == {*ESTIMATORS, *(f"{name}, no size" for name in ESTIMATORS[1:])}
    assert metrics["mdsan"]["coverage"] >= 0.8
    assert metrics["mdsan"]["ade_m"] < 0.5
    assert f"{metrics['mdsan']['ade_m']:.3f}" in capsys.readouterr().out
    assert VideoReader(output_directory / "annotated.mp4").frame_count == 45
    assert cv2.imread(str(output_directory / "states.png")).std() > 10

    monkeypatch.chdir(output_directory)
    options = ["--calibration", "calibration.yaml", "--poses", "poses.tum", "--target-size", SIZE_M]
    assert run_mdsan("replay", "camera.mp4", *options, "--out", "replay") == 0
    stamp_s, *position_m = np.loadtxt("replay/target_1.tum")[-1, :4]
    assert np.linalg.norm(position_m - make_world().flight.targets[0].position_m(stamp_s)) < 0.5


def test_simulate_writes_bag_with_ground_truth_for_every_frame(tmp_path):
    bag = tmp_path / "<b>bag"
    options = ["--scenario", "follow", "--duration", 2, "--rate", 10]
    assert run_mdsan("simulate", "--out", bag, *options) == 0
    assert Bag(bag).counts[IMAGE_TOPIC] == 20
    assert run_mdsan("evaluate", bag, "--out", tmp_path / "out") == 0
    metrics = read_metrics(tmp_path / "out")
    assert set(metrics) == set(ESTIMATORS)
    assert metrics["mdsan"]["frames_with_truth"] == 20
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;bag" in page
    assert "<b>" not in page


def test_simulate_rejects_non_empty_directory(tmp_path, capsys):
    (tmp_path / "notes.txt").touch()
    assert run_mdsan("simulate", "--out", tmp_path) == 1
    assert "is not empty: choose another --out" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_evaluate_pools_bags_by_frame(tmp_path):
    bags = [write_messages(get_default_messages()[:n], tmp_path / f"<i>{n}") for n in (150, 300)]
    assert run_mdsan("evaluate", *bags, "--out", tmp_path / "out", "--target-size", SIZE_M) == 0
    pooled = read_metrics(tmp_path / "out")["mdsan"]
    per_bag = [pooled["bags"][str(bag)] for bag in bags]
    estimate_counts = [metrics["coverage"] * metrics["frames_with_truth"] for metrics in per_bag]
    expected_ade_m = np.average([metrics["ade_m"] for metrics in per_bag], weights=estimate_counts)
    assert pooled["ade_m"] == pytest.approx(expected_ade_m)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;i&gt;150" in page
    assert "<i>" not in page


def test_evaluate_without_ground_truth_names_topic_and_option(bag_without_truth, tmp_path, capsys):
    assert run_mdsan("evaluate", bag_without_truth, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "no ground truth on /ground_truth/target" in line
    assert line.endswith("(see --truth-topic)")


def test_evaluate_names_the_bag_that_fails_in_a_worker(bag_without_truth, tmp_path, capsys):
    valid_bag = write_messages(get_default_messages()[:50], tmp_path / "valid")
    assert run_mdsan("evaluate", bag_without_truth, valid_bag, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{bag_without_truth}: the bag has no ground truth" in line
    assert line.endswith("(see --truth-topic)")
    assert not (tmp_path / "out").exists()


def test_detect_tracks_in_video_and_detects_in_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = make_world()
    video_writer = cv2.VideoWriter("flight.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
    for index in range(15):
        image, true_boxes = world.render(index / 30)
        video_writer.write(image)
    video_writer.release()
    cv2.imwrite("=1+1.PNG", image)
    assert run_mdsan("detect", "flight.avi", "=1+1.PNG", "--out", "out") == 0

    *video_rows, image_row = read_csv_rows(tmp_path / "out/detections.csv")
    assert ",".join(image_row) == "source,frame,track_id,center_x,center_y,width,height,score"
    assert [int(row["frame"]) for row in video_rows] == list(range(2, 15))
    assert {row["track_id"] for row in video_rows} == {"1"}
    assert (image_row["source"], image_row["frame"]) == ("'=1+1.PNG", "0")
    for row in (video_rows[-1], image_row):
        center_px = [float(row["center_x"]), float(row["center_y"])]
        np.testing.assert_allclose(center_px, true_boxes[0][:2], atol=4)


@pytest.mark.parametrize("name", ["corrupt.jpg", "corrupt.mp4"])
def test_detect_names_corrupt_file(name, tmp_path, capsys):
    (tmp_path / name).write_text("text")
    assert run_mdsan("detect", tmp_path / name, "--out", tmp_path / "out") == 1
    assert capsys.readouterr().err.startswith(f"mdsan: error: {tmp_path / name}")
    assert not (tmp_path / "out").exists()


def test_detect_rejects_oversized_image(tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "wide.png"), np.zeros((8, 8193), np.uint8))
    assert run_mdsan("detect", tmp_path, "--out", tmp_path / "out") == 1
    assert "8192 px" in capsys.readouterr().err
