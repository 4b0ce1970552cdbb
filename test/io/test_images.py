import numpy as np
import pytest
from PIL import ExifTags, Image

from mdsan_ros.io.images import FilenameMatcher, read_image, read_thermal


@pytest.mark.parametrize(
    ("query_names", "file_names", "expected_matches"),
    [
        (["eo-01", "eo-02"], ["ir_2"], [None, "ir_2"]),
        (["1D", "2N"], ["1N", "2N"], [None, "2N"]),
        (["1D"], ["1N", "2D"], [None]),
        (["kitchen"], ["garden"], [None]),
    ],
)
def test_find_match_uses_numbers_only_if_letters_are_constant(
    query_names, file_names, expected_matches, tmp_path
):
    for name in file_names:
        (tmp_path / f"{name}.png").touch()
    matches = map(FilenameMatcher(tmp_path, query_names).find_match, query_names)
    assert [path and path.stem for path in matches] == expected_matches


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_read_thermal_applies_exif_orientation_like_read_image(suffix, tmp_path):
    path, exif = tmp_path / f"rotated.{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # 90° clockwise
    Image.fromarray(np.arange(128, dtype=np.uint8).reshape(8, 16)).save(path, exif=exif)
    assert read_thermal(path).shape == (16, 8)
    np.testing.assert_array_equal(read_thermal(path), read_image(path)[..., 0])
