"""Background patches from a user's flight, for fine-tuning the detector."""

from dataclasses import replace

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_and_resize
from mdsan_ros.observations import Track
from mdsan_ros.parameters import Parameters
from mdsan_ros.tracking.detector import Detector

PATCH_PX = 224
_RANDOM_PATCH_INTERVAL = 3  # frames
_MINING_INTERVAL, _MAX_MINED_FRAME_NUMBER = 10, 300
_MINING_MIN_SCORE = 0.1
_MAX_DETECTIONS_PER_FRAME = 16


class HardNegativeMiner:
    """Extracts patches at random positions and around low-score detections.

    Without the latter, fine-tuning raises their scores until they become tracks.
    """

    def __init__(self, parameters: Parameters) -> None:
        sensitive = replace(parameters, min_score=_MINING_MIN_SCORE, boxes_topic="")
        self._detector = Detector(sensitive.detector)
        self._rng = np.random.default_rng(0)

    def extract_patches(self, frame_number: int, image: Array, tracks: list[Track]) -> list[Array]:
        """Return this frame's square BGR patches, none of which is near one of `tracks`."""
        image_size = np.array(image.shape[1::-1])
        centers_px = []
        if frame_number % _RANDOM_PATCH_INTERVAL == 0:
            centers_px.append(self._rng.random(2) * image_size)
        if frame_number % _MINING_INTERVAL == 0 and frame_number <= _MAX_MINED_FRAME_NUMBER:
            detections = self._detector.detect_image(image)
            centers_px.extend(detections.boxes[:_MAX_DETECTIONS_PER_FRAME, :2])
        side_px = min(PATCH_PX, image_size.min())
        return [
            crop_and_resize(image, center_px, side_px, side_px)
            for center_px in np.clip(
                np.reshape(centers_px, (-1, 2)), side_px / 2, image_size - side_px / 2
            )
            if not any(_is_near_patch(track.box, center_px, side_px) for track in tracks)
        ]


def _is_near_patch(box: Array, center_px: Array, side_px: int) -> bool:
    return bool((np.abs(box[:2] - center_px) <= side_px / 2 + box[2:]).all())
