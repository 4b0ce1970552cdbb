"""The verifier of a model directory without a proposal network, which only classifies crops."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mdsan_ros.detection.detections import Detections
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_PX, crop_target
from mdsan_ros.inference.model_store import VERIFIER_MODEL, get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.inference.thread_pool import ThreadPool
from mdsan_ros.parameters import DetectorParameters

# A high probability is reused on the next frames, which saves a tenth of the frame time.
_CACHE_MIN_PROBABILITY = 0.9
_CACHE_MAX_AGE_FRAMES = 5
_CACHE_MAX_BOX_CHANGE = 0.2  # relative to the box's longer side


@dataclass(frozen=True)
class _Classification:
    box: Array
    probability: float  # that the box contains a drone
    age_frames: int  # since the network computed the probability


class CropClassifier:
    """Rescore detections with the probability that each one is a drone."""

    def __init__(self, parameters: DetectorParameters) -> None:
        path = get_model_path(parameters.models, VERIFIER_MODEL)
        self._network = OnnxSession(path, parameters.provider)
        self._network.warm_up((1, CROP_PX, CROP_PX, 3))
        self._cache: list[_Classification] = []

    def reset(self) -> None:
        self._cache = []

    def rescore_detections(
        self, image: Array, detections: Detections, pool: ThreadPool
    ) -> Detections:
        """Replace each score with sqrt(yolo_score) * verifier_probability**2.

        The YOLO score has the lower exponent because it also reflects localization uncertainty.
        `image` is BGR. Consecutive calls are treated as consecutive frames.
        """
        results = pool.map_items(lambda box: self._classify_box(image, box), list(detections.boxes))
        self._cache = [
            result
            for result in results
            if result.probability > _CACHE_MIN_PROBABILITY
            and result.age_frames < _CACHE_MAX_AGE_FRAMES
        ]
        probabilities = np.array([result.probability for result in results])
        return replace(detections, scores=np.sqrt(detections.scores) * probabilities**2)

    def _classify_box(self, image: Array, box: Array) -> _Classification:
        for cached in self._cache:
            if np.abs(cached.box - box).max() < _CACHE_MAX_BOX_CHANGE * box[2:].max():
                return _Classification(box.copy(), cached.probability, cached.age_frames + 1)
        logit = self._network(crop_target(image, box)[None])[0][0]
        return _Classification(box.copy(), float(expit(logit)), age_frames=0)
