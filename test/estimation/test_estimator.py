"""Both estimation stages with the shipped networks, on simulated flights."""

import dataclasses

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.observations import SizeSource, View
from mdsan_ros.observer import StateEstimator
from mdsan_ros.parameters import ESTIMATORS, Parameters
from mdsan_ros.simulation.trajectories import Trajectory
from mdsan_ros.timestamps import to_nanoseconds

from support.flights import add_gimbal_yaw, make_world, run_observer


def run_on_true_boxes(world, rate_hz, **options):
    return list(run_observer(world, rate_hz, use_true_boxes=True, **options))


def get_states(results):
    targets = [result.targets[0] for _, result in results]
    return np.array([[*target.position_m, *target.velocity_mps] for target in targets])


def edit_poses(world, **edits):
    """Return a `get_view` that applies a function to each named field of the camera's pose."""

    def get_view(time_s):
        pose = world.get_view(time_s).pose
        values = {name: edit(getattr(pose, name)) for name, edit in edits.items()}
        return View(world.camera, dataclasses.replace(pose, **values))

    return get_view


def compute_relative_errors(world, results):
    """Return each frame's position error as a fraction of the true range."""
    truth_m = np.array([world.flight.relative_state(time_s)[:3] for time_s, _ in results])
    errors_m = np.linalg.norm(get_states(results)[:, :3] - truth_m, axis=1)
    return errors_m / np.linalg.norm(truth_m, axis=1)


@pytest.mark.parametrize("estimator", ["mdsan", "dynamic-bearing-angle"])
@pytest.mark.parametrize("yaw_rad", [0.7, 3.0, -2.0])
def test_estimates_are_equivariant_to_world_yaw(yaw_rad, estimator):
    rotation = Rotation.from_euler("z", yaw_rad).as_matrix()
    rotate = rotation.__matmul__
    get_view = edit_poses(make_world(), world_from_camera=rotate, position_m=rotate)
    original = run_on_true_boxes(make_world(), 10, estimator=estimator)
    rotated = run_on_true_boxes(make_world(), 10, get_view=get_view, estimator=estimator)
    jacobian = np.kron(np.eye(2), rotation)
    np.testing.assert_allclose(get_states(rotated), get_states(original) @ jacobian.T, atol=1e-4)
    before, after = (results[-1][1].targets[0].covariance for results in (original, rotated))
    np.testing.assert_allclose(after, jacobian @ before @ jacobian.T, atol=1e-4)


def test_mdsan_does_not_drift_in_one_minute_of_hover_with_attitude_only():
    world = make_world("hover", 60, range_m=6.0)
    get_view = edit_poses(world, position_m=lambda position_m: None)
    results = list(run_observer(world, 5, get_view=get_view))
    assert compute_relative_errors(world, results[3:]).max() < 0.1


def test_bearing_only_loses_range_in_hover():
    final_errors = []
    for seed in range(5):
        world = make_world("hover", 60, seed, range_m=6.0)
        results = run_on_true_boxes(world, 5, estimator="bearing-only")
        final_errors.append(compute_relative_errors(world, results[-50:]).mean())
    assert np.mean(final_errors) > 0.4  # measured: 0.50


def test_first_frame_has_an_estimate():
    world = make_world()
    first_result = next(run_observer(world, use_true_boxes=True))
    assert compute_relative_errors(world, [first_result])[0] < 0.2


@pytest.mark.parametrize("height_m", [4.0, -4.0])
def test_estimate_follows_target_through_zenith_and_nadir(height_m):
    world, times_s = make_world(), np.linspace(-1, 3, 9)
    positions_m = np.outer(times_s - 0.7, [1.4, 0, 0]) + [0, 0, height_m]
    flight = dataclasses.replace(
        world.flight,
        observer=Trajectory(times_s, np.zeros((9, 3)), 0 * times_s),
        targets=[Trajectory(times_s, positions_m, 0 * times_s)],
        gimbal=CubicSpline(times_s, np.tile([0, -np.sign(height_m) * np.pi / 2, 0], (9, 1))),
    )
    world = dataclasses.replace(world, flight=flight)
    results = run_on_true_boxes(world, 30)
    assert compute_relative_errors(world, results).max() < 0.15
    velocity_mps = get_states(results)[-1, 3:]
    np.testing.assert_allclose(velocity_mps[:2], [1.4, 0], atol=0.3)
    assert abs(velocity_mps[2]) < 0.4  # range rate; measured: 0.35 m/s for the target below


def test_clipped_box_increases_covariance_without_corrupting_range():
    world = make_world("hover", 2.0)
    center_x = world.render(1.1)[1][0][0]
    yaw_to_border_rad = np.arctan(312 / 600) - np.arctan((center_x - 320) / 600)
    world = add_gimbal_yaw(world, lambda times_s: yaw_to_border_rad * np.clip(times_s / 0.8, 0, 1))
    world = dataclasses.replace(world, flight=dataclasses.replace(world.flight, duration_s=1.5))
    clipped = [
        (time_s, result)
        for time_s, result in run_observer(world)
        if result.targets and (result.tracks[0].clipped or not result.tracks[0].measured)
    ]
    assert len(clipped) > 10
    assert compute_relative_errors(world, clipped).max() < 0.2
    variances = [  # without the size's part, which is constant
        np.trace(target.covariance[:3, :3])
        - (target.range_m * target.size_sigma_m / target.size_m) ** 2
        for target in (result.targets[0] for _, result in clipped)
    ]
    assert variances[-1] > 2 * variances[0]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_covariance_covers_error_with_assumed_size(estimator):
    world = make_world("random", 8, size_m=0.2, range_m=2.5)
    time_s, result = run_on_true_boxes(world, 10, target_size=0, estimator=estimator)[-1]
    target = result.targets[0]
    error_m = target.position_m - world.flight.relative_state(time_s)[:3]
    assert target.size_source == SizeSource.ASSUMED
    assert (np.abs(error_m) < 2 * np.sqrt(target.covariance.diagonal()[:3])).all()


def test_size_is_estimated_during_orbit():
    world = make_world("circle", 15, range_m=6.0)
    _, result = run_on_true_boxes(world, 10, target_size=0)[-1]
    assert result.targets[0].size_source == SizeSource.LEARNED
    assert result.targets[0].size_m == pytest.approx(world.size_m, rel=0.1)


def test_learned_size_survives_lost_track():
    world = make_world("circle", 12, range_m=6.0)
    estimator = StateEstimator(Parameters().estimation)
    for time_s, result in run_on_true_boxes(world, 5):
        tracks = [] if 9 < time_s < 11.7 else result.tracks
        targets = estimator.update(
            to_nanoseconds(1 + time_s), tracks, world.get_view(time_s)
        ).targets
    assert targets[0].size_source == SizeSource.LEARNED
    assert targets[0].size_m == pytest.approx(world.size_m, rel=0.1)


def test_world_state_follows_odometry_jump_and_relative_state_does_not():
    world = make_world("brake", 3.0)

    def get_view(time_s):
        return edit_poses(world, position_m=lambda m: m + 50.0 * (time_s > 2))(time_s)

    original = run_on_true_boxes(make_world("brake", 3.0), 10)
    time_s, result = (jumped := run_on_true_boxes(world, 10, get_view=get_view))[-1]
    np.testing.assert_allclose(get_states(jumped)[:, :3], get_states(original)[:, :3], atol=0.1)
    target, true_position_m = result.main_target, world.flight.targets[0].position_m(time_s)
    np.testing.assert_allclose(target.world_position_m, true_position_m + 50, atol=0.5)
    assert np.linalg.norm(target.world_velocity_mps) < 0.4 < np.linalg.norm(target.velocity_mps)


def test_world_state_is_none_with_attitude_only():
    world = make_world()
    get_view = edit_poses(world, position_m=lambda position_m: None)
    target = run_on_true_boxes(world, 5, get_view=get_view)[-1][1].main_target
    assert target.world_position_m is target.world_velocity_mps is target.world_covariance is None


def test_set_parameters_applies_size_and_target_id():
    world = make_world(target_count=2)
    tracks, view = run_on_true_boxes(world, 5)[0][1].tracks, world.get_view(0.0)
    estimator = StateEstimator(Parameters(target_size=0.3).estimation)
    before = estimator.update(1, tracks, view).targets[1]
    estimator.mdsan.set_parameters(Parameters(target_size=0.6, target_id=before.id).estimation)
    after = estimator.update(2, tracks, view).main_target
    assert (after.id, after.range_m) == (before.id, pytest.approx(2 * before.range_m))


def test_models_in_format_of_release_0_2_0_run_without_temporal_network(tmp_path):
    onnx = pytest.importorskip("onnx")
    encoder = onnx.load(get_model_path("", "mdsan_encoder.onnx"))
    del encoder.graph.output[2:]
    onnx.save(encoder, tmp_path / "mdsan_encoder.onnx")
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 10, width])
        for name, width in {"visual": 128, "physical": 6, "geometric": 7}.items()
    ]
    graph = helper.make_graph([], "temporal", inputs, inputs[:1])
    temporal = helper.make_model(graph, opset_imports=encoder.opset_import, ir_version=8)
    helper.set_model_props(temporal, {"variant": "ours"})
    onnx.save(temporal, tmp_path / "mdsan_temporal.onnx")
    world = make_world()
    results = run_on_true_boxes(world, 10, models=str(tmp_path))
    assert compute_relative_errors(world, results).max() < 0.15
