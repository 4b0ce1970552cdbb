"""The logistic models that turn the cascade's evidence into the probability of a drone.

`benchmarks/calibrate_scores.py` fits the weights on validation clips and images.
"""

import math
from typing import NamedTuple


class ScoreWeights(NamedTuple):
    """Coefficients of the verifier's logit, YOLO's logit and the motion's log-likelihood ratio."""

    verifier: float
    yolo: float
    motion: float
    bias: float

    def compute_logit(self, verifier_logit: float, yolo_logit: float, motion_llr: float) -> float:
        appearance = self.verifier * verifier_logit + self.yolo * yolo_logit
        return appearance + self.motion * motion_llr + self.bias


TRACK_WEIGHTS = ScoreWeights(verifier=1.02, yolo=1.09, motion=0.97, bias=-1.57)
IMAGE_WEIGHTS = ScoreWeights(verifier=0.86, yolo=0.22, motion=0.0, bias=-2.44)

# A distant bird or aircraft moves as a drone does, and differs from one in a few pixels. So below
# the larger size the verifier's logit must pass a threshold, which is highest at the smaller size.
_UNRESOLVED_SIZE_PX, _RESOLVED_SIZE_PX = 10.0, 24.0
_UNRESOLVED_MIN_LOGIT = 3.6
_DISTRACTOR_SLOPE = 3.0


def compute_drone_logit(
    verifier_logit: float, yolo_logit: float, motion_llr: float, size_px: float
) -> float:
    """Return the logit of a drone against the likelier of fixed clutter and a bird or aircraft."""
    logit = TRACK_WEIGHTS.compute_logit(verifier_logit, yolo_logit, motion_llr)
    if size_px >= _RESOLVED_SIZE_PX:
        return logit
    max_ratio = _RESOLVED_SIZE_PX / _UNRESOLVED_SIZE_PX
    min_logit = _UNRESOLVED_MIN_LOGIT * min(math.log(_RESOLVED_SIZE_PX / size_px, max_ratio), 1)
    return min(logit, _DISTRACTOR_SLOPE * (verifier_logit - min_logit))
