"""The filter whose state the temporal network corrects, as inference and training both run it."""

import numpy as np

from mdsan_ros.estimation.imm import ImmFilter
from mdsan_ros.estimation.target_size import SizeEstimate
from mdsan_ros.geometry.arrays import Array


class MotionPrior:
    """One track's IMM filter, driven by the observer's motion where that is known.

    Attributes:
        ego_state: The observer's position and velocity (6,) in spans, from an arbitrary origin.
            Without a position it keeps its velocity, so all acceleration counts as the target's.
        ego_log_sigma: The relative error of that velocity's scale, which is 1 without a position.
    """

    def __init__(self, position: Array, observer_state: Array | None, size: SizeEstimate) -> None:
        """Start at a relative position (3,) in spans, with the target at rest in the world.

        `observer_state` is the continuous position and velocity (6,) in meters, or None.
        """
        self._observer_state, self.ego_state = observer_state, np.zeros(6)
        self.ego_log_sigma = 1.0 if observer_state is None else size.log_sigma
        if observer_state is not None:
            self.ego_state[3:] = observer_state[3:] / size.meters
        self.filter = ImmFilter(position, -self.ego_state[3:])

    def predict(self, elapsed_s: float, observer_state: Array | None, size: SizeEstimate) -> None:
        previous, self._observer_state = self._observer_state, observer_state
        self.ego_log_sigma = 1.0 if observer_state is None else size.log_sigma
        ego_input = np.zeros(6)
        if previous is not None and observer_state is not None:
            ego_input = (observer_state - previous) / size.meters
            ego_input[:3] -= elapsed_s * previous[3:] / size.meters
        self.filter.predict(elapsed_s, ego_input)
        self.ego_state = (
            self.ego_state + ego_input + np.append(elapsed_s * self.ego_state[3:], [0] * 3)
        )
