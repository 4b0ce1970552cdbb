"""The one score that confirms and deletes a track: the probability that it follows a drone."""

from dataclasses import dataclass, field

from scipy.special import logit

from mdsan_ros.detection.calibration import compute_drone_logit
from mdsan_ros.detection.detections import Appearance
from mdsan_ros.timestamps import to_seconds
from mdsan_ros.tracking.motion_evidence import MAX_MOTION_LLR, MotionEvidence

_TIME_CONSTANT_S = 1.5
_MAX_SAMPLE_INTERVAL_S = 0.3  # the first sample after a gap does not stand for the whole gap
_SCORE_LIMIT = 0.995
_UNCALIBRATED_MOTION_WEIGHT = 0.3


@dataclass
class MovingAverage:
    """A cumulative mean that becomes exponential in time."""

    value: float = 0.0
    count: int = 0
    updated_ns: int = 0

    def add_sample(self, stamp_ns: int, sample: float) -> None:
        interval_s = min(to_seconds(stamp_ns - self.updated_ns), _MAX_SAMPLE_INTERVAL_S)
        self.count, self.updated_ns = self.count + 1, stamp_ns
        self.value += max(1 / self.count, interval_s / _TIME_CONSTANT_S) * (sample - self.value)


@dataclass
class TrackScore:
    """A track's appearance and motion evidence.

    Appearance is averaged, not summed, because the same patch seen again is no new evidence.
    A detector other than the cascade gives one score per box, whose mean is used as it is.
    """

    detection_score: MovingAverage = field(default_factory=MovingAverage)
    verifier_logit: MovingAverage = field(default_factory=MovingAverage)
    yolo_logit: MovingAverage = field(default_factory=MovingAverage)
    motion: MotionEvidence = field(default_factory=MotionEvidence)
    size_px: float = 0.0  # the box's longer side

    def add_detection(self, stamp_ns: int, score: float, appearance: Appearance | None) -> None:
        self.detection_score.add_sample(stamp_ns, score)
        if appearance is not None:
            self.verifier_logit.add_sample(stamp_ns, appearance.verifier_logit)
            if appearance.yolo_logit is not None:
                self.yolo_logit.add_sample(stamp_ns, appearance.yolo_logit)

    @property
    def measurement_count(self) -> int:
        return self.detection_score.count

    @property
    def awaits_yolo(self) -> bool:
        """Whether the verifier has scored this track, but YOLO has not."""
        return self.verifier_logit.count > 0 and self.yolo_logit.count == 0

    @property
    def logit(self) -> float:
        return self._compute_logit(self.motion.llr)

    @property
    def max_logit(self) -> float:
        """The logit that this appearance would reach with the strongest motion evidence."""
        return self._compute_logit(MAX_MOTION_LLR if self.motion.updated_ns else 0.0)

    def _compute_logit(self, motion_llr: float) -> float:
        if self.verifier_logit.count:
            verifier_logit, yolo_logit = self.verifier_logit.value, self.yolo_logit.value
            return compute_drone_logit(verifier_logit, yolo_logit, motion_llr, self.size_px)
        score = min(max(self.detection_score.value, 1 - _SCORE_LIMIT), _SCORE_LIMIT)
        return float(logit(score)) + _UNCALIBRATED_MOTION_WEIGHT * motion_llr
