"""Geometric primitives for airframe meshes. A mesh is an (n, 4, 3) array of quadrilaterals."""

import numpy as np

from mdsan_ros.geometry.arrays import Array

Part = tuple[Array, Array]  # quadrilaterals (n, 4, 3) and their BGR color


def make_circle(side_count: int, start_rad: float = 0.0, arc_rad: float = 2 * np.pi) -> Array:
    """Return (side_count + 1, 3) vertices on a unit arc in the xy plane, both ends included."""
    angles = start_rad + np.linspace(0, arc_rad, side_count + 1)
    return np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])


def sample_color(rng: np.random.Generator) -> Array:
    """Sample a BGR color: mostly black, white or gray, as real drones are."""
    category = rng.choice(4, p=[0.45, 0.25, 0.15, 0.15])
    if category == 3:
        return rng.uniform(10, 245, 3)
    return rng.uniform(*[(8, 55), (195, 248), (60, 180)][category]) + rng.uniform(-6, 6, 3)


def loft_rings(rings: Array) -> Array:
    """Return the mesh that joins consecutive closed rings, given as (rings, vertices, 3)."""
    corners = [rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]]
    return np.stack(corners, axis=2).reshape(-1, 4, 3)


def sample_hull(rng: np.random.Generator, center: Array, half_size: Array) -> Array:
    """Sample a closed mesh whose shape lies between a box and an ellipsoid."""
    side_count = int(rng.choice([4, 8]))
    ring = make_circle(side_count, np.pi / side_count) / np.cos(np.pi / side_count)
    widths = np.array([0, rng.uniform(0.5, 1), 1, rng.uniform(0.5, 1), 0])
    rings = widths[:, None, None] * ring
    rings[..., 2] = np.array([-1, -1, rng.uniform(-0.3, 0.3), 1, 1])[:, None]
    return loft_rings(center + rings * half_size)


def make_strut(start: Array, end: Array, radius: float, taper: float = 1.0) -> Array:
    """Return a four-sided tube whose radius goes from `radius` to `taper * radius`."""
    x, y, z = (end - start) / np.linalg.norm(end - start)
    side = np.array([-y, x, 0] if abs(z) < 0.99 else [1.0, 0, 0])
    side /= np.linalg.norm(side)
    up = np.array([-z * side[1], z * side[0], x * side[1] - y * side[0]])
    ring = radius * np.array([side, up, -side, -up, side])
    return loft_rings(np.array([start + ring, end + taper * ring]))
