"""Text on a filled rectangle, for overlays."""

from collections.abc import Sequence

import cv2

from mdsan_ros.geometry.arrays import Array

LABEL_HEIGHT_PX = 17
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_PADDING_PX = 3
_BASELINE_PX = 4
_TEXT_BGR = (0, 0, 0)


def draw_text_label(
    canvas: Array, text: str, bottom_left: tuple[int, int], background_bgr: Sequence[int]
) -> None:
    """Draw a label on `canvas` in place, shifted horizontally to lie inside it."""
    width = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 2 * _PADDING_PX
    left, bottom = max(0, min(bottom_left[0], canvas.shape[1] - width)), bottom_left[1]
    top_left, bottom_right = (left, bottom - LABEL_HEIGHT_PX), (left + width, bottom)
    cv2.rectangle(canvas, top_left, bottom_right, background_bgr, cv2.FILLED)
    origin = left + _PADDING_PX, bottom - _BASELINE_PX
    cv2.putText(canvas, text, origin, _FONT, _FONT_SCALE, _TEXT_BGR, 1, cv2.LINE_AA)
