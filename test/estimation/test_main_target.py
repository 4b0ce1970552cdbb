from dataclasses import replace

import numpy as np
import pytest

from mdsan_ros.estimation.main_target import MainTargetSelector
from mdsan_ros.observations import SizeSource, Target, get_main_target
from mdsan_ros.timestamps import SECOND_NS

TARGET = Target(
    *(1, np.array([3.0, 4, 0]), np.array([-3.0, -4, 1]), np.eye(6), 0.4, 0.1),
    *(SizeSource.GIVEN, True),
    stamp_ns=SECOND_NS,
    score=0.6,
    age_s=2.0,
)
STRONGER = replace(TARGET, id=2, score=0.9)


def test_sort_targets_puts_best_established_target_first():
    targets = MainTargetSelector().sort_targets([TARGET, STRONGER], 0)
    assert [(target.id, target.is_main) for target in targets] == [(2, True), (1, False)]


@pytest.mark.parametrize(("coast_time_s", "expected_id"), [(0.0, 1), (0.2, 1), (0.8, 2)])
def test_sort_targets_switches_only_after_main_target_coasts(coast_time_s, expected_id):
    selector = MainTargetSelector()
    selector.sort_targets([TARGET], 0)
    targets = selector.sort_targets([replace(TARGET, coast_time_s=coast_time_s), STRONGER], 0)
    assert get_main_target(targets).id == expected_id


def test_sort_targets_obeys_target_id_even_if_absent():
    assert get_main_target(MainTargetSelector().sort_targets([STRONGER, TARGET], 1)).id == 1
    assert get_main_target(MainTargetSelector().sort_targets([STRONGER, TARGET], 7)) is None


def test_predict_extrapolates_both_states_and_widens_covariances():
    world = {"world_position_m": np.ones(3), "world_velocity_mps": np.array([0, 0, 1.0])}
    later = replace(TARGET, world_covariance=np.eye(6), **world).predict(3 * SECOND_NS // 2)
    np.testing.assert_allclose(later.position_m, [1.5, 2, 0.5])
    np.testing.assert_allclose(later.world_position_m, [1, 1, 1.5])
    assert (later.covariance.diagonal() > 1.25).all()
    assert (later.world_covariance.diagonal() > 1.25).all()
    assert (later.age_s, later.coast_time_s, later.measured) == (2.5, 0.5, False)


def test_predict_rejects_earlier_stamp():
    with pytest.raises(ValueError, match="stamp_ns 5 is earlier"):
        TARGET.predict(5)


def test_range_rate_is_negative_in_approach():
    assert TARGET.range_rate_mps == pytest.approx(-5)
