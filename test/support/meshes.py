"""A generated mesh file."""

import trimesh


def write_quadrotor_mesh(path):
    """Write a quadrotor without propellers: 300 mm across, 40 mm high, and with y up."""
    extents_mm = [(300, 15, 15), (15, 15, 300), (70, 40, 70)]
    parts = [trimesh.creation.box(extents).subdivide_to_size(12) for extents in extents_mm]
    trimesh.util.concatenate(parts).export(path)
    return path
