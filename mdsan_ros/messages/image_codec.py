"""Decoding of Image and CompressedImage messages to NumPy arrays."""

import io
import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
import zstandard
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.messages.auto_gain import AutoGain
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.segmentation.thermal_normalization import to_single_channel

MAX_SIDE_PX = 8192
_HEADER_READERS = (
    JpegImageFile,
    PngImageFile,
    TiffImageFile,
    BmpImageFile,
    WebPImageFile,
    PpmImageFile,
)


class _PixelFormat(NamedTuple):
    channel_count: int
    bgr_conversion: int | None
    rows_per_image_row: float = 1  # more in a semi-planar format, whose chroma follows its luma


# OpenCV names a Bayer pattern by its second row, ROS by its first.
_PIXEL_FORMATS = {
    "bgr": _PixelFormat(3, None),
    "rgb": _PixelFormat(3, cv2.COLOR_RGB2BGR),
    "bgra": _PixelFormat(4, cv2.COLOR_BGRA2BGR),
    "rgba": _PixelFormat(4, cv2.COLOR_RGBA2BGR),
    "mono": _PixelFormat(1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": _PixelFormat(1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": _PixelFormat(1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": _PixelFormat(1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": _PixelFormat(1, cv2.COLOR_BayerGB2BGR),
    "uyvy": _PixelFormat(2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": _PixelFormat(2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": _PixelFormat(1, cv2.COLOR_YUV2BGR_NV12, 1.5),
    "nv21": _PixelFormat(1, cv2.COLOR_YUV2BGR_NV21, 1.5),
    "nv24": _PixelFormat(1, cv2.COLOR_YUV2BGR_NV12, 3),  # subsampled to NV12 first
}
_FORMAT_BY_CHANNEL_COUNT = {1: "mono", 3: "bgr", 4: "bgra"}
_DEPRECATED_ENCODINGS = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv"}
_YUV_FORMATS = ("uyvy", "yuyv", "nv12", "nv21", "nv24")
_DTYPE_KINDS = {"u": "u", "s": "i", "f": "f"}  # by the letter in an encoding such as 32FC1
_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, length of the encoding
_MAX_IMAGE_BYTES = 8 * MAX_SIDE_PX**2


class _RawImage(NamedTuple):
    """The fields of sensor_msgs/Image that describe its pixels."""

    height: int
    width: int
    is_bigendian: int
    step: int
    encoding: str
    data: Any


class ImageDecoder:
    """The decoding state of one camera.

    `imgmsg_to_cv2` is cv_bridge's conversion in the nodes. Replay has no ROS, and passes None.
    """

    def __init__(self, imgmsg_to_cv2: Callable[[RosMessage], Array] | None = None) -> None:
        self.auto_gain = AutoGain()
        self._imgmsg_to_cv2 = imgmsg_to_cv2

    def read_samples(self, message: RosMessage) -> tuple[str, Array]:
        """Return the name of the pixel format, and the samples in that format."""
        if _is_zstd(message):
            message = _decompress_zstd(message)
        elif _is_compressed(message):
            return _decompress_samples(message)
        format_name, dtype = _parse_encoding(message.encoding)
        rows = _split_rows(message, format_name, dtype)
        channel_count = _PIXEL_FORMATS[format_name].channel_count
        # cv_bridge shears rows that are padded by a fraction of a pixel, fails on big-endian data
        # under NumPy 2, and lacks most YUV encodings. Only those images are unpacked below.
        if self._imgmsg_to_cv2 and not (
            message.step % (channel_count * dtype.itemsize)
            or message.is_bigendian
            or format_name in _YUV_FORMATS
        ):
            with suppress(TypeError):  # CvBridgeError, for a spelling that it does not know
                return format_name, self._imgmsg_to_cv2(message)
        if format_name == "nv24":
            return format_name, _subsample_nv24(rows, message.width, message.height)
        samples = np.ascontiguousarray(rows[:, : message.width * channel_count * dtype.itemsize])
        samples = samples.view(dtype.newbyteorder(">" if message.is_bigendian else "<"))
        return format_name, samples.astype(dtype, copy=False).reshape(len(rows), -1, channel_count)


@dataclass(frozen=True, eq=False)
class ImageMessage:
    """An Image or CompressedImage that is decoded on demand, so a dropped frame costs nothing.

    `from_ros.parse_image` creates it. Decoding raises FrameError for corrupt or unsupported data.
    """

    stamp_ns: int
    frame_id: str
    size: tuple[int, int]  # width, height in pixels
    _message: RosMessage = field(repr=False)
    _decoder: ImageDecoder = field(repr=False)

    def decode_bgr(self) -> Array:
        """Return the image as uint8 BGR, shape (height, width, 3)."""
        return self._convert_to_bgr(*self._decoder.read_samples(self._message))

    def decode_thermal(self) -> Array:
        """Return one channel, shape (height, width). A mono image keeps its unit and bit depth."""
        format_name, samples = self._decoder.read_samples(self._message)
        if format_name != "mono":
            samples = self._convert_to_bgr(format_name, samples)
        return to_single_channel(samples)

    def _convert_to_bgr(self, format_name: str, samples: Array) -> Array:
        if samples.dtype != np.uint8:
            is_mono = format_name == "mono"
            samples = self._decoder.auto_gain.convert_to_uint8(self.stamp_ns, samples, is_mono)
        conversion = _PIXEL_FORMATS[format_name].bgr_conversion
        try:
            return samples if conversion is None else cv2.cvtColor(samples, conversion)
        except cv2.error:
            raise FrameError(f"a {format_name} image must have an even width and height") from None


def read_image_size(message: RosMessage) -> tuple[int, int]:
    """Return the width and height of an Image or CompressedImage, without decoding it."""
    if _is_zstd(message):
        message = _parse_zstd_header(message)
    elif _is_compressed(message):
        return read_encoded_size(message.data)
    return _validate_size(message.width, message.height)


def read_encoded_size(data: Any) -> tuple[int, int]:
    """Return the width and height from the header of an image file's bytes."""
    # Not Image.open: Ultralytics patches it to install a package when a file is corrupt.
    for reader in _HEADER_READERS:
        with suppress(SyntaxError, OSError, ValueError):
            return _validate_size(*reader(io.BytesIO(data)).size)
    raise FrameError("the compressed image is corrupt, or is not JPEG, PNG, TIFF, BMP, WebP or PNM")


def _is_compressed(message: RosMessage) -> bool:
    return hasattr(message, "format")


def _is_zstd(message: RosMessage) -> bool:
    return _is_compressed(message) and message.format == "zstd"


def _validate_size(width: int, height: int) -> tuple[int, int]:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_PX:
        raise FrameError(f"the image is {width}×{height}; each side must be 1 to {MAX_SIDE_PX} px")
    return width, height


def _decompress_samples(message: RosMessage) -> tuple[str, Array]:
    samples = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise FrameError("the compressed image is corrupt or truncated")
    # image_transport writes "<original encoding>; <codec> compressed <stored encoding>". If the
    # stored encoding is absent, the samples are in the original one.
    original_encoding, _, description = message.format.partition(";")
    stored_encoding = description.partition("compressed")[2].strip()
    if samples.ndim == 3:
        format_name = _FORMAT_BY_CHANNEL_COUNT[samples.shape[2]]
        is_rgb = stored_encoding.startswith("rgb")
        return format_name.replace("bgr", "rgb") if is_rgb else format_name, samples
    bayer_match = re.match("bayer_(rggb|bggr|gbrg|grbg)", stored_encoding or original_encoding)
    return bayer_match[0] if bayer_match else "mono", samples


def _parse_zstd_header(message: RosMessage) -> _RawImage:
    """Return the image of the `zstd` transport, with its data still compressed."""
    data = memoryview(message.data)
    if len(data) < _ZSTD_HEADER.size:
        raise FrameError(f"the compressed image is corrupt: it has only {len(data)} bytes")
    height, width, is_bigendian, step, encoding_length = _ZSTD_HEADER.unpack_from(data)
    end = _ZSTD_HEADER.size + min(encoding_length, 64)
    encoding = bytes(data[_ZSTD_HEADER.size : end]).decode(errors="replace")
    return _RawImage(height, width, is_bigendian, step, encoding, data[end:])


def _decompress_zstd(message: RosMessage) -> _RawImage:
    """Decompress gzip, which zstd_image_transport writes despite its name, or Zstandard."""
    image = _parse_zstd_header(message)
    max_bytes = min(3 * image.height * image.step, _MAX_IMAGE_BYTES) + 1  # NV24 has 3 planes
    try:
        if image.data[:4] == zstandard.FRAME_HEADER:
            data = zstandard.ZstdDecompressor().stream_reader(image.data).read(max_bytes)
        else:
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(image.data, max_bytes)
    except (zlib.error, zstandard.ZstdError):
        raise FrameError("the compressed image is corrupt or truncated") from None
    return image._replace(data=data)


def _split_rows(message: RosMessage, format_name: str, dtype: np.dtype[Any]) -> Array:
    """Return the bytes as (rows, step). Raises FrameError if their count is not exactly that."""
    pixel_format, step = _PIXEL_FORMATS[format_name], message.step
    row_bytes = message.width * pixel_format.channel_count * dtype.itemsize
    row_count = int(message.height * pixel_format.rows_per_image_row)
    data = np.frombuffer(message.data, np.uint8)
    if step < row_bytes or len(data) != row_count * step:
        is_short = len(data) < row_count * max(step, row_bytes) or step < row_bytes
        raise FrameError(
            f"the image data is too {'short' if is_short else 'long'}: {len(data)} bytes with step "
            f"{step}, but {message.width}×{message.height} {message.encoding} has {row_count} rows "
            f"of {row_bytes} bytes. The driver must publish its buffer's real height and step"
        )
    return data.reshape(row_count, step)


def _parse_encoding(encoding: str) -> tuple[str, np.dtype[Any]]:
    """Return the name of the pixel format, and the type of its samples."""
    name = _DEPRECATED_ENCODINGS.get(encoding.lower(), encoding.lower())
    if opencv_type := re.fullmatch("(8[us]|16[us]|32[sf]|64f)c([134]?)", name):
        bit_count, kind = int(opencv_type[1][:-1]), _DTYPE_KINDS[opencv_type[1][-1]]
        format_name = _FORMAT_BY_CHANNEL_COUNT[int(opencv_type[2] or 1)]
        return format_name, np.dtype(f"{kind}{bit_count // 8}")
    format_name = re.sub("(8|16)$", "", name)
    if format_name not in _PIXEL_FORMATS:
        raise FrameError(f"the image encoding '{encoding}' is unknown: publish bgr8 or mono8")
    return format_name, np.dtype(np.uint16 if name.endswith("16") else np.uint8)


def _subsample_nv24(padded_rows: Array, width: int, height: int) -> Array:
    """Convert NV24, which OpenCV cannot decode, to NV12 by subsampling its chroma plane."""
    luma = padded_rows[:height, :width]
    chroma = padded_rows[height:].reshape(height, -1, 2)[::2, :width:2]
    return np.vstack([luma, chroma.reshape(len(chroma), -1)[:, :width]])
