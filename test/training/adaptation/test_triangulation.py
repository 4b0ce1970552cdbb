import numpy as np
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.observations import BearingMeasurement
from mdsan_ros.training.adaptation.triangulation import triangulate_hovering_target

ANGLES_RAD = np.linspace(0, 3, 60)
ARC_M = 5 * np.column_stack([np.cos(ANGLES_RAD), np.sin(ANGLES_RAD), 0 * ANGLES_RAD])


def triangulate_noisy_bearings(camera_positions_m, target_positions_m):
    offsets_m = target_positions_m - camera_positions_m
    ranges_m = np.linalg.norm(offsets_m, axis=1)
    rays = offsets_m / ranges_m[:, None]
    rays += np.random.default_rng(0).normal(0, 0.005, rays.shape)
    rays[::15] = [0, 0, 1]  # outliers
    measurements = [
        BearingMeasurement(ray / np.linalg.norm(ray), 0.4 / range_m, None)
        for ray, range_m in zip(rays, ranges_m, strict=True)
    ]
    measurements[1] = None  # a missed detection
    return triangulate_hovering_target(camera_positions_m, measurements)


def test_triangulate_hovering_target_ignores_outliers():
    position_m = triangulate_noisy_bearings(ARC_M, np.array([1, 0, -1]))
    np.testing.assert_allclose(position_m, [1, 0, -1], atol=0.03)


@pytest.mark.parametrize(
    ("camera_positions_m", "target_positions_m", "expected_message"),
    [
        (ARC_M, np.outer(np.sin(3 * ANGLES_RAD), [1, 0, 0.5]), "did not hold still"),
        (np.outer(ANGLES_RAD, [1, 0, 0]), np.array([9, 0, 0]), r"turns by \d°, .* minimum is 60°"),
        (ARC_M[:10], np.zeros(3), "detected in 9 frames, and the minimum is 10"),
    ],
)
def test_triangulate_hovering_target_rejects_unusable_flight(
    camera_positions_m, target_positions_m, expected_message
):
    with pytest.raises(MdsanError, match=expected_message):
        triangulate_noisy_bearings(camera_positions_m, target_positions_m)
