"""The temporal network's inputs: the recent observations of one track."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdsan_ros.estimation.baselines import DynamicBearingAngleFilter
from mdsan_ros.estimation.bearing import APPARENT_SPAN
from mdsan_ros.estimation.kalman import FilterNoiseConfig, RelativeFilter
from mdsan_ros.estimation.motion_prior import MotionPrior
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.line_of_sight import compute_line_of_sight_frame
from mdsan_ros.observations import BearingMeasurement
from mdsan_ros.timestamps import SECOND_NS, to_seconds

TIME_BIN_COUNT = 10
TIME_BIN_S = 0.1
POOLED_STEP_S = 2 * TIME_BIN_S  # the network pools pairs of bins
VISUAL_WIDTH, PHYSICAL_WIDTH, GEOMETRIC_WIDTH = 128, 16, 15  # features per bin
ATTRIBUTE_WIDTH = 6
FORMAT_VERSION = "2"  # of the features, in the temporal network's metadata

# Rounds to the nearest bin. The extra 0.03 keeps a 20 or 60 Hz camera's frames off the bin edges.
_BIN_ROUNDING_OFFSET = 0.53
# These bring each feature to a magnitude of about 1.
_RESIDUAL_GAIN = 20.0
_VELOCITY_GAIN, _THRUST_GAIN = 10.0, 5.0
_REFERENCE_SIGMA = 0.02
_REFERENCE_RANGE_SPANS = 15
_PAPER_UNIT_SPANS = 10.0
_MAX_FEATURE_MAGNITUDE = 8


class EncodedCrop(NamedTuple):
    """The encoder's outputs for one crop."""

    embedding: Array  # (128,)
    correction: Array  # (3,): see `apply_box_correction`
    attributes: Array  # (6,): the log error scale of each correction, then the thrust axis

    @property
    def noise_scale(self) -> float:
        """The predicted error of the range, relative to that of a clear crop."""
        return float(np.clip(np.exp(self.attributes[0]), 0.4, 4))


@dataclass(frozen=True)
class WindowFeatures:
    """Network inputs, oldest bin first, in line-of-sight axes and in units of `range_spans`."""

    visual: Array  # (10, 128)
    physical: Array  # (10, 16), or (10, 6) in the paper's variant
    geometric: Array  # (10, 15), or (10, 4) in the paper's variant
    prior: Array  # (6,): the position and velocity that the network corrects
    world_from_line_of_sight: Array  # (3, 3)
    range_spans: float

    @property
    def world_from_state(self) -> Array:
        """The (6, 6) rotation of a position and a velocity to world axes."""
        rotation = np.zeros((6, 6))
        rotation[:3, :3] = rotation[3:, 3:] = self.world_from_line_of_sight
        return rotation


class SlidingWindow:
    """The last second, averaged into time bins. It is invariant to scale and heading."""

    WIDTHS = (VISUAL_WIDTH, PHYSICAL_WIDTH, GEOMETRIC_WIDTH)
    step_ages_s = POOLED_STEP_S * np.arange(TIME_BIN_COUNT // 2)[::-1]

    def __init__(self) -> None:
        self._stamps_ns: deque[int] = deque()
        self._rows: deque[Array] = deque()

    def add(
        self,
        stamp_ns: int,
        measurement: BearingMeasurement,
        position: Array,
        encoded: EncodedCrop,
        prior: MotionPrior,
    ) -> WindowFeatures:
        """Add an observation, and return the window that ends with it.

        Args:
            position: The encoder's relative position (3,), in spans and world axes.
            prior: Already corrected with `position`.
        """
        state, ego_state = prior.filter.state, prior.ego_state
        world_state = state + ego_state
        # The encoder gives the thrust axis along the image's right and down, and the ray.
        image_axes = measurement.crop_axes / np.linalg.norm(measurement.crop_axes, axis=1)[:, None]
        thrust_axis = encoded.attributes[3:] @ np.vstack([image_axes, measurement.direction])
        vectors = [position + ego_state[:3], world_state, ego_state[3:], thrust_axis - (0, 0, 1)]
        self._stamps_ns.append(stamp_ns)
        self._rows.append(np.concatenate([*vectors, encoded.attributes[:3], encoded.embedding]))
        while stamp_ns - self._stamps_ns[0] >= (TIME_BIN_COUNT - 0.5) * TIME_BIN_S * SECOND_NS:
            self._stamps_ns.popleft()
            self._rows.popleft()
        rows, ages_s, counts = self._average_bins(stamp_ns)

        range_spans = float(np.sqrt(position @ position))
        axes = compute_line_of_sight_frame(position / range_spans, measurement.crop_axes[0])
        to_ranges = axes / range_spans
        measured, filtered, velocities, ego_velocities, tilts = (
            rows[:, :15].reshape(TIME_BIN_COUNT, 5, 3).swapaxes(0, 1)
        )
        # Residuals from a straight line in the world are small, whatever the observer does.
        line = world_state[:3] - ages_s * world_state[3:]
        variances = [
            np.sum(to_ranges * (prior.filter.covariance[block, block] @ to_ranges), axis=0)
            for block in (slice(0, 3), slice(3, 6))
        ]
        log_sigmas = np.log(np.concatenate(variances)[2:] / _REFERENCE_SIGMA**2) / 2
        physical = np.hstack(
            [
                _RESIDUAL_GAIN * (filtered - line) @ to_ranges,
                _VELOCITY_GAIN * (velocities - world_state[3:]) @ to_ranges,
                np.arcsinh(_VELOCITY_GAIN * velocities @ to_ranges),
                np.arcsinh(_VELOCITY_GAIN * ego_velocities @ to_ranges) / 2,
                np.tile(log_sigmas, (TIME_BIN_COUNT, 1)),
            ]
        )
        context = [
            np.log(range_spans / _REFERENCE_RANGE_SPANS),
            axes[2, 2],  # the sine of the ray's elevation
            np.log(prior.ego_log_sigma) / 2 + 1,
            prior.ego_log_sigma == 1,
        ]
        geometric = np.hstack(
            [
                _RESIDUAL_GAIN * (measured - line) @ to_ranges,
                _THRUST_GAIN * tilts @ axes,
                rows[:, 15:18],
                ages_s,
                counts**0.5,
                np.tile(context, (TIME_BIN_COUNT, 1)),
            ]
        )
        is_filled, limit = counts > 0, _MAX_FEATURE_MAGNITUDE
        return WindowFeatures(
            visual=rows[:, 18:],
            physical=np.clip(physical * is_filled, -limit, limit),
            geometric=np.clip(geometric * is_filled, -limit, limit),
            prior=(state.reshape(2, 3) @ to_ranges).ravel(),
            world_from_line_of_sight=axes,
            range_spans=range_spans,
        )

    def _average_bins(self, stamp_ns: int) -> tuple[Array, Array, Array]:
        """Return each bin's mean row, mean age (10, 1) in seconds, and frame count (10, 1)."""
        ages_s = (stamp_ns - np.array(self._stamps_ns)) / SECOND_NS
        ages_in_bins = (ages_s / TIME_BIN_S + _BIN_ROUNDING_OFFSET).astype(int)
        bin_indices = np.maximum(TIME_BIN_COUNT - 1 - ages_in_bins, 0)
        is_member = bin_indices == np.arange(TIME_BIN_COUNT)[:, None]
        counts = is_member.sum(axis=1, keepdims=True)
        weights = is_member / np.maximum(counts, 1)
        return weights @ np.array(self._rows), (weights @ ages_s)[:, None], counts


class PaperWindow:
    """The published variant, as a baseline: the last ten frames, in world axes, with no prior.

    Lengths are in spans, which for the paper's single airframe is equivalent to meters.
    """

    WIDTHS = (VISUAL_WIDTH, 6, 4)

    def __init__(self) -> None:
        self._stamps_ns: deque[int] = deque(maxlen=TIME_BIN_COUNT)
        self._rows: deque[Array] = deque(maxlen=TIME_BIN_COUNT)
        self._filter: DynamicBearingAngleFilter | None = None

    @property
    def step_ages_s(self) -> Array:
        return (self._stamps_ns[-1] - np.array(self._stamps_ns)[1::2]) / SECOND_NS

    def add(
        self,
        stamp_ns: int,
        measurement: BearingMeasurement,
        position: Array,
        encoded: EncodedCrop,
        prior: MotionPrior,
    ) -> WindowFeatures:
        """As `SlidingWindow.add`, but its own filter replaces `position` and `prior`."""
        direction, angle = measurement.direction, measurement.angle / APPARENT_SPAN
        state = self._update_filter(stamp_ns, direction, angle) / _PAPER_UNIT_SPANS
        row = np.concatenate([encoded.embedding, state, direction, [angle * _PAPER_UNIT_SPANS]])
        copy_count = 1 if self._rows else TIME_BIN_COUNT  # the first frame pads the window
        self._stamps_ns += [stamp_ns] * copy_count
        self._rows += [row] * copy_count
        visual, physical, geometric = np.hsplit(np.array(self._rows), np.cumsum(self.WIDTHS[:2]))
        return WindowFeatures(
            visual, physical, geometric, np.zeros(6), np.eye(3), _PAPER_UNIT_SPANS
        )

    def _update_filter(self, stamp_ns: int, direction: Array, angle: float) -> Array:
        """Return the state (6,) of a filter whose observer is fixed and whose size is one span."""
        if self._filter:
            self._filter.predict(to_seconds(stamp_ns - self._stamps_ns[-1]))
            self._filter.update(np.zeros(3), direction, angle)
        else:
            initial = RelativeFilter.from_position(direction / angle)
            noise_config = FilterNoiseConfig(
                direction_sigma=0.003,
                angle_sigma=0.07 * angle,
                acceleration_density=RelativeFilter.ACCELERATION_DENSITY,
            )
            self._filter = DynamicBearingAngleFilter(
                np.append(initial.state, 1), np.pad(initial.covariance, (0, 1)), noise_config
            )
        return self._filter.state[:6]


# By the `variant` in the temporal network's metadata.
WINDOW_CLASSES: dict[str, type[SlidingWindow] | type[PaperWindow]] = {
    "ours": SlidingWindow,
    "paper": PaperWindow,
}


def get_variant(metadata: Mapping[str, str]) -> str:
    """Return a temporal network's key in `WINDOW_CLASSES`, or "" if its features are obsolete."""
    variant = metadata.get("variant", "ours")
    return variant if variant == "paper" or metadata.get("format_version") == FORMAT_VERSION else ""
