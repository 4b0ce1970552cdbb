"""Box measurement with YOLO alone: a tiled search for candidates, and ROI re-detection.

It serves `detector_model`, whose objects the drone cascade would not propose, and model
directories without a proposal network.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mdsan_ros.detection.crop_classifier import CropClassifier
from mdsan_ros.detection.detections import (
    BoxQuery,
    Detections,
    compute_candidate_variance,
    compute_margin_px,
    compute_measurement_variance,
    non_max_suppression,
)
from mdsan_ros.detection.search import SearchRegion, generate_tiles, select_region
from mdsan_ros.detection.tile_scheduler import TileScheduler
from mdsan_ros.detection.yolo import Yolo
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.thread_pool import ThreadPool
from mdsan_ros.parameters import DetectorParameters

_TILE_SCORE_RATIO = 0.4  # of min_score: a tile may clip its target, and re-detection decides
_SEARCH_PERIOD_S = 0.8
_MAX_TILES_PER_FRAME = 16

_REDETECTION_MIN_SCORE = 0.12  # low, because a target is expected in the region
_REGION_RADIUS_SIGMAS = 2.5
_VISIBILITY_RADIUS_SIGMAS = 2.0

_SINGLE_IMAGE_MAX_CANDIDATES = 48
_SINGLE_IMAGE_REDETECTION_PASSES = 2


class YoloSearch:
    """Measures the boxes of any YOLO model in BGR frames. It implements `BoxSearch`."""

    def __init__(self, parameters: DetectorParameters) -> None:
        self._yolo = Yolo(parameters)
        self.provider = self._yolo.provider
        # A custom model may detect objects that the drone classifier would reject.
        self._classifier = None if parameters.detector_model else CropClassifier(parameters)
        self._min_tile_score = _TILE_SCORE_RATIO * parameters.min_score
        self._pool = ThreadPool(parameters.threads)
        self._generate_tiles = partial(generate_tiles, input_size_px=self._yolo.input_sizes_px[-1])
        period_s = parameters.sweep_time or _SEARCH_PERIOD_S
        self._scheduler = TileScheduler(
            self._generate_tiles, period_s, _MAX_TILES_PER_FRAME, self._pool
        )

    def reset(self) -> None:
        self._scheduler.reset()
        if self._classifier:
            self._classifier.reset()

    def select_classes(self, classes: str) -> None:
        self._yolo.select_classes(classes)

    def collect_candidates(self) -> Detections:
        return non_max_suppression(self._scheduler.collect_detections())

    def search_frame(self, image: Array, elapsed_s: float, tracked_boxes: Array) -> Detections:
        search_tile = partial(self._detect_in_region, min_score=self._min_tile_score)
        is_complete = self._scheduler.submit_tiles(image, elapsed_s, search_tile)
        return self.collect_candidates() if is_complete else Detections.empty()

    def measure_boxes(self, image: Array, queries: Sequence[BoxQuery]) -> Detections:
        boxes = np.reshape([query.box for query in queries], (-1, 4))
        detections = self._detect_near_boxes(image, boxes, np.array([q.sigma_px for q in queries]))
        return self._classify_detections(image, non_max_suppression(detections))

    def detect_image(self, image: Array, min_score: float) -> Detections:
        search_tile = partial(self._detect_in_region, image, min_score=_REDETECTION_MIN_SCORE)
        tiles = self._generate_tiles(image.shape[1], image.shape[0])
        detections = Detections.concatenate(self._pool.map(search_tile, tiles))
        # These passes replace the next frames. Suppression waits for the classifier's scores.
        for _ in range(_SINGLE_IMAGE_REDETECTION_PASSES):
            candidates = detections.sort_by_score()[:_SINGLE_IMAGE_MAX_CANDIDATES]
            detections = self._redetect_candidates(image, candidates.boxes)
        detections = self._classify_detections(image, detections)
        return non_max_suppression(detections[detections.scores >= min_score])

    def redetect_boxes(self, image: Array, boxes: Array) -> Detections:
        return non_max_suppression(self._redetect_candidates(image, boxes))

    def _redetect_candidates(self, image: Array, boxes: Array) -> Detections:
        variances = [
            compute_candidate_variance(size_px) + compute_measurement_variance(size_px)
            for size_px in boxes[:, 2:].max(axis=1).tolist()
        ]
        return self._detect_near_boxes(image, boxes, np.sqrt(variances))

    def _detect_near_boxes(self, image: Array, boxes: Array, sigmas_px: Array) -> Detections:
        """Run YOLO on a region around each box that may be visible."""
        image_size = np.array(image.shape[1::-1])
        max_overhang_px = boxes[:, 2:].max(axis=1) + _VISIBILITY_RADIUS_SIGMAS * sigmas_px
        may_be_visible = compute_margin_px(boxes, np.zeros(2), image_size) > -max_overhang_px
        regions = [
            select_region(box, _REGION_RADIUS_SIGMAS * sigma_px, self._yolo.input_sizes_px)
            for box, sigma_px in zip(boxes[may_be_visible], sigmas_px[may_be_visible], strict=True)
        ]

        def detect_unclipped(region: SearchRegion) -> Detections:
            detections = self._detect_in_region(image, region, _REDETECTION_MIN_SCORE)
            return detections[region.contains_boxes(detections.boxes)]

        detections = Detections.concatenate(self._pool.map_items(detect_unclipped, regions))
        centers = detections.boxes[:, :2]
        is_inside = np.all((centers > -1) & (centers < image_size), axis=1)
        return detections[is_inside]

    def _detect_in_region(self, image: Array, region: SearchRegion, min_score: float) -> Detections:
        return region.transform_to_image(self._yolo.detect(region.extract_crop(image), min_score))

    def _classify_detections(self, image: Array, detections: Detections) -> Detections:
        if self._classifier is None:
            return detections
        return self._classifier.rescore_detections(image, detections, self._pool)
