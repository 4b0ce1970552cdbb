import numpy as np
import pytest

from mdsan_ros.errors import FrameError
from mdsan_ros.messages.from_ros import parse_image
from mdsan_ros.messages.standard_msgs import make_image
from mdsan_ros.messages.typestore import ROSBAGS
from mdsan_ros.parameters import Parameters
from mdsan_ros.sync.rgbt_synchronizer import RgbtSynchronizer
from mdsan_ros.timestamps import to_nanoseconds, to_seconds

RGB, THERMAL = 0, 1


def make_image_message(time_s):
    image = np.zeros((8, 8), np.uint8)
    return parse_image(make_image(ROSBAGS, to_nanoseconds(time_s), "camera", image))


def synchronize_stamps(rgb_s, thermal_s, thermal_latency_s=0.0, loop_count=1, **parameters):
    """Return the RGB and the thermal stamp of each pair in seconds, with NaN for no image."""
    synchronizer = RgbtSynchronizer(Parameters(**parameters).segmentation)
    add_image = {RGB: synchronizer.add_rgb, THERMAL: synchronizer.add_thermal}
    arrivals = [(time_s, RGB, time_s) for time_s in rgb_s]
    arrivals += [(time_s + thermal_latency_s, THERMAL, time_s) for time_s in thermal_s]
    pairs = []
    for _, camera, time_s in sorted(arrivals) * loop_count:
        add_image[camera](make_image_message(time_s))
        pairs += synchronizer.pop_ready_pairs()
    pairs += synchronizer.pop_ready_pairs(end_of_stream=True)
    return np.array(
        [
            [to_seconds(image.stamp_ns) if image else np.nan for image in (pair.rgb, pair.thermal)]
            for pair in pairs
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_pop_ready_pairs_matches_nearest_thermal_at_any_rates_and_latency(seed):
    rng = np.random.default_rng(seed)
    rgb_s, thermal_s = (
        np.arange(1 + rng.random() / 50, 4, 1 / rng.choice([5, 9, 30, 60])) for _ in range(2)
    )
    rgb_s = rgb_s[rgb_s < thermal_s[-1]]
    pairs = synchronize_stamps(rgb_s, thermal_s, thermal_latency_s=rng.uniform(-0.08, 0.1))
    pairs = pairs[np.isfinite(pairs[:, RGB])]
    nearest_s = thermal_s[np.abs(rgb_s[:, None] - thermal_s).argmin(axis=1)]
    np.testing.assert_allclose(pairs, np.column_stack([rgb_s, nearest_s]), atol=1e-6)


@pytest.mark.parametrize("rate_hz", [1, 30])
@pytest.mark.parametrize("latency_s", [-0.001, 0.001])
def test_pop_ready_pairs_matches_every_image_of_each_bag_loop(rate_hz, latency_s):
    times_s = np.arange(1, 5, 1 / rate_hz)
    pairs = synchronize_stamps(times_s, times_s, latency_s, loop_count=3)
    np.testing.assert_allclose(pairs, np.tile(times_s, (2, 3)).T, atol=1e-6)


@pytest.mark.parametrize("interrupted_camera", [RGB, THERMAL])
def test_pop_ready_pairs_continues_during_camera_outage_and_recovers(interrupted_camera):
    times_s = np.arange(1, 5, 0.04)
    streams = [times_s, times_s]
    streams[interrupted_camera] = times_s[(times_s < 2) | (times_s > 4)]
    pairs = synchronize_stamps(*streams)
    stamps_s = np.where(np.isnan(pairs[:, RGB]), pairs[:, THERMAL], pairs[:, RGB])
    assert len(pairs) >= len(times_s) - 3
    assert (np.diff(stamps_s) > 0).all()
    assert np.isnan(pairs[(stamps_s > 2.15) & (stamps_s < 3.85), interrupted_camera]).all()
    assert np.isfinite(pairs[stamps_s > 4.1]).all()


def test_pop_ready_pairs_applies_thermal_time_offset():
    times_s = np.arange(1, 2, 0.04)
    pairs = synchronize_stamps(times_s, times_s + 0.15, thermal_time_offset=-0.15)
    np.testing.assert_allclose(pairs, np.column_stack([times_s, times_s + 0.15]), atol=1e-6)


def test_pop_ready_pairs_rejects_thermal_beyond_max_pair_gap():
    pairs = synchronize_stamps([1.0, 1.2], [1.04, 1.26], max_pair_gap=0.05)
    np.testing.assert_allclose(pairs, [[1.0, 1.04], [1.2, np.nan]], atol=1e-6)


@pytest.mark.parametrize(
    ("time_s", "expected_message"),
    [(0, "is zero"), (1.02, r"1\.02\d* s is not later than"), (1.03, r"1\.03\d* s is not later")],
)
def test_add_image_rejects_invalid_stamp(time_s, expected_message):
    synchronizer = RgbtSynchronizer(Parameters().segmentation)
    for add_image in (synchronizer.add_rgb, synchronizer.add_thermal):
        add_image(make_image_message(1.03))
        with pytest.raises(FrameError, match=expected_message):
            add_image(make_image_message(time_s))
