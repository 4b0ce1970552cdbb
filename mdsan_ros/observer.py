"""The pipeline in one process: detect and track, measure and filter, then estimate."""

from dataclasses import dataclass

from mdsan_ros.detection.detections import Detections
from mdsan_ros.errors import FrameError
from mdsan_ros.estimation.estimator import BearingAngleStage, MdsanStage
from mdsan_ros.estimation.kalman import FilterNoiseConfig
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.observations import Bearing, Target, Track, View, get_main_target
from mdsan_ros.parameters import EstimatorParameters, Parameters
from mdsan_ros.tracking.detector import Detector
from mdsan_ros.validation import check_bgr_image


@dataclass(frozen=True)
class Result:
    """One frame's outputs. Each list is oldest track first, except that the main target leads."""

    tracks: list[Track]
    bearings: list[Bearing]
    targets: list[Target]
    observer_position_m: Array | None = None  # (3,) in the world frame; None if unknown

    @property
    def main_target(self) -> Target | None:
        """`targets[0]`, or None if there is no target or the one with `target_id` is absent."""
        return get_main_target(self.targets)


class Observer:
    """Estimates the relative state of each drone in a camera's images."""

    def __init__(self, parameters: Parameters, external_detections: bool = False) -> None:
        """With `external_detections`, no detector model is loaded, and `update` takes the boxes."""
        self.detector = Detector(parameters.detector, external_detections)
        self.estimator = StateEstimator(parameters.estimation)

    def update(
        self, stamp_ns: int, image: Array, view: View | None, detections: Detections | None = None
    ) -> Result:
        """Process a (height, width, 3) BGR image. Without a `view`, the result has only tracks."""
        check_bgr_image("image", image)
        if view is not None:
            _check_image_shape(image, view.camera)
        tracks = self.detector.update(stamp_ns, image, view, detections)
        if view is None:
            return Result(tracks, bearings=[], targets=[])
        return self.estimator.update(stamp_ns, tracks, view)

    def reset(self) -> None:
        self.detector.reset()
        self.estimator.reset()


class StateEstimator:
    """The stages after the detector. Several instances can process the same tracks."""

    def __init__(
        self, parameters: EstimatorParameters, noise_config: FilterNoiseConfig | None = None
    ) -> None:
        self.bearing_angle = BearingAngleStage(parameters, noise_config)
        self.mdsan = MdsanStage(parameters)

    def update(self, stamp_ns: int, tracks: list[Track], view: View) -> Result:
        """Measure and filter each track's bearing, then estimate its metric state."""
        bearings = self.bearing_angle.update(stamp_ns, tracks, view)
        observer_position_m = self.bearing_angle.observer_position_m
        targets = self.mdsan.update(stamp_ns, bearings, observer_position_m, view.pose.world_frame)
        return Result(tracks, bearings, targets, observer_position_m)

    def reset(self) -> None:
        self.bearing_angle.reset()
        self.mdsan.reset()


def _check_image_shape(image: Array, camera: Camera) -> None:
    expected_shape = (camera.height, camera.width, 3)
    if image.shape != expected_shape:
        raise FrameError(
            f"the image's shape is {image.shape}, but the camera's is {expected_shape}"
        )
