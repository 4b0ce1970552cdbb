import numpy as np

from mdsan_ros.segmentation.thermal_normalization import PercentileNormalization, ThermalNormalizer
from mdsan_ros.timestamps import to_nanoseconds


def make_thermal(sky, ground, warm_object):
    """Return an image whose rows are 25% sky, 70% ground and 5% warm object."""
    return np.repeat([sky, ground, warm_object], [2500, 7000, 500]).reshape(100, 100).astype("u2")


def test_normalize_image_bounds_range_taken_by_cold_sky():
    thermal = make_thermal(sky=3000, ground=8000, warm_object=8200)
    normalized = PercentileNormalization().normalize_image(thermal)
    # The limits are 8000 - 1.5 * 200 and 8200. From the sky's value, the ground would map to 245.
    np.testing.assert_array_equal(normalized, make_thermal(sky=0, ground=153, warm_object=255))


def test_normalize_image_returns_zeros_for_uniform_image():
    assert not PercentileNormalization().normalize_image(np.full((9, 9), 8000, np.uint16)).any()


def test_update_smooths_small_offset_and_follows_recalibration():
    normalizer = ThermalNormalizer(PercentileNormalization())
    thermal = make_thermal(sky=7900, ground=8000, warm_object=8155)  # one count per gray level

    def get_ground_level(time_s, offset):
        return normalizer.update(to_nanoseconds(time_s), thermal + offset)[50, 0]

    assert get_ground_level(1.0, offset=0) == 100
    assert get_ground_level(1.3, offset=30) == round(100 + 30 / np.e)  # after one time constant
    assert get_ground_level(1.4, offset=500) == 100
