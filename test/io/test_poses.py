import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.poses import read_poses

TUM = "# timestamp tx ty tz qx qy qz qw\n0.5 1 2 3 0 0.6 0 0.8\n"


def read_text(text, directory):
    (directory / "poses.txt").write_text(text)
    return read_poses(directory / "poses.txt").tolist()


@pytest.mark.parametrize(
    "text",
    [
        TUM,
        "qw,qx,qy,qz,stamp,x,y,z\n0.8,0,0.6,0,0.5,1,2,3",
        "#Timestamp;tx;ty;tz;q_x;q_y;q_z;q_w\n0,5;1;2;3;0;0,6;0;0,8",
    ],
)
def test_read_poses_reads_tum_and_named_columns(text, tmp_path):
    assert read_text(text, tmp_path) == [[0.5, 1, 2, 3, 0, 0.6, 0, 0.8]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (TUM + "0.6 1 2 3 0", "line 3: a TUM pose has the 8 values"),
        (TUM.replace("0.8", "2"), "line 2: the quaternion's norm must be 1"),
        (TUM + "0.5 9 2 3 0 0.6 0 0.8", "line 3: another pose has the same stamp"),
        (TUM.replace("0.5", "1700000000500000000"), "line 2: stamp must be in seconds"),
        ("0.5,1,2,3,0,0.6,0,0.8", "needs a header with the columns stamp,qx,qy,qz,qw"),
    ],
)
def test_read_poses_rejects_invalid_file(text, expected_message, tmp_path):
    with pytest.raises(MdsanError, match=expected_message):
        read_text(text, tmp_path)
