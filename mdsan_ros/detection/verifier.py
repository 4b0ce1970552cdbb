"""The verifier: classifies the crop around a box, and refines the box."""

import numpy as np
from scipy.special import expit

from mdsan_ros.detection.detections import Appearance, Detections
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_MARGIN, CROP_PX, crop_and_resize
from mdsan_ros.inference.model_store import VERIFIER_MODEL, get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession

_MIN_BOX_SIZE_PX = 5.0
_MAX_CORRECTION = 1.5
# A box that the first pass changes by more than this fraction is verified again.
_MAX_CONVERGED_CORRECTION = 0.17
_MIN_SECOND_PASS_LOGIT = -3.0


class Verifier:
    """Scores and refines boxes in batches."""

    def __init__(self, model_directory: str, provider: str) -> None:
        self._session = OnnxSession(get_model_path(model_directory, VERIFIER_MODEL), provider)
        self._session.warm_up((1, CROP_PX, CROP_PX, 3))

    def verify_boxes(self, image: Array, boxes: Array) -> Detections:
        """Return one refined detection for each (n, 4) box of a BGR image, in the same order."""
        if not len(boxes):
            return Detections.empty()
        refined, logits, occlusion_logits, changes = self._run_network(image, boxes)
        repeat = (changes > _MAX_CONVERGED_CORRECTION) & (logits > _MIN_SECOND_PASS_LOGIT)
        if repeat.any():
            second_pass = self._run_network(image, refined[repeat])
            refined[repeat], logits[repeat], occlusion_logits[repeat], _ = second_pass
        appearances = [
            Appearance(logit, is_occluded=occlusion_logit > 0)
            for logit, occlusion_logit in zip(
                logits.tolist(), occlusion_logits.tolist(), strict=True
            )
        ]
        return Detections(refined, expit(logits), appearances=np.array(appearances, object))

    def _run_network(self, image: Array, boxes: Array) -> tuple[Array, Array, Array, Array]:
        """Return the refined boxes, both logits, and the largest relative change of each box."""
        sizes_px = np.maximum(boxes[:, 2:].max(axis=1, keepdims=True), _MIN_BOX_SIZE_PX)
        crops = [
            crop_and_resize(image, center_px, CROP_MARGIN * size_px, CROP_PX)
            for center_px, (size_px,) in zip(boxes[:, :2], sizes_px.tolist(), strict=True)
        ]
        logits, corrections, occlusion_logits = self._session(np.array(crops))
        corrections = corrections.clip(-2 * _MAX_CORRECTION, _MAX_CORRECTION)
        shifts, log_sizes = corrections[:, :2], corrections[:, 2:]
        refined = np.hstack([boxes[:, :2] + shifts * sizes_px, np.exp(log_sizes) * sizes_px])
        changes = np.maximum(np.abs(shifts).max(axis=1), np.abs(log_sizes.max(axis=1)))
        return refined, logits.astype(float), occlusion_logits, changes
