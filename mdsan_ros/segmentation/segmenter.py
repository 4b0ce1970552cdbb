"""The segmentation stage: RGB and thermal images in, a class id for each pixel out."""

from dataclasses import dataclass

import cv2
import numpy as np

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import get_segmentation_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.labels import compute_labels
from mdsan_ros.segmentation.metadata import ModelMetadata
from mdsan_ros.segmentation.optical_flow import make_flow_input
from mdsan_ros.segmentation.registration import ThermalRegistration
from mdsan_ros.segmentation.resizing import Size, get_image_size, resize_image
from mdsan_ros.segmentation.sensor_monitor import SensorMonitor, SensorStatus
from mdsan_ros.segmentation.temporal_cache import TemporalCache
from mdsan_ros.segmentation.thermal_normalization import ThermalNormalizer, to_single_channel
from mdsan_ros.validation import check_bgr_image, check_stamp

CAMERAS = ("RGB", "thermal")


@dataclass(frozen=True)
class Segmentation:
    """The result for one frame."""

    labels: Array  # class ids, uint8, with the RGB image's height and width
    display_image: Array  # BGR: the RGB image, or the registered thermal image if RGB is unusable
    sensor_status: dict[str, SensorStatus]  # for each of CAMERAS

    @property
    def warning(self) -> str:
        """A description of the failed cameras. It is empty if both are OK."""
        statuses = self.sensor_status
        working = [camera for camera in CAMERAS if statuses[camera] is SensorStatus.OK]
        failures = " and ".join(
            f"{camera} is {statuses[camera].value}" for camera in CAMERAS if camera not in working
        )
        return f"{failures}: segmenting from {working[0]} alone" if len(working) == 1 else failures


class Segmenter:
    """Run MSTF-Net on a stream, with both cameras or with whichever one works."""

    def __init__(self, parameters: Parameters) -> None:
        path = get_segmentation_model_path(parameters.models)
        self._network = OnnxSession(path, parameters.provider, threads=parameters.threads)
        self._metadata = ModelMetadata.from_properties(self._network.metadata, path)
        self._network.warm_up(*map(tuple, self._network.shapes.values()))
        self._registration = ThermalRegistration(parameters.thermal_homography, self._metadata.size)
        self._temporal_cache = TemporalCache(self._network.shapes)
        self._rgb_size: Size | None = None  # of the last RGB image
        self.classes = self._metadata.classes
        self.provider = self._network.provider
        self.reset()

    def reset(self) -> None:
        """Discard all history, so that the next frame is segmented as a single image."""
        self._temporal_cache.clear()
        self._sensor_monitor = SensorMonitor()
        self._thermal_normalizer = ThermalNormalizer(self._metadata.thermal_normalization)
        self._last_stamp_ns = 0

    def update(self, stamp_ns: int, bgr: Array | None, thermal: Array | None) -> Segmentation:
        """Segment one frame. A stamp that is not later than the previous one resets the stream.

        Args:
            bgr: Shape (height, width, 3), uint8, or None if there is no RGB image.
            thermal: White-hot, of any size, bit depth and unit, or None if there is none.

        Raises:
            FrameError: `bgr` has the wrong shape or type, or neither image is usable.
        """
        check_stamp(stamp_ns)
        if bgr is not None:
            check_bgr_image("bgr", bgr)
            self._rgb_size = get_image_size(bgr)
        if stamp_ns <= self._last_stamp_ns:
            self.reset()
        self._last_stamp_ns = stamp_ns
        resized_bgr = None if bgr is None else resize_image(bgr, self._metadata.size)
        thermal = None if thermal is None else to_single_channel(thermal)
        statuses = self._sensor_monitor.update(stamp_ns, resized_bgr, thermal)
        use_rgb, use_thermal = _select_cameras(*statuses)

        bgr_input, thermal_input, valid_mask = self._make_inputs(
            stamp_ns, resized_bgr if use_rgb else None, thermal if use_thermal else None
        )
        logits = self._compute_logits(stamp_ns, bgr_input, thermal_input, valid_mask)
        if bgr is not None and use_rgb:
            display_image = bgr
        else:
            display_image = cv2.cvtColor(thermal_input, cv2.COLOR_GRAY2BGR)
        # Until the first RGB image arrives, the labels have the thermal image's size.
        label_size = self._rgb_size or get_image_size(display_image if thermal is None else thermal)
        labels = compute_labels(logits, label_size)
        return Segmentation(labels, display_image, dict(zip(CAMERAS, statuses, strict=True)))

    def _make_inputs(
        self, stamp_ns: int, resized_bgr: Array | None, thermal: Array | None
    ) -> tuple[Array, Array, Array]:
        """Return the network's `bgr`, `thermal` and `valid_mask`. None becomes masked zeros."""
        width, height = self._metadata.size
        valid_mask = np.zeros(self._network.shapes["valid_mask"][1:], np.float32)
        if resized_bgr is None:
            resized_bgr = np.zeros((height, width, 3), np.uint8)
        else:
            valid_mask[0] = 1
        if thermal is None:
            thermal = np.zeros((height, width), np.uint8)
        else:
            normalized = self._thermal_normalizer.update(stamp_ns, thermal)
            thermal, valid_mask[1] = self._registration.register_image(normalized, self._rgb_size)
        return resized_bgr, thermal, valid_mask

    def _compute_logits(
        self, stamp_ns: int, bgr: Array, thermal: Array, valid_mask: Array
    ) -> Array:
        flow_input = make_flow_input(bgr, thermal, valid_mask)
        inputs = [bgr, thermal, valid_mask, *self._temporal_cache.get_inputs(stamp_ns, flow_input)]
        (logits,), (tokens,) = self._network(*(array[None] for array in inputs))
        self._temporal_cache.add_frame(stamp_ns, flow_input, logits, tokens)
        return logits


def _select_cameras(rgb: SensorStatus, thermal: SensorStatus) -> tuple[bool, bool]:
    """Return whether to use each camera.

    Frozen images are used if neither camera is OK, because a static scene looks the same.
    """
    for usable_status in (SensorStatus.OK, SensorStatus.FROZEN):
        if usable_status in (rgb, thermal):
            return rgb is usable_status, thermal is usable_status
    raise FrameError(f"nothing to segment: RGB is {rgb.value} and thermal is {thermal.value}")
