"""The tracker's internal record of one target. `observations.Track` is its published form."""

from dataclasses import dataclass, field
from enum import Enum, auto

from mdsan_ros.detection.detections import Appearance
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.timestamps import to_seconds
from mdsan_ros.tracking.box_filter import BoxFilter
from mdsan_ros.tracking.occlusion import OcclusionDetector
from mdsan_ros.tracking.track_score import TrackScore


class TrackState(Enum):
    """`lifecycle.TrackLifecycle` decides the transitions."""

    TENTATIVE = auto()  # measured on each frame, but not published
    CONFIRMED = auto()  # published with an id; coasts on frames without a measurement
    DELETED = auto()


@dataclass(eq=False)
class Tracklet:
    """One target's box filter, state and score."""

    filter: BoxFilter
    created_ns: int
    last_measured_ns: int
    state: TrackState = TrackState.TENTATIVE
    id: int = 0  # assigned on the first confirmation
    score: TrackScore = field(default_factory=TrackScore)
    measured_box: Array | None = None  # in the current frame
    occlusion: OcclusionDetector = field(default_factory=OcclusionDetector)
    is_occluded: bool = False  # partly, in the last measurement
    yolo_size_px: float = 0.0  # when YOLO last measured it
    miss_count: int = 0  # consecutive frames without a measurement

    @classmethod
    def from_box(cls, box: Array, stamp_ns: int) -> "Tracklet":
        """Start a tentative tracklet on a (4,) box."""
        return cls(BoxFilter(box), created_ns=stamp_ns, last_measured_ns=stamp_ns)

    @property
    def is_confirmed(self) -> bool:
        return self.state is TrackState.CONFIRMED

    @property
    def is_measured(self) -> bool:
        return self.measured_box is not None

    @property
    def is_coasting(self) -> bool:
        return self.is_confirmed and not self.is_measured

    def get_coast_time_s(self, stamp_ns: int) -> float:
        """Return the time from the last measurement to `stamp_ns`."""
        return to_seconds(stamp_ns - self.last_measured_ns)

    def predict(self, elapsed_s: float, ego_motion_noise_px: float) -> None:
        """Advance to a new frame, which has no measurement yet."""
        self.filter.predict(elapsed_s, ego_motion_noise_px)
        self.measured_box, self.miss_count = None, self.miss_count + 1

    def correct(
        self, box: Array, score: float, stamp_ns: int, appearance: Appearance | None = None
    ) -> None:
        """Fuse this frame's (4,) box. The first one replaces the search candidate's size."""
        self.filter.correct(box, replace_size=self.score.measurement_count == 0)
        self.score.size_px = self.filter.size_px
        self.score.add_detection(stamp_ns, float(score), appearance)
        if appearance is not None:
            has_shrunk = self.occlusion.update(box, self.get_coast_time_s(stamp_ns))
            self.is_occluded = has_shrunk or appearance.is_occluded
        self.measured_box, self.last_measured_ns, self.miss_count = box.copy(), stamp_ns, 0
        if appearance is not None and appearance.yolo_logit is not None:
            self.filter.box[2:] = box[2:]
            self.yolo_size_px = self.filter.size_px
