"""Conversion of the network's low-resolution logits to a label image."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.resizing import Size, limit_size

LOGIT_STRIDE = 4  # input pixels per side of one logit cell
_MAX_INTERPOLATED_SIDE_PX = 960  # above this, nearest-neighbor upsampling loses no detail


def compute_labels(logits: Array, size: Size) -> Array:
    """Upsample (class_count, rows, columns) logits bilinearly, and take the argmax.

    Classes that are the maximum in no cell are skipped: they almost never are between cells.

    Returns:
        Class ids, uint8, shape (size[1], size[0]).
    """
    upsampled_size = limit_size(size, _MAX_INTERPOLATED_SIDE_PX)
    is_candidate = (logits == logits.max(axis=0)).any(axis=(1, 2))
    first_id, *other_ids = np.flatnonzero(is_candidate).tolist()
    labels = np.full(upsampled_size[::-1], first_id, np.uint8)
    max_logits = cv2.resize(logits[first_id], upsampled_size)
    for class_id in other_ids:
        class_logits = cv2.resize(logits[class_id], upsampled_size)
        np.copyto(labels, class_id, where=class_logits > max_logits)
        cv2.max(max_logits, class_logits, max_logits)
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST)
