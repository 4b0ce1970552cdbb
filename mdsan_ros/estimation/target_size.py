"""The target's size, which converts spans to meters: configured, assumed or estimated."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import (
    has_manifest,
    read_manifest_size_m,
    read_manifest_span_sigma,
)
from mdsan_ros.observations import SizeSource
from mdsan_ros.parameters import EstimatorParameters
from mdsan_ros.timestamps import SECOND_NS, to_seconds

# The defaults of `target_size_sigma`, as fractions of the size.
_CONFIGURED_LOG_SIGMA, _ADAPTED_LOG_SIGMA = 0.06, 0.02
# The encoder's steady error in an airframe's apparent span, which acts as an error in its size.
_GENERIC_SPAN_LOG_SIGMA, MIN_SPAN_LOG_SIGMA = 0.07, 0.03
_MAX_PRIOR_SIGMAS = 3.0  # a fit further than this from a given size is motion in step
# Without a given size, two sigmas cover a target with half of the observer's acceleration.
_IN_STEP_LOG_SIGMA = 0.3

_SAMPLE_PERIOD_NS = SECOND_NS // 11
_FIT_PERIOD_NS = SECOND_NS // 2
_MAX_WINDOW_NS = 12 * SECOND_NS
_MIN_WINDOW_S = 4.0
_MIN_SAMPLE_COUNT = 16

_LATERAL_SIGMA, _RADIAL_SIGMA = 0.015, 0.07  # of a relative position, as fractions of its range
_NOISE_CORRELATION_TIME_S = 1.0
# In those sigmas. Parallax is the observer's motion that the target's polynomial cannot explain.
_MIN_PARALLAX_BY_DEGREE = {1: 3.0, 2: 1.0}
_MAX_RMS_RESIDUAL = 1.2
_MAX_LOG_DIFFERENCE = 0.06  # between the sizes from the two degrees
_MIN_SIZE_M, _MAX_SIZE_M = 0.02, 20


@dataclass(frozen=True)
class SizeEstimate:
    """A log-normal distribution of the target's span."""

    meters: float
    log_sigma: float
    source: SizeSource

    @property
    def sigma_m(self) -> float:
        return self.meters * self.log_sigma

    def is_consistent_with(self, other: "SizeEstimate", max_sigmas: float = 2.0) -> bool:
        """Return whether the two estimates differ by less than `max_sigmas` combined sigmas."""
        log_difference = abs(math.log(self.meters / other.meters))
        return log_difference < max_sigmas * math.hypot(self.log_sigma, other.log_sigma)


ASSUMED_SIZE = SizeEstimate(0.4, 0.8, SizeSource.ASSUMED)  # two sigmas cover 0.08 to 2 m


def get_target_size_m(parameters: EstimatorParameters) -> float | None:
    """Return `target_size`, else the size that the models were adapted to, else None."""
    size_m = parameters.target_size
    if has_manifest(parameters.models):
        size_m = read_manifest_size_m(parameters.models, override_m=size_m)
    return size_m or None


def load_size_prior(parameters: EstimatorParameters, uses_network: bool = False) -> SizeEstimate:
    """Return the size before any observation. Adapted models narrow it if `uses_network`."""
    size_m = get_target_size_m(parameters)
    if size_m is None:
        return ASSUMED_SIZE
    model_directory = parameters.models if uses_network else ""
    default_log_sigma = (
        _ADAPTED_LOG_SIGMA if has_manifest(model_directory) else _CONFIGURED_LOG_SIGMA
    )
    size_log_sigma = parameters.target_size_sigma / size_m or default_log_sigma
    log_sigma = math.hypot(size_log_sigma, get_span_log_sigma(model_directory))
    return SizeEstimate(size_m, log_sigma, SizeSource.GIVEN)


def get_span_log_sigma(model_directory: str) -> float:
    """Return the encoder's steady range error: as `adapt` measured it, or else the generic one."""
    measured = has_manifest(model_directory) and read_manifest_span_sigma(model_directory)
    return measured or _GENERIC_SPAN_LOG_SIGMA


class SizeEstimator:
    """Estimates one target's size from the parallax of the observer's own motion.

    A target with `k` times the observer's acceleration looks exactly like an unaccelerated one of
    `1 / (1 - k)` times its size. So a fit is only a hypothesis: it cannot overrule a given size,
    and the sigma covers the alternative.
    """

    def __init__(self, prior: SizeEstimate) -> None:
        self.size = self._prior = prior
        self._best_fit: SizeEstimate | None = None
        self._stamps_ns: deque[int] = deque()
        self._samples: deque[Array] = deque()
        self._last_fit_ns = 0

    def update(self, stamp_ns: int, observer_position_m: Array, position_in_spans: Array) -> None:
        """Add the observer's world position (3,) and the target's relative position (3,)."""
        stamps_ns = self._stamps_ns
        if stamps_ns and stamp_ns - stamps_ns[-1] < _SAMPLE_PERIOD_NS:
            return
        stamps_ns.append(stamp_ns)
        self._samples.append(np.concatenate([observer_position_m, position_in_spans]))
        while stamp_ns - stamps_ns[0] > _MAX_WINDOW_NS:
            stamps_ns.popleft()
            self._samples.popleft()

        window_s = to_seconds(stamp_ns - stamps_ns[0])
        has_enough_data = window_s >= _MIN_WINDOW_S and len(stamps_ns) >= _MIN_SAMPLE_COUNT
        if has_enough_data and stamp_ns - self._last_fit_ns >= _FIT_PERIOD_NS:
            self._last_fit_ns = stamp_ns
            times_s = (np.array(stamps_ns) - stamp_ns) / SECOND_NS
            if fit := fit_size(times_s, *np.hsplit(np.array(self._samples), 2)):
                self._merge_fit(fit)

    def _merge_fit(self, fit: SizeEstimate) -> None:
        # Overlapping windows have correlated errors, so the best fit is used instead of a mean.
        best, prior = self._best_fit, self._prior
        if not fit.is_consistent_with(prior, _MAX_PRIOR_SIGMAS):
            return
        if best and fit.log_sigma > 1.1 * best.log_sigma and fit.is_consistent_with(best):
            return
        self._best_fit = fit
        log_difference = math.log(fit.meters / prior.meters)
        prior_variance = prior.log_sigma**2 + log_difference**2  # the prior has heavy tails
        weight = prior_variance / (prior_variance + fit.log_sigma**2)
        log_change = weight * log_difference
        # The apparent span also changes with the viewpoint, which no size corrects.
        log_sigma = math.hypot(fit.log_sigma * math.sqrt(weight), MIN_SPAN_LOG_SIGMA)
        if prior.source == SizeSource.ASSUMED:
            log_sigma = max(log_sigma, _IN_STEP_LOG_SIGMA)
        else:
            log_sigma = max(log_sigma, min(abs(log_change) / 2, _IN_STEP_LOG_SIGMA))
        self.size = SizeEstimate(prior.meters * math.exp(log_change), log_sigma, SizeSource.LEARNED)


def fit_size(
    times_s: Array, observer_positions_m: Array, positions_in_spans: Array
) -> SizeEstimate | None:
    """Fit `observer + size × relative position = a polynomial in time` to (n, 3) positions.

    Returns None unless the observer's acceleration explains nearly all of the apparent motion, and
    a constant-velocity and a constant-acceleration target give the same size.
    """
    ranges = np.linalg.norm(positions_in_spans, axis=1)[:, None, None]
    radial = positions_in_spans[:, :, None] * positions_in_spans[:, None] / ranges**2
    whitening = (radial / _RADIAL_SIGMA + (np.eye(3) - radial) / _LATERAL_SIGMA) / ranges
    centered_positions_m = observer_positions_m - observer_positions_m.mean(axis=0)
    relative_path = (whitening @ positions_in_spans[..., None]).ravel()
    observer_path = (whitening @ centered_positions_m[..., None]).ravel()
    independent_sample_count = 3 * np.ptp(times_s) / _NOISE_CORRELATION_TIME_S

    fits = []
    for degree, min_parallax in _MIN_PARALLAX_BY_DEGREE.items():
        powers = np.vander(times_s - times_s.mean(), degree + 1)
        design = np.einsum("nij,nk->nijk", whitening, powers).reshape(len(relative_path), -1)
        basis = np.linalg.qr(design)[0]
        observer, relative = (
            path - basis @ (basis.T @ path) for path in (observer_path, relative_path)
        )
        # The noise is in the relative positions, so they are the dependent variable.
        spans_per_meter = -float(observer @ relative) / max(float(observer @ observer), 1e-12)
        parallax = spans_per_meter * float(np.sqrt(np.mean(observer**2)))
        rms_residual = float(np.sqrt(np.mean((relative + spans_per_meter * observer) ** 2)))
        if parallax < min_parallax or rms_residual > _MAX_RMS_RESIDUAL:
            return None
        log_sigma = 0.01 + max(rms_residual, 0.5) / (parallax * math.sqrt(independent_sample_count))
        fits.append(SizeEstimate(1 / spans_per_meter, log_sigma, SizeSource.LEARNED))

    linear, quadratic = fits
    fits_agree = abs(math.log(linear.meters / quadratic.meters)) < _MAX_LOG_DIFFERENCE
    return linear if fits_agree and _MIN_SIZE_M < linear.meters < _MAX_SIZE_M else None
