import numpy as np
import pytest
from PIL import Image

from mdsan_ros.datasets.rgbt import read_rgbt_dataset
from mdsan_ros.errors import MdsanError
from mdsan_ros.io.images import read_labels, read_thermal

from support.synthetic_rgbt import render_frame, to_thermal8, write_dataset, write_image

BGR, THERMAL, LABELS = render_frame()


def test_read_cart_prefers_16_bit_thermal_and_reads_palette_indices(tmp_path):
    flight = "caltech_duck_ONR_2023-03-22-09-15-12"
    (tmp_path / "annotations").mkdir()
    for number in ("00010", "00020"):
        write_image(tmp_path / f"color/{flight}_eo-{number}.jpg", BGR)
        write_image(tmp_path / f"thermal8/{flight}_thermal-{number}.jpg", BGR)
        write_image(tmp_path / f"thermal16/{flight}_thermal-{number}.tiff", THERMAL)
        mask = Image.fromarray(LABELS + 9)
        mask.putpalette(list(range(255, 219, -1)))
        mask.save(tmp_path / f"annotations/{flight}_mask-{number}.png")
    line = f"color/{flight}_eo-00020.jpg,annotations/{flight}_mask-00020.png\n"
    (tmp_path / "rgb_val.txt").write_text(line)

    dataset = read_rgbt_dataset(tmp_path)
    (training_sample,), (validation_sample,) = dataset.splits["train"], dataset.splits["val"]
    assert training_sample.images.rgb.name == f"{flight}_eo-00010.jpg"
    assert validation_sample.images.rgb.name == f"{flight}_eo-00020.jpg"
    assert (dataset.classes.names[11], dataset.classes.ignored) == ("person", [0, 1])
    np.testing.assert_array_equal(read_thermal(validation_sample.images.thermal), THERMAL)
    np.testing.assert_array_equal(read_labels(validation_sample.labels, 12), LABELS + 9)


def test_read_mvseg_replaces_missing_reference_with_labeled_frame(tmp_path):
    video_directory = tmp_path / "data/set00_V000"
    for number in (1, 4, 7):
        write_image(video_directory / f"visible/I0{number:04d}v.jpg", BGR)
        write_image(video_directory / f"infrared/I0{number:04d}i.bmp", BGR)
    write_image(video_directory / "label/I00007l.png", LABELS)
    (tmp_path / "train.txt").write_text("set00_V000\n")
    dataset = read_rgbt_dataset(tmp_path)
    (sample,) = dataset.splits["train"]
    assert [pair.thermal.stem for pair in sample.references] == ["I00004i", "I00001i", "I00007i"]
    assert len(dataset.classes.names) == 26


def test_read_mfnet_takes_thermal_from_fourth_channel(tmp_path):
    write_image(tmp_path / "images/00001D.png", np.dstack([BGR, to_thermal8(THERMAL)]))
    write_image(tmp_path / "labels/00001D.png", LABELS)
    (tmp_path / "train.txt").write_text("00001D\n00001D_flip\n")
    (sample,) = read_rgbt_dataset(tmp_path).splits["train"]
    np.testing.assert_array_equal(read_thermal(sample.images.thermal), to_thermal8(THERMAL))


def test_read_rgbt_dataset_reads_classes_file(tmp_path):
    write_dataset(tmp_path, ["a"])
    (tmp_path / "Classes.txt").write_bytes(b"\xef\xbb\xbfground\r\nsheep\r\n\r\n")
    assert read_rgbt_dataset(tmp_path).classes.names == ["ground", "sheep"]


def test_read_rgbt_dataset_rejects_duplicate_class_names(tmp_path):
    write_dataset(tmp_path, ["a"])
    (tmp_path / "classes.txt").write_text("ground\nsheep\nsheep\n")
    with pytest.raises(MdsanError, match="classes.txt lists 3 names, 2 of them distinct"):
        read_rgbt_dataset(tmp_path)


def test_read_rgbt_dataset_rejects_label_without_thermal_image(tmp_path):
    write_dataset(tmp_path, ["a", "b"])
    (tmp_path / "thermal/b.png").unlink()
    with pytest.raises(MdsanError, match="no matching image named 'b' in .*thermal"):
        read_rgbt_dataset(tmp_path)


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [
        (LABELS + 1, "a.png contains class id 3, but there are 3 classes"),
        (BGR, "a.png contains colors"),
        (LABELS[:100], "a.png is 480×100, but .*a.png is 480×320"),
    ],
    ids=["id", "colors", "size"],
)
def test_validate_rejects_invalid_labels(labels, expected_message, tmp_path):
    write_image(write_dataset(tmp_path, ["a"]) / "labels/a.png", labels)
    (sample,) = read_rgbt_dataset(tmp_path).splits["train"]
    with pytest.raises(MdsanError, match=expected_message):
        sample.validate(class_count=3)
