"""The behavior of the detector stage with the shipped models, on a drone that is easy to detect."""

import dataclasses

import numpy as np
import pytest

from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.world import make_camera
from mdsan_ros.timestamps import to_nanoseconds
from mdsan_ros.tracking.detector import Detector

from support.flights import SIZE_M, add_gimbal_yaw, add_yaw_oscillation, make_world, run_observer


@pytest.mark.parametrize("range_m", [0.8, 2.0, 5.0, 14.0])
def test_detect_image_returns_one_tight_box_at_any_range(range_m):
    image, true_boxes = make_world("circle", range_m=range_m).render(0.0)
    (box,) = Detector(Parameters().detector).detect_image(image).boxes
    np.testing.assert_allclose(box[:2], true_boxes[0][:2], atol=1 + 0.06 * true_boxes[0][2])
    assert box[2] == pytest.approx(true_boxes[0][2], rel=0.2)


def test_redetect_boxes_refines_a_coarse_box():
    image, true_boxes = make_world().render(0.0)
    coarse_boxes = (true_boxes[0] * [1, 1, 1.4, 1.4] + [10, -8, 0, 0])[None]
    (box,) = Detector(Parameters().detector).redetect_boxes(image, coarse_boxes).boxes
    np.testing.assert_allclose(box, true_boxes[0], atol=4)


def test_update_keeps_the_id_while_the_camera_yaws_at_180_degrees_per_second():
    frames = [result.tracks for _, result in run_observer(add_yaw_oscillation(make_world()))][4:]
    assert {track.id for tracks in frames for track in tracks} == {1}
    assert np.mean([tracks[0].measured for tracks in frames]) > 0.9


def test_update_keeps_one_id_for_each_of_several_targets():
    world = make_world(duration_s=2.0, target_count=3)
    target_index_by_id = {}
    for time_s, result in run_observer(world):
        offsets_m = np.array([world.flight.relative_state(time_s, index)[:3] for index in range(3)])
        directions = offsets_m / np.linalg.norm(offsets_m, axis=1, keepdims=True)
        for target in result.targets:
            nearest_index = np.argmax(directions @ target.position_m)
            assert target_index_by_id.setdefault(target.id, nearest_index) == nearest_index
    assert sorted(target_index_by_id.values()) == [0, 1, 2]


@pytest.mark.parametrize(("width", "height", "max_delay_s"), [(640, 480, 0.3), (1920, 1080, 0.5)])
def test_update_confirms_a_target_soon_after_it_enters_the_image(width, height, max_delay_s):
    world = make_world("circle", 2.6, range_m=14.0, camera=make_camera(width, height))
    world = add_gimbal_yaw(world, lambda times_s: 1 - np.clip((times_s - 0.2) / 0.1, 0, 1))
    first_track_s = next(time_s for time_s, result in run_observer(world, 30) if result.tracks)
    assert 0.2 < first_track_s < 0.3 + max_delay_s


def test_occluded_target_coasts_with_growing_covariance_and_is_then_deleted():
    world, observer = make_world("hover", 4.0), Observer(Parameters(target_size=SIZE_M))
    empty_world, covariance_traces = dataclasses.replace(world, airframes=[]), []
    for time_s in np.arange(0, 2.5, 0.1):
        image, _ = (world if time_s < 0.75 else empty_world).render(time_s)
        targets = observer.update(to_nanoseconds(1 + time_s), image, world.get_view(time_s)).targets
        if time_s > 0.75 and targets:
            assert not targets[0].measured
            covariance_traces.append(np.trace(targets[0].covariance))
    assert len(covariance_traces) >= 10
    assert (np.diff(covariance_traces) > 0).all()
    assert not targets
