"""Network outputs of earlier frames, cached so that the backbones run once per frame."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.optical_flow import OpticalFlow
from mdsan_ros.timestamps import to_nanoseconds

REFERENCE_AGES_S = (0.2, 0.4, 0.6)  # the paper's frames t-3, t-6 and t-9, at 15 Hz
NO_REFERENCE = -1

_REFERENCE_AGES_NS = [to_nanoseconds(age_s) for age_s in REFERENCE_AGES_S]
_AGE_TOLERANCE_NS = to_nanoseconds(0.1)
_MAX_AGE_NS = _REFERENCE_AGES_NS[-1] + _AGE_TOLERANCE_NS
_MIN_INTERVAL_NS = to_nanoseconds(0.01)  # between cached tokens, which bounds their number
_SCENE_CUT_RESIDUAL = 0.08  # a larger mean flow residual means that two frames are unrelated


class TemporalInputs(NamedTuple):
    """The network's inputs that depend on earlier frames, in its order, with no batch axis."""

    flow: Array  # (3, rows, columns); see OpticalFlow.compute_flow
    previous_logits: Array  # (class_count, rows, columns)
    reference_tokens: Array  # (reference_count, token_count, channel_count)
    history_mask: Array  # true for each reference that exists, and last for previous_logits


def select_reference_indices(stamps_ns: Sequence[int], current_stamp_ns: int) -> list[int]:
    """Return the index of the stamp nearest to each of `REFERENCE_AGES_S`.

    The index is `NO_REFERENCE` where no stamp is within 0.1 s of that age.
    """
    ages_ns = [current_stamp_ns - stamp_ns for stamp_ns in stamps_ns]
    age_errors_ns = np.abs(np.subtract.outer(_REFERENCE_AGES_NS, ages_ns))
    return [
        int(errors_ns.argmin()) if (errors_ns <= _AGE_TOLERANCE_NS).any() else NO_REFERENCE
        for errors_ns in age_errors_ns
    ]


class TemporalCache:
    """Hold the tokens of recent frames and the logits of the previous frame."""

    def __init__(self, input_shapes: Mapping[str, Sequence[int]]) -> None:
        """`input_shapes` maps the network's input names to shapes with a batch axis."""
        self._zeros = TemporalInputs(
            *(np.zeros(input_shapes[name][1:], np.float32) for name in TemporalInputs._fields)
        )
        self._optical_flow = OpticalFlow()
        self._stamps_ns: deque[int] = deque()
        self._tokens: deque[Array] = deque()
        self._previous_flow_input = self._previous_logits = np.zeros(0)

    def clear(self) -> None:
        """Discard all cached frames."""
        self._stamps_ns.clear()
        self._tokens.clear()

    def get_inputs(self, stamp_ns: int, flow_input: Array) -> TemporalInputs:
        """Return the temporal inputs of a new frame, after evicting frames that no longer apply."""
        while self._stamps_ns and stamp_ns - self._stamps_ns[0] > _MAX_AGE_NS:
            self._stamps_ns.popleft()
            self._tokens.popleft()
        if not self._tokens:
            return self._zeros
        flow = self._optical_flow.compute_flow(flow_input, self._previous_flow_input)
        if flow[2].mean() > _SCENE_CUT_RESIDUAL:
            self.clear()
            return self._zeros
        indices = select_reference_indices(self._stamps_ns, stamp_ns)
        zero_tokens = self._zeros.reference_tokens[0]
        tokens = [zero_tokens if i == NO_REFERENCE else self._tokens[i] for i in indices]
        history_mask = np.array([*(index != NO_REFERENCE for index in indices), True])
        return TemporalInputs(flow, self._previous_logits, np.stack(tokens), history_mask)

    def add_frame(self, stamp_ns: int, flow_input: Array, logits: Array, tokens: Array) -> None:
        """Cache the network's outputs for the frame at `stamp_ns`."""
        self._previous_flow_input, self._previous_logits = flow_input, logits
        if not self._stamps_ns or stamp_ns - self._stamps_ns[-1] >= _MIN_INTERVAL_NS:
            self._stamps_ns.append(stamp_ns)
            self._tokens.append(tokens)
