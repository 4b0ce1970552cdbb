import gzip
import struct

import cv2
import numpy as np
import pytest
import zstandard

from mdsan_ros.errors import FrameError
from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.image_codec import ImageDecoder
from mdsan_ros.messages.standard_msgs import make_compressed_image, make_image
from mdsan_ros.messages.typestore import ROSBAGS

from support.message_edits import make_bayer_mosaic

HEIGHT, WIDTH = 48, 64
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
BGR = np.dstack([30 + ROWS, 100 + COLUMNS, 230 - ROWS]).astype(np.uint8)
GRAY = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY)
FULL_RANGE = (255 * ROWS // (HEIGHT - 1)).astype(np.uint8)


def decode_raw(encoding, samples, padding=0):
    rows = np.ascontiguousarray(samples).reshape(len(samples), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)))
    message = ROSBAGS.Image(
        width=WIDTH,
        height=HEIGHT,
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=samples.dtype.byteorder == ">",
        data=rows.ravel(),
    )
    return parse_image(message).decode_bgr()


def decode_compressed(data, image_format):
    return parse_image(make_compressed_image(ROSBAGS, 1, "", data, image_format)).decode_bgr()


def make_semi_planar(chroma_order, subsampling):
    i420 = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420).ravel()
    luma, chroma = i420[: GRAY.size], i420[GRAY.size :].reshape(2, HEIGHT // 2, WIDTH // 2)
    interleaved = np.dstack([chroma["uv".index(name)] for name in chroma_order])
    interleaved = interleaved.repeat(2 // subsampling, axis=0).repeat(2 // subsampling, axis=1)
    return np.concatenate([luma, interleaved.ravel()]).reshape(-1, WIDTH)


def to_16_bits(samples, byte_order="<"):
    return (samples.astype(np.uint16) * 257).astype(f"{byte_order}u2")


COLOR_SAMPLES = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "rgba8": cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA),
    "bgr16": to_16_bits(BGR, ">"),
    "rgba16": to_16_bits(cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA)),
    **dict.fromkeys(["yuv422", "uyvy"], cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_YUY2)),
    "nv12": make_semi_planar("uv", 2),
    "nv21": make_semi_planar("vu", 2),
    **{f"bayer_{p}8": make_bayer_mosaic(BGR, p) for p in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb16": to_16_bits(make_bayer_mosaic(BGR, "rggb"), ">"),
}


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", COLOR_SAMPLES)
def test_decode_bgr_converts_color_encoding(encoding, padding):
    np.testing.assert_allclose(decode_raw(encoding, COLOR_SAMPLES[encoding], padding), BGR, atol=3)


def test_decode_bgr_converts_nv24():
    np.testing.assert_allclose(decode_raw("nv24", make_semi_planar("uv", 1)), BGR, atol=3)


@pytest.mark.parametrize(
    ("encoding", "samples"),
    [
        ("mono8", FULL_RANGE),
        ("mono16", to_16_bits(FULL_RANGE, ">")),
        ("16UC1", FULL_RANGE.astype(np.uint16) << 4),
        ("mono16", np.round(7800 + 400 / 255 * FULL_RANGE).astype(np.uint16)),
        ("16SC1", 4 * FULL_RANGE.astype(np.int16) - 500),
        ("32FC1", -5 + FULL_RANGE.astype(np.float32) / 10),
    ],
)
def test_decode_bgr_scales_mono_image_to_its_range(encoding, samples):
    np.testing.assert_allclose(decode_raw(encoding, samples), np.dstack([FULL_RANGE] * 3), atol=1)


def test_decode_bgr_keeps_gain_smooth_when_maximum_crosses_power_of_two():
    decoder, levels = ImageDecoder(), []
    for index in range(60):
        counts = 12 * FULL_RANGE.astype(np.uint16) + 1000
        counts[0, 0] = 4300 if index % 2 else 4000
        message = make_image(ROSBAGS, 10**9 + index * 33 * 10**6, "", counts)
        levels.append(parse_image(message, decoder).decode_bgr().mean())
    assert np.abs(np.diff(levels)).max() < 1


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_decode_bgr_decompresses_zstd_transport(compress):
    header = struct.pack("<IIBII", HEIGHT, WIDTH, 0, 3 * WIDTH, 4) + b"rgb8"
    data = header + compress(BGR[..., ::-1].tobytes())
    np.testing.assert_array_equal(decode_compressed(data, "zstd"), BGR)
    for length in (5, 30, len(data) // 2):
        with pytest.raises(FrameError, match="corrupt|too short"):
            decode_compressed(data[:length], "zstd")


def test_decode_bgr_does_not_demosaic_bayer_image_compressed_as_mono8():
    image = decode_compressed(cv2.imencode(".png", GRAY)[1], "bayer_rggb8; png compressed mono8")
    np.testing.assert_array_equal(image, np.dstack([GRAY] * 3))


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", np.uint16), (".tiff", np.float32)])
def test_decode_thermal_keeps_values_of_compressed_image(suffix, dtype):
    values = (7800 + ROWS + COLUMNS).astype(dtype)
    message = make_compressed_image(ROSBAGS, 1, "", cv2.imencode(suffix, values)[1], suffix[1:])
    np.testing.assert_array_equal(parse_image(message).decode_thermal(), values)


@pytest.mark.parametrize(
    ("suffix", "image_format", "samples"),
    [
        (".jpg", "rgb8; jpeg compressed bgr8", BGR),
        (".png", "png", to_16_bits(BGR)),
        (".png", "bayer_gbrg8; png compressed ", make_bayer_mosaic(BGR, "gbrg")),
        (".png", "bayer_gbrg16; png compressed ", to_16_bits(make_bayer_mosaic(BGR, "gbrg"))),
        (".png", "rgb8; png compressed rgb8", BGR[..., ::-1]),
    ],
)
def test_decode_bgr_decompresses_image(suffix, image_format, samples):
    data = cv2.imencode(suffix, samples)[1]
    np.testing.assert_allclose(decode_compressed(data, image_format), BGR, atol=5)


@pytest.mark.parametrize("fraction", [0, 0.1, 0.8])
def test_decode_bgr_rejects_truncated_jpeg(fraction):
    data = cv2.imencode(".jpg", np.tile(BGR, (8, 8, 1)))[1]
    with pytest.raises(FrameError, match="compressed image is corrupt"):
        decode_compressed(data[: int(fraction * len(data))], "jpeg")


def test_decode_thermal_keeps_all_16_bits():
    counts = (7800 + ROWS * COLUMNS // 8).astype(np.uint16)
    image = parse_image(make_image(ROSBAGS, 5, "/thermal", counts))
    assert (image.stamp_ns, image.frame_id, image.size) == (5, "thermal", (WIDTH, HEIGHT))
    np.testing.assert_array_equal(image.decode_thermal(), counts)
