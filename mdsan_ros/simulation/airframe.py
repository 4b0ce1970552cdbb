"""Random multirotors, built from flat faces. Body axes are x forward, y left, z up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.shapes import (
    Part,
    loft_rings,
    make_circle,
    make_strut,
    sample_color,
    sample_hull,
)


@dataclass(frozen=True)
class Airframe:
    """A mesh in spans (the largest horizontal extent is 1), with its origin at the body center."""

    faces: Array  # (n, 4, 3)
    colors: Array  # (n, 3), BGR
    hubs: Array  # (rotors, 3)
    rotor_radius: float
    rotor_color: Array
    rotor_opacity: float  # of a spinning propeller's disc
    blade_arc_rad: float  # blade rotation during one exposure; 0 renders only the disc

    @cached_property
    def discs(self) -> Array:
        """Rims of the propeller discs, shape (rotors, vertices, 3)."""
        return self.hubs[:, None] + self.rotor_radius * make_circle(20)

    @cached_property
    def normals(self) -> Array:
        """Unit face normals, shape (n, 3)."""
        normals = np.cross(self.faces[:, 2] - self.faces[:, 0], self.faces[:, 3] - self.faces[:, 1])
        return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)


def measure_span(points: Array) -> float:
    """Return the largest horizontal distance between two of the (..., 3) points."""
    projections = points.reshape(-1, 3) @ make_circle(72).T
    return float(pdist(points.reshape(-1, 3)[projections.argmax(axis=0), :2]).max())


def sample_airframe(rng: np.random.Generator) -> Airframe:
    """Sample a multirotor with 4, 6 or 8 rotors, and optional guards, legs and payload."""
    rotor_count = int(rng.choice([4, 6, 8], p=[0.8, 0.13, 0.07]))
    shell_color, frame_color, trim_color, rotor_color = (sample_color(rng) for _ in range(4))
    frame_color = shell_color if rng.random() < 0.4 else frame_color
    hubs = make_circle(rotor_count, np.pi / rotor_count)[:-1] * [rng.uniform(0.88, 1.12), 1, 1]
    radius = float(pdist(hubs).min() / 2 * rng.uniform(0.62, 0.95))
    body = rng.uniform([0.35, 0.18, 0.1], [0.8, 0.45, 0.3])  # half sizes
    hubs[:, 2] = body[2] * rng.uniform(0.1, 1.2) + rng.uniform(0.05, 0.15)

    parts = [
        (sample_hull(rng, np.zeros(3), body), shell_color if rng.random() < 0.6 else frame_color)
    ]
    parts.append(
        (sample_hull(rng, body * [0, 0, 0.7], body * rng.uniform(0.5, 1.02, 3)), shell_color)
    )
    parts += _sample_arms(rng, hubs, frame_color, trim_color)
    if rng.random() < 0.4:
        parts += _sample_guards(
            rng, hubs, radius, frame_color if rng.random() < 0.7 else trim_color
        )
    if rng.random() < 0.7:
        parts += _sample_legs(rng, hubs, body, frame_color if rng.random() < 0.7 else trim_color)
    if rng.random() < 0.45:
        payload = rng.uniform(0.08, 0.22, 3)
        center = np.array([rng.uniform(0, body[0]), 0, -body[2] - payload[2]])
        parts.append((sample_hull(rng, center, payload), sample_color(rng)))
    if rng.random() < 0.15:  # a GPS mast
        top = np.array([-0.2, 0, body[2] + rng.uniform(0.2, 0.5)])
        parts.append((make_strut(top * [1, 1, 0], top, 0.015), trim_color))
        parts.append((sample_hull(rng, top, np.array([0.11, 0.11, 0.03])), trim_color))

    faces = np.concatenate([quads for quads, _ in parts])
    rims = (hubs[:, None] + radius * make_circle(20)).reshape(-1, 3)
    span = measure_span(np.concatenate([faces.reshape(-1, 3), rims]))
    return Airframe(
        faces=faces / span,
        colors=np.concatenate([np.tile(color, (len(quads), 1)) for quads, color in parts]),
        hubs=hubs / span,
        rotor_radius=radius / span,
        rotor_color=rotor_color,
        rotor_opacity=rng.uniform(0.02, 0.12) if rng.random() < 0.6 else rng.uniform(0.1, 0.35),
        blade_arc_rad=rng.uniform(0.2, 1.4) if rng.random() < 0.45 else 0.0,
    )


def _sample_arms(
    rng: np.random.Generator, hubs: Array, color: Array, trim_color: Array
) -> list[Part]:
    thickness, taper = rng.uniform(0.03, 0.13), rng.uniform(0.5, 1)
    motor_radius, motor_length = rng.uniform(0.05, 0.13), rng.uniform(0.12, 0.32)
    front_color = sample_color(rng) if rng.random() < 0.3 else color
    root = np.array([rng.choice([0.1, 0.5]), 0.1, 0])
    parts = []
    for hub in hubs:
        mount = hub - [0, 0, motor_length]
        arm = make_strut(hub * root, hub - [0, 0, 0.75 * motor_length], thickness, taper)
        parts.append((arm, front_color if hub[0] > 0 else color))
        parts.append((make_strut(mount, hub, motor_radius, 0.8), trim_color))
    return parts


def _sample_guards(
    rng: np.random.Generator, hubs: Array, radius: float, color: Array
) -> list[Part]:
    """Sample propeller guards: complete ducts, or thin outer arcs on spokes."""
    ducted = rng.random() < 0.3
    arc_rad = 2 * np.pi if ducted else rng.uniform(1.6, 4.2)
    height = rng.uniform(0.03, 0.25) if ducted else rng.uniform(0.015, 0.07)
    clearance, drop, wall = rng.uniform([1.04, 0.08, 0.015], [1.2, 0.25, 0.045])
    section = np.array([[0, -height], [0, height], [wall, height], [wall, -height]])
    parts = []
    for hub in hubs:
        arc = make_circle(10, np.arctan2(hub[1], hub[0]) - arc_rad / 2, arc_rad)
        rings = [hub + (radius * clearance + out) * arc + [0, 0, up / 2] for out, up in section]
        parts.append((loft_rings(np.array(rings)), color))
        parts += [
            (make_strut(hub - [0, 0, drop], end, 0.016), color) for end in rings[0][[1, 5, 9]]
        ]
    return parts


def _sample_legs(rng: np.random.Generator, hubs: Array, body: Array, color: Array) -> list[Part]:
    """Sample landing gear: pegs under the motors, or four legs that may end in skids."""
    thickness = rng.uniform(0.018, 0.05)
    if rng.random() < 0.55:
        down = np.array([0, 0, rng.uniform(0.25, 0.6)])
        return [(make_strut(hub * [1, 1, 0], hub - down, thickness, 0.6), color) for hub in hubs]
    foot = np.array([*rng.uniform(0.25, 0.6, 2), -body[2] - rng.uniform(0.25, 0.8)])
    mirrors = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [-1, -1, 1]])
    struts = [make_strut(body * [0.5, 0.7, 0] * sign, foot * sign, thickness) for sign in mirrors]
    if rng.random() < 0.65:
        struts += [make_strut(foot * a, foot * b, thickness) for a, b in mirrors.reshape(2, 2, 3)]
    return [(mesh, color) for mesh in struts]
