import numpy as np
import pytest

from mdsan_ros.simulation.airframe import measure_span
from mdsan_ros.training.meshes import make_mesh_airframe_sampler

from support.meshes import write_quadrotor_mesh


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae", "glb"])
@pytest.mark.parametrize(("size_m", "rotor_count"), [(0.3, 0), (0.45, 4)])
def test_make_mesh_airframe_sampler_adds_propellers_that_reach_size(
    suffix, size_m, rotor_count, tmp_path
):
    path = write_quadrotor_mesh(tmp_path / f"drone.{suffix}")
    airframe = make_mesh_airframe_sampler(path, size_m)(np.random.default_rng(0))
    assert len(airframe.hubs) == rotor_count
    assert measure_span(airframe.faces) == pytest.approx(0.3 / size_m, abs=0.02)
    assert np.ptp(airframe.faces[..., 2]) == pytest.approx(0.04 / size_m, abs=0.02)
