"""Class labels drawn over the camera image, with a legend."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.classes import Classes
from mdsan_ros.segmentation.resizing import get_image_size, limit_size
from mdsan_ros.segmentation.segmenter import Segmentation
from mdsan_ros.visualization.text_label import draw_text_label

_MAX_SIDE_PX = 960
_LEGEND_LEFT_PX = 4
_LEGEND_ROW_HEIGHT_PX = 20


def draw_segmentation_overlay(segmentation: Segmentation, classes: Classes) -> Array:
    """Return a BGR image of at most 960 px per side, with each class tinted at 50% opacity.

    A class whose color is black is left untinted, and out of the legend.
    """
    size = limit_size(get_image_size(segmentation.labels), _MAX_SIDE_PX)
    labels = cv2.resize(segmentation.labels, size, interpolation=cv2.INTER_NEAREST)
    canvas = cv2.resize(segmentation.display_image, size)
    present_ids = np.flatnonzero(cv2.calcHist([labels], [0], None, [256], [0, 256])).tolist()
    colors_bgr = {
        class_id: tuple(reversed(classes.palette_rgb[class_id]))
        for class_id in present_ids
        if any(classes.palette_rgb[class_id])
    }
    for class_id, color_bgr in colors_bgr.items():
        tinted = cv2.transform(canvas, np.column_stack([np.eye(3), color_bgr]) / 2)
        cv2.copyTo(tinted, (labels == class_id).view(np.uint8), canvas)
    for row, (class_id, color_bgr) in enumerate(colors_bgr.items(), 1):
        bottom_left = _LEGEND_LEFT_PX, _LEGEND_ROW_HEIGHT_PX * row
        draw_text_label(canvas, classes.names[class_id], bottom_left, color_bgr)
    return canvas
