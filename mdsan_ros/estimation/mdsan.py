"""MDSAN inference: a crop encoder, a filter, then a temporal network over a sliding window."""

import numpy as np

from mdsan_ros.estimation.bearing import apply_box_correction
from mdsan_ros.estimation.motion_prior import MotionPrior
from mdsan_ros.estimation.sliding_window import (
    ATTRIBUTE_WIDTH,
    TIME_BIN_COUNT,
    WINDOW_CLASSES,
    EncodedCrop,
    WindowFeatures,
    get_variant,
)
from mdsan_ros.estimation.target_size import SizeEstimator
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_PX
from mdsan_ros.geometry.line_of_sight import compute_tangent_basis
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.observations import Bearing

_OBSOLETE_WIDTHS = (128, 6, 7)  # the inputs of release 0.2.0's temporal network
_SIGMA_RATIO_TIME_S = 0.5  # without crops, the covariance returns to the filter's at this rate


class MdsanModel:
    """The two networks. They are stateless, so all tracks and threads use one instance.

    Attributes:
        window_class: None for release 0.2.0's temporal network, which knows no ego-motion and is
            not run. The filter's state is then the output.
    """

    def __init__(self, model_directory: str, provider: str) -> None:
        self._encoder, self._temporal = (
            OnnxSession(get_model_path(model_directory, name), provider)
            for name in ("mdsan_encoder.onnx", "mdsan_temporal.onnx")
        )
        self.provider = self._encoder.provider
        self.window_class = WINDOW_CLASSES.get(get_variant(self._temporal.metadata))
        self._encoder.warm_up((1, CROP_PX, CROP_PX, 3))
        widths = self.window_class.WIDTHS if self.window_class else _OBSOLETE_WIDTHS
        self._temporal.warm_up(*((1, TIME_BIN_COUNT, width) for width in widths))

    def encode_crop(self, crop: Array) -> EncodedCrop:
        """Encode a (64, 64, 3) BGR crop. Release 0.2.0's encoder has no attributes."""
        embedding, correction, *attributes = (output[0] for output in self._encoder(crop[None]))
        return EncodedCrop(embedding, correction, *attributes or [np.zeros(ATTRIBUTE_WIDTH)])

    def estimate_state(self, features: WindowFeatures) -> tuple[Array, Array]:
        """Return the newest state (6,) in spans and world axes, and its sigmas (6,).

        The sigmas are along the columns of `features.world_from_state`.
        """
        corrections, log_sigmas = self._temporal(
            features.visual[None], features.physical[None], features.geometric[None]
        )
        state = features.world_from_state @ (features.prior + corrections[0, -1])
        return features.range_spans * state, features.range_spans * np.exp(log_sigmas[0])


class MdsanTrackEstimator:
    """One track's relative state in spans: the filter's, with the network's last correction."""

    def __init__(self, model: MdsanModel, size_estimator: SizeEstimator) -> None:
        self._model, self.size_estimator = model, size_estimator
        self._window = model.window_class() if model.window_class else None
        self._prior: MotionPrior | None = None
        self._correction = np.zeros(6)
        self._sigma_ratios = np.eye(6)  # maps the filter's errors to the network's

    def update(
        self, stamp_ns: int, elapsed_s: float, bearing: Bearing, observer_state: Array | None
    ) -> tuple[Array, Array]:
        """Return the state (6,) and its covariance (6, 6), which excludes the size's error.

        `observer_state` is the observer's continuous position and velocity (6,), or None.
        """
        measurement, crop, size = bearing.measurement, bearing.track.crop, self.size_estimator.size
        prior = self._prior
        if prior:
            prior.predict(elapsed_s, observer_state, size)
            self._correction[:3] += elapsed_s * self._correction[3:]
            decay = np.exp(-elapsed_s / _SIGMA_RATIO_TIME_S)
            self._sigma_ratios = decay * self._sigma_ratios + (1 - decay) * np.eye(6)

        if measurement and crop is not None:
            encoded = self._model.encode_crop(crop)
            position = apply_box_correction(measurement, encoded.correction)
            if prior:
                prior.filter.update(position, encoded.noise_scale)
            else:
                prior = self._prior = MotionPrior(position, observer_state, size)
            if self._window:
                features = self._window.add(stamp_ns, measurement, position, encoded, prior)
                self._run_network(features, prior)
            if observer_state is not None:
                self.size_estimator.update(stamp_ns, observer_state[:3], position)
        elif prior is None:
            return bearing.state, bearing.covariance
        elif measurement:
            prior.filter.update_direction(compute_tangent_basis(measurement.direction))
        covariance = self._sigma_ratios @ prior.filter.covariance @ self._sigma_ratios.T
        return prior.filter.state + self._correction, covariance

    def _run_network(self, features: WindowFeatures, prior: MotionPrior) -> None:
        """The output has the network's state and sigmas, and the filter's correlations."""
        state, sigmas = self._model.estimate_state(features)
        axes = features.world_from_state
        filter_sigmas = np.sqrt(np.diag(axes.T @ prior.filter.covariance @ axes))
        self._correction = state - prior.filter.state
        self._sigma_ratios = (axes * (sigmas / filter_sigmas)) @ axes.T
