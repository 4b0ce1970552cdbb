"""The detector stage: images in, confirmed tracks out."""

import numpy as np
from scipy.special import expit

from mdsan_ros.detection.cascade import CascadeSearch
from mdsan_ros.detection.detections import BoxQuery, BoxSearch, Detections, compute_margin_px
from mdsan_ros.detection.yolo_search import YoloSearch
from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import crop_target
from mdsan_ros.inference.model_store import has_cascade
from mdsan_ros.observations import Track, View
from mdsan_ros.parameters import DetectorParameters
from mdsan_ros.timestamps import to_seconds
from mdsan_ros.tracking.frozen_camera import FrozenCameraMonitor
from mdsan_ros.tracking.lifecycle import TrackLifecycle
from mdsan_ros.tracking.track_state import Tracklet
from mdsan_ros.tracking.tracker import RotationWarp, Tracker
from mdsan_ros.validation import check_bgr_image, check_stamp

# A box this near the border counts as clipped, because a propeller may be outside the image.
_BORDER_MARGIN_PX = 1.0
_BORDER_MARGIN_SIZES = 0.03

# How often a track gets the costlier evidence, by whether it is confirmed.
_YOLO_INTERVAL_S = {False: 0.3, True: 1.0}
_MAX_SIZE_DRIFT, _MIN_YOLO_INTERVAL_S = 0.12, 0.09
_MOTION_INTERVAL_S = {False: 0.06, True: 0.5}


class Detector:
    """Track the boxes that the search measures, or those of an external detector.

    With `external_detections` or `boxes_topic`, no model is loaded and `provider` is "none".
    """

    def __init__(self, parameters: DetectorParameters, external_detections: bool = False) -> None:
        is_external = external_detections or bool(parameters.boxes_topic)
        self._search = None if is_external else _create_search(parameters)
        self._tracker = Tracker(parameters.min_score, parameters.coast_time)
        self._frozen_camera = FrozenCameraMonitor()
        # A custom model may detect objects that are meant to be fixed to the background.
        self._uses_motion = not parameters.detector_model
        self.provider = self._search.provider if self._search else "none"
        self.reset()

    @property
    def is_camera_frozen(self) -> bool:
        """Whether the last image repeated an earlier one although the camera had moved."""
        return self._frozen_camera.is_frozen

    def set_parameters(self, parameters: DetectorParameters) -> None:
        """Apply new `classes`, `min_score` and `coast_time`, and keep the tracks."""
        if self._search:
            self._search.select_classes(parameters.classes)
        self._tracker.lifecycle = TrackLifecycle(parameters.min_score, parameters.coast_time)

    def reset(self) -> None:
        """Delete all tracks, and restart the search."""
        self._tracker.reset()
        self._frozen_camera.reset()
        if self._search:
            self._search.reset()
        self._previous_stamp_ns = 0
        self._previous_shape: tuple[int, ...] = (0, 0)
        self._previous_view: View | None = None

    def update(
        self,
        stamp_ns: int,
        image: Array,
        view: View | None = None,
        detections: Detections | None = None,
    ) -> list[Track]:
        """Process one frame, and return the confirmed tracks, oldest first.

        Args:
            stamp_ns: The image's stamp. One that does not increase resets the stage.
            image: BGR, shape (height, width, 3).
            view: Enables compensation of camera rotation and of a resolution change.
            detections: This frame's external detections. With None, their tracks coast.
        """
        check_stamp(stamp_ns)
        check_bgr_image("image", image)
        size_changed = image.shape[:2] != self._previous_shape
        rotation_warp = _make_rotation_warp(self._previous_view, view)
        if stamp_ns <= self._previous_stamp_ns or (size_changed and not rotation_warp):
            self.reset()
        previous_ns = self._previous_stamp_ns
        elapsed_s = to_seconds(stamp_ns - previous_ns) if previous_ns else 0.0

        if self._search:  # its pending candidates are in the previous frame's coordinates
            self._tracker.start_tentative_tracks(self._search.collect_candidates(), previous_ns)
        self._tracker.predict(stamp_ns, elapsed_s, rotation_warp)
        if size_changed and self._previous_view and view:
            self._tracker.rescale(view.camera.fx / self._previous_view.camera.fx)

        self._frozen_camera.update(image, view)
        if self.is_camera_frozen:
            pass  # the image shows where the targets were, so all tracks coast
        elif self._search:
            self._search_and_measure(self._search, image, stamp_ns, elapsed_s)
        elif detections is not None and detections.track_ids is not None:
            self._tracker.update_with_external_ids(detections, stamp_ns)
        elif detections is not None:
            self._tracker.update(detections, stamp_ns, is_external=True)

        self._previous_stamp_ns = stamp_ns
        self._previous_shape = image.shape[:2]
        self._previous_view = view
        tracklets = self._tracker.tracklets
        return [_make_track(tracklet, image) for tracklet in tracklets if tracklet.is_confirmed]

    def detect_image(self, image: Array) -> Detections:
        """Return the targets of a single BGR image that reach `min_score`. Resets the stage."""
        check_bgr_image("image", image)
        self.reset()
        return self._require_search().detect_image(image, self._tracker.lifecycle.min_score)

    def redetect_boxes(self, image: Array, boxes: Array) -> Detections:
        """Return the detections near (n, 4) coarse boxes, even those below `min_score`."""
        return self._require_search().redetect_boxes(image, boxes)

    def _search_and_measure(
        self, search: BoxSearch, image: Array, stamp_ns: int, elapsed_s: float
    ) -> None:
        tracker = self._tracker
        candidates = search.search_frame(image, elapsed_s, tracker.get_tracked_boxes())
        tracker.start_tentative_tracks(candidates, stamp_ns)
        queries = [_make_query(tracklet, stamp_ns) for tracklet in tracker.tracklets]
        tracker.update(search.measure_boxes(image, queries), stamp_ns)
        for tracklet in tracker.tracklets if self._uses_motion else []:
            motion = tracklet.score.motion
            interval_s = _MOTION_INTERVAL_S[tracklet.is_confirmed]
            is_due = to_seconds(stamp_ns - motion.updated_ns) >= interval_s
            if is_due and tracklet.measured_box is not None:
                motion.update(stamp_ns, image, tracklet.measured_box)

    def _require_search(self) -> BoxSearch:
        if self._search is None:
            raise MdsanError(
                "cannot detect in an image: no model is loaded, "
                "because boxes_topic or external_detections is set"
            )
        return self._search


def _create_search(parameters: DetectorParameters) -> BoxSearch:
    if parameters.detector_model or not has_cascade(parameters.models):
        return YoloSearch(parameters)
    return CascadeSearch(parameters)


def _make_query(tracklet: Tracklet, stamp_ns: int) -> BoxQuery:
    score, box_filter = tracklet.score, tracklet.filter
    yolo_age_s = to_seconds(stamp_ns - score.yolo_logit.updated_ns)
    # Each refined box is the verifier's next input, so its size can drift. YOLO resets it.
    has_drifted = abs(tracklet.yolo_size_px / box_filter.size_px - 1) > _MAX_SIZE_DRIFT
    interval_s = _MIN_YOLO_INTERVAL_S if has_drifted else _YOLO_INTERVAL_S[tracklet.is_confirmed]
    # YOLO waits for a second measurement: most false candidates do not get one.
    needs_yolo = score.awaits_yolo or (score.measurement_count > 0 and yolo_age_s >= interval_s)
    return BoxQuery(
        box_filter.box, box_filter.innovation_sigma_px, tracklet.is_confirmed, needs_yolo
    )


def _make_rotation_warp(previous: View | None, current: View | None) -> RotationWarp | None:
    """Return the pixel motion of points at infinity, or None if the views are not comparable."""
    if not previous or not current or previous.pose.world_frame != current.pose.world_frame:
        return None
    previous_from_current = previous.pose.world_from_camera.T @ current.pose.world_from_camera

    def warp_pixels(pixels: Array) -> Array:
        return current.camera.project_rays(
            previous.camera.unproject_pixels(pixels) @ previous_from_current
        )

    return warp_pixels


def _make_track(tracklet: Tracklet, image: Array) -> Track:
    box, score = tracklet.measured_box, float(expit(tracklet.score.logit))
    if box is None:
        predicted_box = tracklet.filter.box.copy()
        return Track(
            tracklet.id,
            tracklet.created_ns,
            predicted_box,
            score=score,
            measured=False,
            clipped=False,
            crop=None,
        )
    margin_px = compute_margin_px(box, np.full(2, -0.5), np.array(image.shape[1::-1]) - 0.5)
    is_at_border = margin_px < _BORDER_MARGIN_PX + _BORDER_MARGIN_SIZES * box[2:].max()
    clipped = bool(is_at_border or tracklet.is_occluded)
    return Track(
        tracklet.id,
        tracklet.created_ns,
        box,
        score=score,
        measured=True,
        clipped=clipped,
        crop=None if clipped else crop_target(image, box),
    )
