import dataclasses

import numpy as np
import pytest

from mdsan_ros.simulation.airframe import measure_span, sample_airframe
from mdsan_ros.simulation.trajectories import Trajectory, plan_flight
from mdsan_ros.simulation.world import World

from support.flights import make_world


@pytest.mark.parametrize("seed", range(20))
def test_sample_airframe_has_unit_span_including_propellers(seed):
    airframe = sample_airframe(np.random.default_rng(seed))
    points = np.concatenate([airframe.faces.reshape(-1, 3), airframe.discs.reshape(-1, 3)])
    assert measure_span(points) == pytest.approx(1)
    assert 4 <= len(airframe.hubs) <= 8


def test_trajectory_tilts_the_body_toward_its_acceleration():
    times = np.linspace(-1, 1, 9)
    up = Trajectory(times, np.outer(times**2 / 2, [9.81, 0, 0]), 0 * times).world_from_body(0.0)[
        :, 2
    ]
    np.testing.assert_allclose(up, [0.5**0.5, 0, 0.5**0.5], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_render_draws_the_target_inside_a_box_around_its_true_position(seed):
    world = make_world(seed=seed)
    image, boxes = world.render(0.5)
    background, _ = dataclasses.replace(world, airframes=[]).render(0.5)
    target_pixels = np.argwhere(np.abs(image.astype(int) - background).max(axis=2) > 30)[:, ::-1]
    assert len(target_pixels) > 50
    assert (np.abs(target_pixels - boxes[0][:2]) < boxes[0][2:] / 2 + 2).all()
    offset = world.flight.relative_state(0.5)[:3] @ world.flight.world_from_camera(0.5)
    np.testing.assert_allclose(world.camera.project_rays(offset[None])[0], boxes[0][:2], atol=5)
    assert 0.75 < boxes[0][2] / (600 * world.size_m / offset[2]) < 1.1


@pytest.mark.parametrize(
    ("scenario", "observer_mps", "target_mps"),
    [("circle", 3, 0), ("follow", 1.2, 1.2), ("hover", 0, 0)],
)
def test_plan_flight_reproduces_the_speeds_of_the_papers_scenarios(
    scenario, observer_mps, target_mps
):
    flight = plan_flight(scenario, 10, np.random.default_rng(0))
    speeds = [
        np.linalg.norm(trajectory.velocity_mps(5.0))
        for trajectory in (flight.observer, *flight.targets)
    ]
    np.testing.assert_allclose(speeds, [observer_mps, target_mps], atol=0.15)


def test_create_gives_the_released_world_for_a_seed():
    """The expected values are release 0.2.0's. They change if the order of random draws does."""
    world = World.create("random", 1.0, seed=0)
    _, boxes = world.render(0.5)
    np.testing.assert_allclose(boxes[0], [272.527, 206.07, 42.884, 14.737], atol=0.01)
