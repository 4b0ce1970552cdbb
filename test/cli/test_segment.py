import json

import cv2
import numpy as np
import pytest

from mdsan_ros.io.video import VideoReader
from mdsan_ros.io.video_writer import write_video

from support.flights import read_csv_rows, run_mdsan, write_messages
from support.synthetic_rgbt import (
    PERSON_ID,
    THERMAL_TOPIC,
    compute_person_iou,
    make_messages,
    render_frame,
    to_thermal8,
    write_dataset,
    write_image,
)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def read_output_labels(output_directory):
    paths = output_directory.glob("labels/*")
    return {path.stem: cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths}


def make_path_options(directory, *names):
    return [f"--{name}={directory / name}" for name in names]


def test_segment_names_and_scores_images_of_split(tmp_path, output_directory, capsys):
    dataset = write_dataset(tmp_path / "data", ["=A10", "=A9", "x"])
    (tmp_path / "val.txt").write_text("=a9\n=A10\n")
    options = make_path_options(dataset, "rgb", "thermal", "labels")
    options += ["--stills", "--split", tmp_path / "val.txt"]
    assert run_mdsan("segment", *options, "--out", output_directory) == 0

    labels = read_output_labels(output_directory)
    assert {name: image.shape for name, image in labels.items()} == {
        "=A9": (320, 480),
        "=A10": (320, 480),
    }
    metrics = json.loads((output_directory / "metrics.json").read_text())
    assert list(metrics) == ["frames", "miou", "fwiou", "dice", "iou"]
    assert metrics["frames"] == 2
    assert metrics["iou"]["person"] > 60
    assert f"mIoU {metrics['miou']:.1f}" in capsys.readouterr().out
    rows = read_csv_rows(output_directory / "frames.csv")
    assert [row["name"] for row in rows] == ["'=A9", "'=A10"]  # escaped for spreadsheets
    classes = json.loads((output_directory / "classes.json").read_text())
    assert classes["names"][PERSON_ID] == "person"

    # With --stills, the second frame's result equals that of the same image pair alone.
    options = [f"--{name}={dataset / name}/=A10.png" for name in ("rgb", "thermal")]
    assert run_mdsan("segment", *options, "--out", tmp_path / "single") == 0
    np.testing.assert_array_equal(read_output_labels(tmp_path / "single")["=A10"], labels["=A10"])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--out", "out"], "--overwrite"),
        (["--out", "out", "--overwrite"], "metrics.json would be stale"),
        (["--out", ".", "--overwrite"], "is not from an earlier run"),
        (["--out", "out", "--overwrite", "--labels", "out/labels"], "an input of this run"),
    ],
)
def test_segment_protects_existing_files(options, expected_message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_dataset(tmp_path, ["a"]))
    assert run_mdsan("segment", "--rgb", "rgb", "--labels", "labels", "--out", "out") == 0
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert run_mdsan("segment", "--thermal", "thermal", *options) == 1
    assert expected_message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == contents


def test_segment_matches_images_by_number(tmp_path, output_directory, capsys):
    for number in (1, 2):
        write_image(tmp_path / f"rgb/eo-{number:03}.jpg", render_frame(number).bgr)
    write_image(tmp_path / "thermal/ir_2.tiff", render_frame(2).thermal)
    options = make_path_options(tmp_path, "rgb", "thermal")
    assert run_mdsan("segment", *options, "--out", output_directory) == 0
    rows = read_csv_rows(output_directory / "frames.csv")
    assert [row["thermal"] for row in rows] == ["absent", "ok"]
    assert "in 1 frame, thermal is absent" in capsys.readouterr().err


def test_segment_aligns_videos_with_different_rates(tmp_path, output_directory):
    rgb_path, thermal_path = tmp_path / "rgb.mp4", tmp_path / "thermal.mp4"
    with write_video(rgb_path, 15) as write_rgb, write_video(thermal_path, 5) as write_thermal:
        for index in range(14):
            frame = render_frame(index / 5)
            write_rgb(frame.bgr)
            if index % 3 == 0:
                write_thermal(cv2.cvtColor(to_thermal8(frame.thermal), cv2.COLOR_GRAY2BGR))
    options = ["--rgb", rgb_path, "--thermal", thermal_path]
    assert run_mdsan("segment", *options, "--out", output_directory) == 0
    assert compute_person_iou(read_output_labels(output_directory)["000012"], 12 / 5) > 0.55
    overlay = VideoReader(output_directory / "overlay.mp4")
    assert (overlay.frame_count, overlay.rate_hz) == (14, 15)


def test_segment_handles_truncated_image_and_bag_loop(tmp_path, output_directory, capsys):
    messages = make_messages()
    messages[0].content.data = messages[0].content.data[:99]
    bag = write_messages(messages * 2, tmp_path / "bag")
    assert run_mdsan("segment", bag, "--out", output_directory) == 0
    rows = read_csv_rows(output_directory / "frames.csv")
    assert [row["rgb"] for row in rows] == (["absent"] + ["ok"] * 14) * 2
    assert {row["thermal"] for row in rows} == {"ok"}
    assert compute_person_iou(read_output_labels(output_directory)["000025"], 10 / 15) > 0.6
    assert "in 2 frames, the image data is too short: 99 bytes" in capsys.readouterr().err


def test_segment_requires_topic_if_bag_has_two_thermal_cameras(tmp_path, output_directory, capsys):
    messages = make_messages(0.3)
    bag = write_messages([*messages, messages[1]._replace(topic="/boson/image")], tmp_path / "bag")
    assert run_mdsan("segment", bag, "--out", output_directory) == 1
    error_text = capsys.readouterr().err
    assert "/boson/image, /thermal/image_raw" in error_text
    assert "--thermal" in error_text
    assert run_mdsan("segment", bag, "--thermal", THERMAL_TOPIC, "--out", output_directory) == 0


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([], "give a bag, or --rgb and --thermal"),
        (["--rgb", "missing"], "missing does not exist"),
        (["--rgb", "rgb", "--thermal", "other"], "no matching names in other"),
        (["--rgb", "rgb", "--labels", "other"], "no image in other has the name"),
        (["--rgb", "other"], "RGB is blank and thermal is absent"),
        (["--rgb", "a.mp4", "--thermal", "thermal"], "a.mp4 is a video, so the other"),
        (["--rgb", "a.mp4", "--split", "val.txt"], "a split list selects images, but a.mp4"),
        (["--rgb", "rgb", "--thermal-homography", "1 0 0 1"], "must be nine numbers"),
        (["--thermal", "thermal", "--thermal-homography", "1 0 0 2 0 0 0 0 1"], "invertible"),
    ],
)
def test_segment_rejects_invalid_input_without_output(
    options, expected_message, tmp_path, output_directory, monkeypatch, capsys
):
    monkeypatch.chdir(write_dataset(tmp_path, ["a1"]))
    write_image(tmp_path / "other/b2.png", np.zeros((9, 9), np.uint8))
    (tmp_path / "a.mp4").touch()
    assert run_mdsan("segment", *options, "--out", output_directory) == 1
    assert expected_message in capsys.readouterr().err
    assert not output_directory.exists()
