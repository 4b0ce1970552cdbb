import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.evaluation.segmentation_metrics import ConfusionMatrix, format_metrics
from mdsan_ros.segmentation.classes import IGNORE_INDEX, Classes

from support.synthetic_rgbt import write_image


@pytest.fixture
def confusion():
    return ConfusionMatrix(Classes.from_names(["ignored", "a", "b", "absent"], ignored=[0]))


def test_compute_metrics_matches_worked_example(confusion):
    confusion.add_frame(np.array([1, 1, 1, 2, 0, IGNORE_INDEX]), np.array([1, 1, 2, 2, 1, 3]))
    metrics = confusion.compute_metrics()
    assert metrics.iou == pytest.approx({"a": 200 / 3, "b": 50})
    assert [metrics.miou, metrics.fwiou, metrics.dice] == pytest.approx([175 / 3, 62.5, 220 / 3])


def test_compute_metrics_returns_none_without_labeled_pixels(confusion):
    confusion.add_frame(np.array([0, IGNORE_INDEX]), np.array([1, 2]))
    metrics = confusion.compute_metrics()
    assert (metrics.frames, metrics.miou, metrics.iou) == (1, None, {})
    assert format_metrics(metrics) == "no pixel is labeled"


def test_add_label_file_rejects_size_mismatch(confusion, tmp_path):
    write_image(tmp_path / "a.png", np.ones((2, 3), np.uint8))
    with pytest.raises(MdsanError, match="a.png is 3×2, but its image is 5×4"):
        confusion.add_label_file(tmp_path / "a.png", np.ones((4, 5), np.uint8))
