import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.box_table import BoxTable

HEADER = "stamp,track_id,center_x,center_y,width,height,score\n"
FIRST_ROW = "1700000000.500000,7,100.5,200.25,30.0,12.0,0.75\n"
SECOND_ROW = "1700000000.600000,7,101.5,201.25,31.0,13.0,0.5\n"
CSV = HEADER + FIRST_ROW + SECOND_ROW
FIRST_STAMP_NS = 1_700_000_000_500_000_000
VARIANTS = {
    "standard": CSV,
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "uppercase and spaces": CSV.upper().replace("_", " ").replace(",", ", "),
    "title and blank rows": "Flight 3\n\n" + CSV.replace("\n", "\n,,,,,,\n\n"),
    "unsorted rows": HEADER + SECOND_ROW + FIRST_ROW,
}


def load_table(text, directory):
    (directory / "boxes.csv").write_bytes(text.encode())
    return BoxTable(directory / "boxes.csv")


@pytest.mark.parametrize("variant", VARIANTS)
def test_box_table_accepts_spreadsheet_formats(variant, tmp_path):
    detections = load_table(VARIANTS[variant], tmp_path).get_detections(FIRST_STAMP_NS)
    np.testing.assert_array_equal(detections.boxes, [[100.5, 200.25, 30, 12]])
    assert (detections.scores.tolist(), detections.track_ids.tolist()) == ([0.75], [7])


def test_get_detections_matches_stamps_within_2_ms(tmp_path):
    table = load_table(CSV, tmp_path)
    assert len(table.get_detections(FIRST_STAMP_NS - 2_100_000)) == 0
    assert not table.has_matched
    assert len(table.get_detections(FIRST_STAMP_NS + 1_900_000)) == 1
    assert table.has_matched


def test_box_table_defaults_score_to_one(tmp_path):
    table = load_table("\n".join(line.rpartition(",")[0] for line in CSV.splitlines()), tmp_path)
    assert table.get_detections(FIRST_STAMP_NS).scores.tolist() == [1]


def test_box_table_ignores_track_ids_if_one_is_missing(tmp_path):
    table = load_table(HEADER + FIRST_ROW + SECOND_ROW.replace(",7,", ",,"), tmp_path)
    assert table.get_detections(FIRST_STAMP_NS).track_ids is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (CSV.replace("width", "w"), "needs a header with the columns stamp,center_x"),
        (CSV.replace("31.0", "wide"), "line 3: width must be a number, not 'wide'"),
        (CSV.replace("31.0", "-3"), "line 3: width must be positive, not '-3'"),
        (CSV.replace(",7,", ",7.5,"), "line 2: track_id must be an integer .* not '7.5'"),
        (CSV.replace(".", ","), "line 2: 13 values for 7 columns; check for decimal commas"),
        (CSV + FIRST_ROW, "line 4: track_id 7 already has a box at this stamp, on line 2"),
        (CSV.replace("0.75", '"0.75'), "line 2: a quote is not closed"),
        (HEADER + "1000,7,9,9,5,5,1\n" * 2, "line 3: .* every stamp is rounded to seconds"),
        (HEADER + "1000.5,7,0.5,0.4,0.1,0.05,1", "line 2: every coordinate is from 0 to 1"),
        (HEADER, "has no boxes"),
        (HEADER + "#REF!,7,1,1,5,5,1", "line 2: stamp must be a number, not '#REF!'"),
    ],
)
def test_box_table_rejects_invalid_file(text, expected_message, tmp_path):
    with pytest.raises(MdsanError, match=expected_message):
        load_table(text, tmp_path)


def test_get_detections_rejects_rounded_stamps_without_ids(tmp_path):
    table = load_table(HEADER + "1000,,9,9,5,5,1\n1000,,10,9,5,5,1\n", tmp_path)
    assert len(table.get_detections(1000 * 10**9)) == 2  # valid for a camera at 1 Hz
    with pytest.raises(MdsanError, match="line 2: .* rounded to seconds"):
        table.get_detections(1_000_033_000_000)


def test_check_image_size_rejects_table_with_every_box_outside(tmp_path):
    load_table(CSV, tmp_path).check_image_size(640, 480)
    with pytest.raises(MdsanError, match="line 2: .* outside the 160×120 image"):
        load_table(CSV, tmp_path).check_image_size(160, 120)
