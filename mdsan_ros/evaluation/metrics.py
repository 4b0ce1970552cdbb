"""Error metrics of one estimator's states against the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.tables import STATE_COLUMNS

# The paper's intervals, as [start, stop) in frames since a flight's first estimate.
FRAME_INTERVALS = {"0-20": (0, 21), "21-40": (21, 41), "41-100": (41, 101), "later": (101, np.inf)}


@dataclass(frozen=True)
class StateSeries:
    """True and estimated states, one row per frame, with NaN where either is unavailable.

    A state is the target's position (m) and velocity (m/s) relative to the camera, in world axes.
    """

    times_s: Array  # (n,)
    truth: Array  # (n, 6)
    estimate: Array  # (n, 6)
    sigma: Array  # (n, 6), the estimate's standard deviations
    false_track_count: int  # summed over the frames that have ground truth
    flight_starts: tuple[int, ...] = (0,)  # the first row of each flight

    @property
    def position_error_m(self) -> Array:
        """The Euclidean position error, shape (n,)."""
        return np.linalg.norm((self.estimate - self.truth)[:, :3], axis=1)

    @property
    def velocity_error_mps(self) -> Array:
        """The Euclidean velocity error, shape (n,)."""
        return np.linalg.norm((self.estimate - self.truth)[:, 3:], axis=1)


@dataclass(frozen=True)
class ErrorStatistics:
    """Errors over the frames that have both an estimate and ground truth; None without any."""

    ade_m: float | None  # mean position error
    ave_mps: float | None  # mean velocity error
    d_rmse_m: float | None  # root mean square position error


@dataclass(frozen=True)
class Metrics(ErrorStatistics):
    """One estimator's entry in metrics.json. The field names are its keys."""

    frames_with_truth: int
    coverage: float  # the fraction of those frames that have an estimate
    false_tracks_per_frame: float
    within_2_sigma: dict[str, float | None]  # fraction of the errors, by state component
    intervals: dict[str, ErrorStatistics]  # by the keys of FRAME_INTERVALS


def concatenate_series(flights: Sequence[StateSeries]) -> StateSeries:
    """Pool single-flight series, so that every frame has the same weight in the metrics."""
    offsets = np.cumsum([0, *(len(flight.times_s) for flight in flights)])
    return StateSeries(
        times_s=np.concatenate([flight.times_s for flight in flights]),
        truth=np.concatenate([flight.truth for flight in flights]),
        estimate=np.concatenate([flight.estimate for flight in flights]),
        sigma=np.concatenate([flight.sigma for flight in flights]),
        false_track_count=sum(flight.false_track_count for flight in flights),
        flight_starts=tuple(
            int(offset) + start
            for offset, flight in zip(offsets, flights, strict=False)
            for start in flight.flight_starts
        ),
    )


def compute_metrics(series: StateSeries) -> Metrics:
    """Return the metrics of a series that has at least one frame with ground truth."""
    position_error_m, velocity_error_mps = series.position_error_m, series.velocity_error_mps
    truth_count = int(np.isfinite(series.truth[:, 0]).sum())
    is_covered = np.isfinite(position_error_m)
    frames_since_first_estimate = np.concatenate(
        [
            np.arange(len(mask)) - mask.argmax()
            for mask in np.split(is_covered, series.flight_starts[1:])
        ]
    )

    def compute_statistics(start: int, stop: float) -> ErrorStatistics:
        rows = (start <= frames_since_first_estimate) & (frames_since_first_estimate < stop)
        mean_square = _compute_finite_mean(position_error_m[rows] ** 2)
        return ErrorStatistics(
            ade_m=_compute_finite_mean(position_error_m[rows]),
            ave_mps=_compute_finite_mean(velocity_error_mps[rows]),
            d_rmse_m=None if mean_square is None else mean_square**0.5,
        )

    z_scores = np.abs(series.estimate - series.truth) / series.sigma
    is_within_2_sigma = np.where(np.isfinite(z_scores), z_scores <= 2, np.nan)
    return Metrics(
        **vars(compute_statistics(0, np.inf)),
        frames_with_truth=truth_count,
        coverage=int(is_covered.sum()) / truth_count,
        false_tracks_per_frame=series.false_track_count / truth_count,
        within_2_sigma={
            component: _compute_finite_mean(column)
            for component, column in zip(STATE_COLUMNS, is_within_2_sigma.T, strict=True)
        },
        intervals={name: compute_statistics(*bounds) for name, bounds in FRAME_INTERVALS.items()},
    )


def _compute_finite_mean(values: Array) -> float | None:
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean()) if len(finite_values) else None
