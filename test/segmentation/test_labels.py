import cv2
import numpy as np

from mdsan_ros.segmentation.labels import compute_labels


def test_compute_labels_equals_argmax_of_upsampled_logits():
    logits = cv2.resize(np.random.default_rng(0).random((4, 6, 4), np.float32), (30, 20))
    expected = cv2.resize(logits, (120, 80)).argmax(axis=2)
    labels = compute_labels(np.ascontiguousarray(logits.transpose(2, 0, 1)), (120, 80))
    assert (labels != expected).mean() < 1e-3
