"""Registration of the thermal image to the network's input grid, which is the RGB camera's."""

import cv2
import numpy as np

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.labels import LOGIT_STRIDE
from mdsan_ros.segmentation.resizing import Size, get_image_size, resize_image


class ThermalRegistration:
    """Warp thermal images by a homography from thermal pixels to RGB pixels.

    The homography refers to the resolutions of the first image pair, and remains valid when they
    change. Without one, both cameras are assumed to have the same field of view.
    """

    def __init__(self, homography: str, input_size: Size) -> None:
        """`homography` holds nine numbers in row-major order, or is empty."""
        self._rgb_from_thermal = np.array(homography.split(), float).reshape(-1, 3)
        self._input_size = input_size
        self._warp: tuple[Array, Array] | None = None

    def register_image(self, thermal: Array, rgb_size: Size | None) -> tuple[Array, Array | float]:
        """Resample a (height, width) thermal image onto the input grid.

        Args:
            rgb_size: None before the first RGB image. The image is then only resized.

        Returns:
            The image at the input size, and the fraction of each logit cell that it covers.
        """
        resized = resize_image(thermal, self._input_size)
        if not self._rgb_from_thermal.size or rgb_size is None:
            return resized, 1.0
        if self._warp is None:
            self._warp = self._compute_warp(get_image_size(thermal), rgb_size)
        input_from_resized, coverage = self._warp
        if not coverage.any():
            raise FrameError(
                f"thermal_homography {self._rgb_from_thermal.ravel().tolist()} maps the thermal "
                f"image outside the {rgb_size[0]}×{rgb_size[1]} RGB image"
            )
        registered = cv2.warpPerspective(
            resized, input_from_resized, self._input_size, borderMode=cv2.BORDER_REPLICATE
        )
        return registered, coverage

    def _compute_warp(self, thermal_size: Size, rgb_size: Size) -> tuple[Array, Array]:
        """Return the homography between both images at the input size, and its cell coverage."""
        width, height = self._input_size
        input_from_resized = (
            _make_scaling_matrix(rgb_size, self._input_size)
            @ self._rgb_from_thermal
            @ _make_scaling_matrix(self._input_size, thermal_size)
        )
        pixel_coverage = cv2.warpPerspective(
            np.ones((height, width), np.float32), input_from_resized, self._input_size
        )
        logit_size = width // LOGIT_STRIDE, height // LOGIT_STRIDE
        coverage = cv2.resize(pixel_coverage, logit_size, interpolation=cv2.INTER_AREA)
        return input_from_resized, coverage


def _make_scaling_matrix(source_size: Size, target_size: Size) -> Array:
    """Return the homography of a resize, with pixel centers at integer coordinates."""
    scale_x, scale_y = np.divide(target_size, source_size)
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
