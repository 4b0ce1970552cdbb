"""The nodes' image decoder."""

import logging

from mdsan_ros.messages.image_codec import ImageDecoder


def make_image_decoder() -> ImageDecoder:
    """Return one camera's decoder, which unpacks raw images with cv_bridge where it is installed.

    It uses passthrough mode, the default: cv_bridge's color conversion crashes under NumPy 2.
    """
    try:
        from cv_bridge import CvBridge, getCvType  # noqa: F401 (absent without the C++ module)
    except ImportError as error:
        logging.getLogger(__name__).debug("unpacking images without cv_bridge: %s", error)
        return ImageDecoder()
    return ImageDecoder(CvBridge().imgmsg_to_cv2)
