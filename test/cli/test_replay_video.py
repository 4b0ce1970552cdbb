"""`mdsan replay` and `mdsan detect` on videos and image directories."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.io.calibration import write_calibration
from mdsan_ros.io.poses import format_tum_line
from mdsan_ros.io.video import VideoReader
from mdsan_ros.io.video_writer import write_video
from mdsan_ros.simulation.trajectories import LINK_FROM_OPTICAL

from support.flights import SIZE_M, make_world, read_csv_rows, run_mdsan

FRAME_COUNT = 20
LAST_TIME_S = (FRAME_COUNT - 1) / 30
CALIBRATED = ["--calibration", "camera.yaml"]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory, world = tmp_path_factory.mktemp("inputs"), make_world()
    (directory / "images").mkdir()
    tum, body_csv = "", "stamp,qx,qy,qz,qw\n"
    boxes_csv = "stamp,center_x,center_y,width,height\n"
    with write_video(directory / "flight.mp4", 30) as write_frame:
        for index in range(FRAME_COUNT):
            time_s = index / 30
            (image, boxes), rotation = world.render(time_s), world.flight.world_from_camera(time_s)
            write_frame(image)
            (directory / f"images/{index}.jfif").write_bytes(cv2.imencode(".jpg", image)[1])
            position_m = world.flight.observer.position_m(time_s)
            tum += format_tum_line(round(time_s * 1e9), position_m, to_quaternion(rotation))
            body_csv += format_csv_row(time_s, *to_quaternion(rotation @ LINK_FROM_OPTICAL.T))
            boxes_csv += format_csv_row(time_s, *boxes[0][:4])
    for name, text in {"poses.tum": tum, "body.csv": body_csv, "boxes.csv": boxes_csv}.items():
        (directory / name).write_text(text)
    write_calibration(directory / "camera.yaml", world.camera)
    return directory


@pytest.fixture(autouse=True)
def enter_input_directory(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)


def to_quaternion(matrix):
    return Rotation.from_matrix(matrix).as_quat()


def format_csv_row(*values):
    return ",".join(f"{value:.9f}" for value in values) + "\n"


def run_last_estimate(output_directory, *options, source="flight.mp4"):
    arguments = [source, "--out", output_directory, "--overwrite", "--target-size", SIZE_M]
    assert run_mdsan("replay", *arguments, "--boxes", "boxes.csv", *options) == 0
    return read_csv_rows(output_directory / "estimates.csv")[-1]


def get_vector(row, prefix=""):
    return np.array([row[prefix + axis] for axis in "xyz"], float)


@pytest.mark.parametrize("source", ["flight.mp4", "images"])
def test_replay_with_poses_estimates_world_position(source, tmp_path):
    row = run_last_estimate(tmp_path, *CALIBRATED, "--poses", "poses.tum", source=source)
    assert float(row["stamp"]) == pytest.approx(LAST_TIME_S)
    expected_m = make_world().flight.targets[0].position_m(LAST_TIME_S)
    assert np.linalg.norm(get_vector(row, "world_") - expected_m) < 0.5


def test_replay_with_body_attitude_has_no_world_state(tmp_path):
    row = run_last_estimate(tmp_path, *CALIBRATED, "--poses", "body.csv", "--pose-axes", "body")
    expected_m = make_world().flight.relative_state(LAST_TIME_S)[:3]
    assert np.linalg.norm(get_vector(row) - expected_m) < 0.5
    assert (row["world_x"], list(tmp_path.glob("*.tum"))) == ("", [])


def test_camera_pitch_rotates_estimate_upward(tmp_path, capsys):
    level_m = get_vector(run_last_estimate(tmp_path, *CALIBRATED))
    assert "the camera is fixed and level" in capsys.readouterr().err
    pitched_m = get_vector(run_last_estimate(tmp_path, *CALIBRATED, "--camera-pitch", 30))
    level_deg, pitched_deg = (np.degrees(np.arctan2(z, x)) for x, _, z in (level_m, pitched_m))
    assert pitched_deg - level_deg == pytest.approx(30, abs=1)


def test_fov_gives_calibrated_range_with_wider_covariance(tmp_path):
    camera = make_world().camera
    calibrated = run_last_estimate(tmp_path, *CALIBRATED)
    row = run_last_estimate(tmp_path, "--fov", np.degrees(2 * np.arctan(320 / camera.fx)))
    assert float(row["x"]) == pytest.approx(float(calibrated["x"]), rel=0.05)
    assert (get_vector(row, "sigma_") > 1.1 * get_vector(calibrated, "sigma_")).all()


def test_replay_writes_video_and_report_for_names_that_are_not_utf8(input_directory, tmp_path):
    source, directory = (tmp_path / os.fsdecode(name) for name in (b"\xe9.mp4", b"\xe9"))
    source.symlink_to(input_directory / "flight.mp4")
    run_last_estimate(directory, *CALIBRATED, "--video", "--report", "--record", source=source)
    assert VideoReader(directory / "annotated.mp4").frame_count == FRAME_COUNT
    page = (directory / "report.html").read_text()
    assert page.count("<img") == 2
    assert "Target 1, relative to the camera" in page


@pytest.mark.parametrize(
    ("options", "expected_ending"),
    [
        ([], "(see --calibration, --fov)"),
        ([*CALIBRATED, "--fov", 60], "not both (see --calibration, --fov)"),
        ([*CALIBRATED, "--poses", "body.csv"], "(see --pose-axes)"),
        ([*CALIBRATED, "--poses", "poses.tum", "--first-stamp", 99], "(see --first-stamp)"),
    ],
)
def test_replay_error_names_the_option_to_change(options, expected_ending, tmp_path, capsys):
    assert run_mdsan("replay", "flight.mp4", "--out", tmp_path, *options) == 1
    assert capsys.readouterr().err.strip().endswith(expected_ending)


def test_detect_processes_every_image_and_video_and_reports_other_files(tmp_path, capsys):
    image = make_world().render(0)[0]
    for name, codec in (("a.jfif", ".jpg"), ("b.pgm", ".pgm")):
        samples = image[..., 1] if codec == ".pgm" else image
        (tmp_path / name).write_bytes(cv2.imencode(codec, samples)[1])
    with write_video(tmp_path / "c.mp4", 30) as write_frame:
        for _ in range(3):
            write_frame(image[:240])
    (tmp_path / "c.mp4").rename(tmp_path / "c.MTS")
    for name in ("corrupt.png", "notes.txt"):
        (tmp_path / name).write_text("text")
    assert run_mdsan("detect", tmp_path, "--out", tmp_path / "out", "--video") == 0
    assert VideoReader(tmp_path / "out/annotated.mp4").frame_count == 5
    log_text = capsys.readouterr().err
    assert "such as notes.txt" in log_text
    assert f"skipping {tmp_path / 'corrupt.png'}" in log_text


@pytest.mark.parametrize("error", [MemoryError(), cv2.error("(-4:Insufficient memory)")])
def test_allocation_failure_is_reported_without_traceback(error, tmp_path, monkeypatch, capsys):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(cv2, "imdecode", raise_error)
    assert run_mdsan("detect", "images/0.jfif", "--out", tmp_path) == 1
    assert "out of memory" in capsys.readouterr().err


def test_version_prints_package_version(capsys):
    with pytest.raises(SystemExit):
        run_mdsan("--version")
    name, version = capsys.readouterr().out.split()
    assert name == "mdsan"
    assert f'version = "{version}"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()
