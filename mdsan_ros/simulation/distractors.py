"""Meshes of hard negatives for the detector: aircraft, birds, wall fixtures and treetops."""

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.airframe import Airframe
from mdsan_ros.simulation.shapes import (
    loft_rings,
    make_circle,
    make_strut,
    sample_color,
    sample_hull,
)

_MIRROR = np.array([1, -1, 1])


def sample_distractor(rng: np.random.Generator) -> Airframe:
    """Sample an object that is not a drone: about 1 unit wide, x forward, y left and z up."""
    samplers = (
        _sample_airplane,
        _sample_helicopter,
        _sample_bird,
        _sample_fixture,
        _sample_treetop,
    )
    parts = samplers[rng.choice(len(samplers), p=[0.15, 0.28, 0.17, 0.32, 0.08])](rng)
    color, trim_color = sample_color(rng), sample_color(rng)
    uses_trim = [np.full(len(part), rng.random() < 0.2) for part in parts]
    faces = np.concatenate(parts)
    in_stripe = faces.mean(axis=1) @ rng.normal(0, [8, 0, 25]) > rng.uniform(0, 2)
    colors = np.where((np.concatenate(uses_trim) ^ in_stripe)[:, None], trim_color, color)
    return Airframe(faces, colors, np.zeros((0, 3)), 0.0, color, 0.0, 0.0)


def _sample_airplane(rng: np.random.Generator) -> list[Array]:
    body_radius, chord, sweep = rng.uniform([0.035, 0.09, -0.1], [0.07, 0.2, 0.25])
    root = np.array([rng.uniform(0, 0.2), 0, rng.choice([-0.7, 0.9]) * body_radius])
    tip = root + [-max(sweep, 0), rng.uniform(0.35, 0.65), rng.uniform(0, 0.06)]
    fin = np.array([-0.5, 0, rng.uniform(0.13, 0.24)])
    tail = fin if rng.random() < 0.3 else np.array([-0.45, 0, body_radius / 2])
    right = [
        _make_wing(root, tip, chord, rng.uniform(0.3, 1)),
        _make_wing(tail, tail + [-0.04, rng.uniform(0.12, 0.2), 0], 0.08, 0.6),
    ]
    if rng.random() < 0.6:
        engine = root + 0.3 * (tip - root) - [0, 0, 0.02]
        right.append(make_strut(engine - [0.06, 0, 0], engine + [0.12, 0, 0], 0.03))
    if rng.random() < 0.35:
        right.append(
            make_strut(np.array([0, 0.08, 0]), np.array([0, 0.1, -body_radius - 0.05]), 0.014)
        )
    body = [
        _make_fuselage(-0.5, 0.5, body_radius),
        _make_wing(np.array([-0.38, 0, 0]), fin, 0.2, 0.4),
    ]
    return body + right + [part * _MIRROR for part in right]


def _sample_helicopter(rng: np.random.Generator) -> list[Array]:
    cabin = rng.uniform([0.16, 0.06, 0.06], [0.26, 0.09, 0.1])
    end, hub = np.array([-0.58, 0, 0.04]), np.array([0, 0, cabin[2] + 0.05])
    skid = make_strut(
        np.array([-0.1, 0.09, -0.04 - cabin[2]]), np.array([0.2, 0.09, -0.04 - cabin[2]]), 0.008
    )
    parts = [
        sample_hull(rng, np.array([0.04, 0, 0]), cabin),
        make_strut(np.zeros(3), end, 0.04, 0.4),
        make_strut(np.zeros(3), hub, 0.025),
        _make_wing(end - [0, 0, 0.05], end + [-0.04, 0, 0.13], 0.09, 0.5),
    ]
    parts.append(sample_hull(rng, np.array([-0.03, 0, 0.8 * cabin[2]]), cabin * [0.7, 0.7, 0.5]))
    parts.append(_make_wing(end + [0.1, -0.1, 0], end + [0.1, 0.1, 0], 0.05, 1))
    # Its rotor turns slowly enough for a camera to freeze the blades.
    tips = make_circle(int(rng.integers(2, 6)), rng.uniform(0, np.pi))[:-1] * rng.uniform(0.25, 0.5)
    coning, thickness = rng.uniform([0, 0.002], [0.05, 0.012])
    blades = [make_strut(hub, hub + tip + [0, 0, coning], thickness, 0.4) for tip in tips]
    return [*parts, skid, skid * _MIRROR, *blades[: len(blades) * (rng.random() < 0.8)]]


def _sample_fixture(rng: np.random.Generator) -> list[Array]:
    """Sample a lamp, camera or box on a wall: similar to a drone's body, but without arms."""
    size = rng.uniform([0.25, 0.15, 0.1], [0.5, 0.4, 0.3])
    parts = [sample_hull(rng, np.zeros(3), size)]
    for _ in range(rng.integers(4)):
        parts.append(
            sample_hull(rng, rng.normal(0, 0.5) * size * [1, 0, 1], size * rng.uniform(0.3, 0.9, 3))
        )
        start, end = rng.normal(0, 0.5 * size, (2, 3))
        parts.append(make_strut(start, end, rng.uniform(0.02, 0.15)))
    if rng.random() < 0.4:
        parts.append(
            make_strut(np.zeros(3), rng.normal(0, [0.15, 0.15, 0.5]), rng.uniform(0.02, 0.06))
        )
    return parts


def _sample_treetop(rng: np.random.Generator) -> list[Array]:
    tips = rng.normal([0, 0, 0.05], 0.2, (rng.integers(7, 25), 3))
    fronds = [_make_wing(np.zeros(3), tip, rng.uniform(0.02, 0.1), 0.3) for tip in tips]
    return [make_strut(np.zeros(3), np.array([0.02, 0, -rng.uniform(0.3, 0.8)]), 0.02), *fronds]


def _sample_bird(rng: np.random.Generator) -> list[Array]:
    length, body_radius, chord, flap_angle = rng.uniform(
        [0.18, 0.035, 0.12, -0.9], [0.35, 0.08, 0.25, 1.2]
    )
    tip_angle = flap_angle - rng.uniform(0, 1)
    wrist = 0.24 * np.array([rng.uniform(0, 0.3), np.cos(flap_angle), np.sin(flap_angle)])
    tip = wrist + 0.3 * np.array([-rng.uniform(0, 0.6), np.cos(tip_angle), np.sin(tip_angle)])
    right = [
        _make_wing(np.zeros(3), wrist, chord, 1),
        _make_wing(wrist, tip, chord, rng.uniform(0.1, 0.6)),
    ]
    right.append(_make_wing(np.array([-length, 0, 0]), np.array([-length, 0.06, 0]), 0.14, 0.5))
    body = _make_fuselage(-length, 0.8 * length, body_radius)
    return [body, *right, *(part * _MIRROR for part in right)]


def _make_fuselage(tail_x: float, nose_x: float, body_radius: float) -> Array:
    stations_x = tail_x + (nose_x - tail_x) * np.array([0, 0.35, 0.8, 0.93, 1])
    rings = (
        body_radius
        * np.array([0.2, 1, 1, 0.75, 0.1])[:, None, None]
        * np.roll(make_circle(6), 1, axis=1)
    )
    rings[..., 0] = stations_x[:, None]
    return loft_rings(rings)


def _make_wing(root: Array, tip: Array, chord: float, taper: float) -> Array:
    normal = np.cross([1, 0, 0], tip - root)
    half_thickness, half_chord = (
        0.06 * chord * normal / np.linalg.norm(normal),
        np.array([chord / 2, 0, 0]),
    )
    section = np.array([half_chord, half_thickness, -half_chord, -half_thickness, half_chord])
    return loft_rings(np.array([root + section, tip + taper * section]))
