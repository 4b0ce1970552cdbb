import pytest

from mdsan_ros.datasets.splits import read_split
from mdsan_ros.errors import MdsanError

ENTRIES = {"00001D": 1, "00042": 42, "my flight": 7}


@pytest.mark.parametrize(
    "text",
    [
        "00001D\n00042\nmy flight",
        "\ufeff00001D\r\n\r\n00042 \r\nmy flight\r\n",
        "Frames of 2 May\nname;\n00001d;\n42;\n;\nMY FLIGHT;\n",
        '# held out\n"rgb/00001D.JPG"\nD:\\rgb\\00042.png\nmy flight\n00042\n',
        "00001D, 00042\nmy flight",
    ],
)
def test_read_split_accepts_editor_and_spreadsheet_formats(text, tmp_path):
    (tmp_path / "val.txt").write_bytes(text.encode())
    assert read_split(tmp_path / "val.txt", ENTRIES) == [1, 42, 7]


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"00002D\n00042", "line 1: the dataset has no '00002D'"),
        (b"00042\nmy flihgt", "line 2: the dataset has no 'my flihgt'"),
        (b"00001D;00002D", "line 1: the dataset has no '00001D;00002D'"),
        (b"\n", "lists none of the dataset's 3 entries"),
        ("00042".encode("utf-16"), "as UTF-8"),
    ],
)
def test_read_split_rejects_invalid_list(data, expected_message, tmp_path):
    (tmp_path / "val.txt").write_bytes(data)
    with pytest.raises(MdsanError, match=expected_message):
        read_split(tmp_path / "val.txt", ENTRIES)
