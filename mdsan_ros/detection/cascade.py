"""Box measurement with the shipped cascade: proposal network, verifier, then YOLO11s."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from mdsan_ros.detection.calibration import IMAGE_WEIGHTS
from mdsan_ros.detection.detections import (
    BoxQuery,
    Detections,
    compute_iou,
    match_same_objects,
    non_max_suppression,
)
from mdsan_ros.detection.proposal import (
    ProposalNetwork,
    Tile,
    generate_tile_pyramid,
    make_tile_around,
)
from mdsan_ros.detection.search import SearchRegion
from mdsan_ros.detection.tile_scheduler import TileScheduler
from mdsan_ros.detection.verifier import Verifier
from mdsan_ros.detection.yolo import Yolo
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.thread_pool import ThreadPool
from mdsan_ros.parameters import DetectorParameters

# The search for new targets. These values bound the work per frame; the track score decides.
_SEARCH_PERIOD_S = 0.15
_MAX_TILES_PER_FRAME = 4
_TILE_SIDE_PX, _PYRAMID_RATIO = 384, 3
_MIN_PROPOSAL_SCORE = 0.2
_STRONG_PROPOSAL_SCORE = 0.45
_MAX_PROPOSALS = 12  # per tile and search
_IDLE_WEAK_PROPOSAL_COUNT = 3  # each track takes one of these, down to one
_RECENT_PROPOSAL_COUNT = 5  # a weak proposal waits this many searches before its next turn
_NO_BOXES = np.zeros((0, 4))
_MIN_CANDIDATE_SCORE = 0.5

# The measurement of tracks.
_CONFIDENT_SCORE = 0.5  # below this the verifier is unsure: search nearby, and ask YOLO
_MIN_UNSURE_SCORE = 0.03
_MIN_MEASUREMENT_SCORE = 0.25
_SEARCH_RADIUS_SIGMAS = 2.5
_MAX_SEARCH_RADIUS_PX = 160
_MIN_LOCAL_PROPOSAL_SCORE, _MAX_LOCAL_PROPOSALS = 0.08, 2
_MIN_PARALLEL_BATCH = 4

_YOLO_INPUT_PX, _YOLO_MAX_TARGET_PX = 96, 48
_YOLO_MIN_SCORE, _YOLO_MIN_BOX_SCORE = 0.01, 0.25

# Single images.
_IMAGE_TILE_SIDE_PX, _IMAGE_PYRAMID_RATIO = 1024, 2
_IMAGE_MIN_PROPOSAL_SCORE, _IMAGE_MAX_PROPOSALS = 0.05, 48


class CascadeSearch:
    """Measures drones' boxes in BGR frames. It implements `detections.BoxSearch`."""

    def __init__(self, parameters: DetectorParameters) -> None:
        self._yolo = Yolo(parameters, input_sizes_px=(_YOLO_INPUT_PX,))
        self.provider = self._yolo.provider
        # These two take inputs of many shapes, and TensorRT would build an engine for each.
        provider = "cuda" if self.provider == "tensorrt" else self.provider
        self._proposal = ProposalNetwork(parameters.models, provider)
        self._verifier = Verifier(parameters.models, provider)
        self._pool, self._thread_count = ThreadPool(parameters.threads), parameters.threads
        self._scheduler = TileScheduler(
            partial(generate_tile_pyramid, max_side_px=_TILE_SIDE_PX, ratio=_PYRAMID_RATIO),
            parameters.sweep_time or _SEARCH_PERIOD_S,
            _MAX_TILES_PER_FRAME,
            self._pool,
        )
        self._recent_boxes: dict[Tile, deque[Array]] = {}

    def reset(self) -> None:
        self._scheduler.reset()
        self._recent_boxes = {}

    def select_classes(self, classes: str) -> None:
        self._yolo.select_classes(classes)

    def collect_candidates(self) -> Detections:
        return non_max_suppression(self._scheduler.collect_detections())

    def search_frame(self, image: Array, elapsed_s: float, tracked_boxes: Array) -> Detections:
        search_tile = partial(self._search_tile, tracked_boxes)
        is_complete = self._scheduler.submit_tiles(image, elapsed_s, search_tile)
        return self.collect_candidates() if is_complete else Detections.empty()

    def measure_boxes(self, image: Array, queries: Sequence[BoxQuery]) -> Detections:
        if not queries:
            return Detections.empty()
        detections = self._verify_in_parallel(image, np.array([query.box for query in queries]))
        follow_ups = [
            index
            for index, query in enumerate(queries)
            if query.needs_yolo or detections.scores[index] < _CONFIDENT_SCORE
        ]
        if follow_ups:
            results = self._pool.map_items(
                lambda index: self._follow_up(image, queries[index], detections[[index]]),
                follow_ups,
            )
            others = np.delete(np.arange(len(queries)), follow_ups)
            detections = Detections.concatenate([detections[others], *results])
        return non_max_suppression(_select_inside_image(detections, image))

    def detect_image(self, image: Array, min_score: float) -> Detections:
        height, width = image.shape[:2]
        tiles = generate_tile_pyramid(width, height, _IMAGE_TILE_SIDE_PX, _IMAGE_PYRAMID_RATIO)
        propose = partial(self._proposal.propose_boxes, image, min_score=_IMAGE_MIN_PROPOSAL_SCORE)
        proposals = Detections.concatenate(self._pool.map_items(propose, tiles)).sort_by_score()
        verified = self._verify_in_parallel(image, proposals.boxes[:_IMAGE_MAX_PROPOSALS])
        verified = _select_inside_image(verified[verified.scores > _MIN_UNSURE_SCORE], image)
        verified = non_max_suppression(verified, compute_iou)
        parts = [verified[[index]] for index in range(len(verified))]
        detections = Detections.concatenate(
            self._pool.map_items(partial(self._consult_yolo, image), parts)
        )
        logits = [_compute_image_logit(detections, index) for index in range(len(detections))]
        detections = replace(detections, scores=expit(np.array(logits)))
        return non_max_suppression(detections[detections.scores >= min_score])

    def redetect_boxes(self, image: Array, boxes: Array) -> Detections:
        detections = self._verifier.verify_boxes(image, boxes)
        return non_max_suppression(detections[detections.scores > _MIN_UNSURE_SCORE])

    def _search_tile(self, tracked_boxes: Array, image: Array, tile: Tile) -> Detections:
        """Verify the tile's best proposals that no track accounts for."""
        proposals = self._proposal.propose_boxes(image, tile, _MIN_PROPOSAL_SCORE)
        if not proposals:
            return proposals
        is_strong = proposals.scores > _STRONG_PROPOSAL_SCORE
        recent = self._recent_boxes.setdefault(tile, deque(maxlen=_RECENT_PROPOSAL_COUNT))
        is_recent = match_same_objects(proposals.boxes, np.vstack([_NO_BOXES, *recent])).any(axis=1)
        is_tracked = match_same_objects(proposals.boxes, tracked_boxes).any(axis=1)
        is_new = ~is_tracked & (is_strong | ~is_recent)
        weak_count = max(1, _IDLE_WEAK_PROPOSAL_COUNT - len(tracked_boxes))
        count = min(max(int((is_new & is_strong).sum()), weak_count), _MAX_PROPOSALS)
        boxes = proposals.boxes[is_new][:count]
        recent.append(boxes)
        verified = self._verifier.verify_boxes(image, boxes)
        return verified[verified.scores > _MIN_CANDIDATE_SCORE]

    def _verify_in_parallel(self, image: Array, boxes: Array) -> Detections:
        if len(boxes) < _MIN_PARALLEL_BATCH:
            return self._verifier.verify_boxes(image, boxes)
        batches = np.array_split(boxes, self._thread_count)
        verify = partial(self._verifier.verify_boxes, image)
        return Detections.concatenate(self._pool.map_items(verify, batches))

    def _follow_up(self, image: Array, query: BoxQuery, detection: Detections) -> Detections:
        """Return the best detection for a query that one pass of the verifier has not settled."""
        if detection.scores[0] < _CONFIDENT_SCORE:
            nearby = self._search_nearby(image, query)
            detection = Detections.concatenate([detection, nearby]).sort_by_score()[:1]
        score = detection.scores[0]
        is_unsure = query.is_confirmed and _MIN_UNSURE_SCORE < score < _CONFIDENT_SCORE
        if is_unsure or (query.needs_yolo and score > _MIN_MEASUREMENT_SCORE):
            detection = self._consult_yolo(image, detection)
        return detection[detection.scores > _MIN_MEASUREMENT_SCORE]

    def _search_nearby(self, image: Array, query: BoxQuery) -> Detections:
        radius_px = min(_SEARCH_RADIUS_SIGMAS * query.sigma_px, _MAX_SEARCH_RADIUS_PX)
        tile = make_tile_around(query.box, radius_px, image.shape[1], image.shape[0])
        proposals = self._proposal.propose_boxes(image, tile, _MIN_LOCAL_PROPOSAL_SCORE)
        return self._verifier.verify_boxes(image, proposals.boxes[:_MAX_LOCAL_PROPOSALS])

    def _consult_yolo(self, image: Array, detection: Detections) -> Detections:
        """Add YOLO's logit to one detection. A confident YOLO box replaces the verifier's."""
        scale = max(1.0, detection.sizes_px[0] / _YOLO_MAX_TARGET_PX)
        region = SearchRegion(np.floor(detection.boxes[0, :2]) + 0.5, _YOLO_INPUT_PX, scale)
        crop_detections = self._yolo.detect(region.extract_crop(image), _YOLO_MIN_SCORE)
        matches = region.transform_to_image(crop_detections).sort_by_score()
        best = matches[match_same_objects(matches.boxes, detection.boxes)[:, 0]][:1]
        yolo_score = min(best.scores[0], 1 - _YOLO_MIN_SCORE) if best else _YOLO_MIN_SCORE
        appearance = detection.get_appearance(0)
        assert appearance is not None
        appearance = replace(appearance, yolo_logit=float(logit(yolo_score)))
        boxes = best.boxes if yolo_score > _YOLO_MIN_BOX_SCORE else detection.boxes
        scores = np.maximum(detection.scores, yolo_score)
        return Detections(boxes, scores, appearances=np.array([appearance], object))


def _compute_image_logit(detections: Detections, index: int) -> float:
    appearance = detections.get_appearance(index)
    assert appearance is not None and appearance.yolo_logit is not None
    return IMAGE_WEIGHTS.compute_logit(appearance.verifier_logit, appearance.yolo_logit, 0.0)


def _select_inside_image(detections: Detections, image: Array) -> Detections:
    centers = detections.boxes[:, :2]
    return detections[((centers > -1) & (centers < image.shape[1::-1])).all(axis=1)]
