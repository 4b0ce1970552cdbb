"""Airframes from mesh files, in any length unit and with any axis up."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.distance import pdist

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.airframe import Airframe, measure_span, sample_airframe
from mdsan_ros.simulation.shapes import make_circle

AirframeSampler = Callable[[np.random.Generator], Airframe]

MESH_SUFFIXES = (".stl", ".obj", ".dae", ".glb")
_MESH_PROBABILITY = 0.1
_VOXEL_SIDE_SPANS = 1 / 45
_LENGTH_UNITS_M = (1, 0.01, 0.001)


def make_mixed_airframe_sampler(paths: Sequence[Path]) -> AirframeSampler:
    """Return a sampler of procedural airframes and of the quadrotor bodies in these meshes."""
    meshes = [read_mesh(path)[0] for path in paths]

    def sample_mixed_airframe(rng: np.random.Generator) -> Airframe:
        if not meshes or rng.random() > _MESH_PROBABILITY:
            return sample_airframe(rng)
        triangles = meshes[rng.integers(len(meshes))]
        hubs = _locate_hubs(triangles)
        rotor_radius = pdist(hubs).min() * rng.uniform(0.3, 0.42)
        return _sample_colored_airframe(triangles, hubs, rotor_radius, rng)

    return sample_mixed_airframe


def make_mesh_airframe_sampler(path: Path, size_m: float) -> AirframeSampler:
    """Return a sampler of one mesh in random colors.

    A mesh that spans 50 to 90% of `size_m` is taken as a quadrotor without propellers, and gets
    four that reach `size_m`.
    """
    triangles, file_span = read_mesh(path)
    hubs, rotor_radius = np.zeros((0, 3)), 0.0
    for unit_m in _LENGTH_UNITS_M:
        span_ratio = unit_m * file_span / size_m
        if 0.5 < span_ratio < 0.9:
            hubs = _locate_hubs(triangles)
            rotor_radius = (1 / span_ratio - measure_span(hubs)) / 2
    return partial(_sample_colored_airframe, triangles, hubs, rotor_radius)


def read_mesh(path: Path) -> tuple[Array, float]:
    """Return decimated (n, 3, 3) triangles of unit span with z up, and the span in file units."""
    if not path.is_file():
        raise MdsanError(f"the mesh {path} does not exist")
    try:
        mesh = trimesh.load_mesh(path)
        vertices = np.array(mesh.vertices) - mesh.bounds.mean(axis=0)
    except Exception as error:  # each format's loader raises its own types
        raise MdsanError(f"{path} is not a mesh that trimesh can read: {error}") from None
    # A multirotor is flat, so its surface has the lowest variance along the vertical.
    variances = np.cov(mesh.triangles_center.T, aweights=mesh.area_faces).diagonal()
    vertices = np.roll(vertices, 2 - int(variances.argmin()), axis=1)
    file_span = measure_span(vertices)
    return _decimate_mesh(vertices / file_span, mesh.faces), file_span


def _decimate_mesh(vertices: Array, faces: Array) -> Array:
    """Merge the vertices of each voxel, and return the triangles that do not degenerate."""
    _, voxel_ids = np.unique((vertices / _VOXEL_SIDE_SPANS).round(), axis=0, return_inverse=True)
    voxel_ids = voxel_ids.ravel()
    sums = np.column_stack([np.bincount(voxel_ids, coordinate) for coordinate in vertices.T])
    centroids = sums / np.bincount(voxel_ids)[:, None]
    faces = np.unique(np.sort(voxel_ids[faces], axis=1), axis=0)
    return centroids[faces[(np.diff(faces, axis=1) > 0).all(axis=1)]]


def _locate_hubs(triangles: Array) -> Array:
    """Return the (4, 3) top of each arm's tip, for a + or an × layout."""
    vertices = triangles.reshape(-1, 3)
    outermost = vertices[np.linalg.norm(vertices[:, :2], axis=1).argmax()]
    is_plus_layout = np.abs(outermost[:2]).min() < 0.12
    hubs = []
    for arm_direction in make_circle(4, 0 if is_plus_layout else np.pi / 4)[:-1]:
        distances = vertices @ arm_direction
        tip = vertices[distances > 0.85 * distances.max()]
        hubs.append([*tip[:, :2].mean(axis=0), tip[:, 2].max()])
    return np.array(hubs)


def _sample_colored_airframe(
    triangles: Array, hubs: Array, rotor_radius: float, rng: np.random.Generator
) -> Airframe:
    span = measure_span(hubs) + 2 * rotor_radius if len(hubs) else 1.0
    gray_levels = rng.choice([25, 45, 120, 225], 2)
    top_color, bottom_color = gray_levels[:, None] + rng.uniform(-12, 12, (2, 3))
    return Airframe(
        faces=triangles[:, [0, 1, 2, 2]] / span,
        colors=np.where(triangles[:, :1, 2] > rng.normal(0, 0.04), top_color, bottom_color),
        hubs=hubs / span,
        rotor_radius=rotor_radius / span,
        rotor_color=bottom_color,
        rotor_opacity=rng.uniform(0.02, 0.2),
        blade_arc_rad=rng.choice([0, 0.4, 1.0]) if len(hubs) else 0.0,
    )
