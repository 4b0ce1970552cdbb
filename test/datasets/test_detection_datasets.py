import cv2
import numpy as np
import pytest

from mdsan_ros.datasets.labeled_videos import read_video_labels
from mdsan_ros.datasets.yolo import read_yolo_dataset
from mdsan_ros.errors import MdsanError

SPREADSHEET_TABLE = "\ufeffHangar\r\nVideo;Frame;Class;X;Y;W;H\r\n\r\ntake1;3;Drone;1,5;2;30;10\r\n"


def test_read_yolo_dataset_returns_pixels_and_rejects_a_short_line(tmp_path):
    for name in ("images/train", "labels/train"):
        (tmp_path / name).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "images/train/a.jpg"), np.zeros((100, 200, 3), np.uint8))
    (tmp_path / "labels/train/a.txt").write_text("0 0.5 0.25 0.1 0.1\n")
    np.testing.assert_allclose(read_yolo_dataset(tmp_path)[0].boxes, [[99.5, 24.5, 20, 10]])
    (tmp_path / "labels/train/a.txt").write_text("0 0.5 0.5")
    with pytest.raises(MdsanError, match="a.txt: each line"):
        read_yolo_dataset(tmp_path)


@pytest.fixture
def video_path(tmp_path):
    (tmp_path / "videos").mkdir()
    (path := tmp_path / "videos/Take1.mp4").touch()
    return path


def test_read_video_labels_accepts_a_spreadsheet_export(tmp_path, video_path):
    (tmp_path / "boxes.csv").write_bytes(SPREADSHEET_TABLE.encode())
    (label,) = read_video_labels(tmp_path)[video_path][3]
    assert label.is_drone
    assert label.box.tolist() == [16.5, 7, 30, 10]


@pytest.mark.parametrize(
    ("valid", "invalid", "expected_message"),
    [
        (";30;", ";wide;", "line 4: w must be a number"),
        ("take1", "take2", "names none of the videos"),
    ],
)
def test_read_video_labels_rejects_a_bad_row(
    tmp_path, video_path, valid, invalid, expected_message
):
    (tmp_path / "boxes.csv").write_bytes(SPREADSHEET_TABLE.replace(valid, invalid).encode())
    with pytest.raises(MdsanError, match=expected_message):
        read_video_labels(tmp_path)
