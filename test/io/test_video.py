import os
import resource
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.io import video
from mdsan_ros.io.images import read_image
from mdsan_ros.io.video import VideoReader
from mdsan_ros.io.video_writer import write_video
from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.standard_msgs import make_image
from mdsan_ros.messages.typestore import ROSBAGS

FRAME_COUNT = 90


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(video._logger, "warning", lambda text, *args: messages.append(text % args))
    return messages


def make_noise_images(count=FRAME_COUNT):
    return np.random.default_rng(0).integers(0, 255, (count, 48, 64, 3), np.uint8)


def encode_video(path, images, codec="libx264", formats=("bgr24", "yuv420p"), **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 30, {"g": "10"})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = images[0].shape[:2], formats[1]
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, formats[0])
            frame.pts, frame.time_base = index, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode_as_message(samples):
    return parse_image(make_image(ROSBAGS, 1, "camera", samples)).decode_bgr()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".MTS"])
def test_read_frames_yields_intact_video_without_warning(suffix, warnings, tmp_path):
    frames = list(
        VideoReader(encode_video(tmp_path / f"a{suffix}", make_noise_images())).read_frames()
    )
    assert [frame.number for frame in frames] == list(range(FRAME_COUNT))
    actual_s = [frame.time_ns / 1e9 for frame in frames]
    np.testing.assert_allclose(actual_s, np.arange(FRAME_COUNT) / 30, atol=1e-3)
    assert warnings == []


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".MTS"])
def test_read_frames_continues_after_damage_and_reports_it(suffix, warnings, tmp_path):
    path = encode_video(tmp_path / f"a{suffix}", make_noise_images())
    data = bytearray(path.read_bytes())
    start, stop = len(data) * 4 // 10, len(data) * 5 // 10
    data[start:stop] = bytes(stop - start)
    path.write_bytes(data)
    frames = list(VideoReader(path).read_frames())
    assert 60 <= len(frames) < FRAME_COUNT
    assert frames[-1].time_ns / 1e9 == pytest.approx(89 / 30, abs=1e-3)
    assert len(warnings) == 1


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_read_frames_reports_truncated_video(suffix, warnings, tmp_path):
    options = {"movflags": "+faststart"} if suffix == ".mp4" else {}
    path = encode_video(tmp_path / f"a{suffix}", make_noise_images(), **options)
    os.truncate(path, path.stat().st_size // 2)
    assert 30 < len(list(VideoReader(path))) < 50
    assert "damaged or incomplete" in warnings[0]


def test_variable_rate_video_retains_its_times(warnings, tmp_path):
    times_ms = [0, 10, 20, 120, 130, 500, 510, 1500, 1510]
    with write_video(tmp_path / "a.mp4", 30) as write_frame:
        for time_ms, image in zip(times_ms, make_noise_images(), strict=False):
            write_frame(image, time_ms * 10**6)
    frames = VideoReader(tmp_path / "a.mp4").read_frames()
    assert [frame.time_ns / 1e6 for frame in frames] == times_ms
    assert warnings == []


def test_16_bit_video_is_scaled_as_in_a_bag(tmp_path):
    images = 7800 + make_noise_images(2)[..., 0].astype(np.uint16)
    reader = VideoReader(encode_video(tmp_path / "a.mkv", images, "ffv1", ("gray16le",) * 2))
    np.testing.assert_array_equal([frame.samples for frame in reader.read_frames()], images)
    np.testing.assert_array_equal(next(iter(reader)), decode_as_message(images[0]))


@pytest.mark.parametrize("channels", [0, slice(None)])
def test_12_bit_png_is_scaled_as_in_a_bag(channels, tmp_path):
    samples = 16 * make_noise_images(1)[0].astype(np.uint16)[..., channels]
    cv2.imwrite(str(tmp_path / "a.png"), samples)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), decode_as_message(samples))


def test_write_video_writes_h264_to_name_that_is_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.mp4")
    with write_video(path, 30) as write_frame:
        write_frame(np.full((49, 65, 3), (200, 100, 0), np.uint8))
    np.testing.assert_allclose(next(iter(VideoReader(path)))[9, 9], (200, 100, 0), atol=4)
    assert b"avc1" in path.read_bytes()


@pytest.mark.parametrize("frame_count", [10, FRAME_COUNT])
def test_write_video_raises_if_file_cannot_be_completed(frame_count, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with (
            pytest.raises(MdsanError, match="cannot write a.mp4"),
            write_video(tmp_path / "a.mp4", 30) as write_frame,
        ):
            for image in make_noise_images(frame_count):
                write_frame(image)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
