"""Equirectangular background panoramas: procedural, or converted from a real image."""

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array

_WIDTH, _HEIGHT = 3072, 1536
_HORIZON_ROW = _HEIGHT // 2


def generate_panorama(rng: np.random.Generator) -> Array:
    """Generate a BGR panorama of sky, clouds, hills, fields, buildings and trees."""
    zenith_color = rng.uniform([170, 110, 50], [245, 180, 140])
    horizon_color = rng.uniform(195, 235) + rng.uniform(-10, 10, 3)
    height = np.linspace(1, 0, _HORIZON_ROW, dtype=np.float32)[:, None, None] ** 0.6
    sky = (horizon_color + (zenith_color - horizon_color) * height).astype(np.float32)
    cloud_cover = np.clip(_sample_fractal_noise(rng, 0.55) * 1.2 + rng.uniform(-1, 0.4), 0, 1)[
        ..., None
    ]
    sky = sky + (rng.uniform(180, 250) - sky) * cloud_cover

    grass, soil = rng.uniform([[30, 80, 45], [60, 90, 105]], [[80, 140, 110], [120, 150, 175]])
    soil_fraction = np.clip(_sample_fractal_noise(rng, 0.6) + 0.4, 0, 1)[..., None]
    ground = grass.astype(np.float32) + (soil - grass).astype(np.float32) * soil_fraction
    ground *= 1 + 0.13 * _sample_fractal_noise(rng, 0.95)[..., None]
    panorama = np.vstack([sky, ground]).clip(0, 255).astype(np.uint8)

    for distance in (0.75, 0.45):
        ridge = _HORIZON_ROW - np.abs(_sample_fractal_noise(rng, 0.5)[0] + 1) * 45 * distance
        hill = np.column_stack([np.arange(_WIDTH), ridge])
        outline = np.vstack([hill, [[_WIDTH, _HORIZON_ROW], [0, _HORIZON_ROW]]]).astype(np.int32)
        cv2.fillPoly(
            panorama, [outline], (grass + (horizon_color - grass) * distance).tolist(), cv2.LINE_AA
        )
    for proximity in np.sort(rng.random(rng.integers(60, 260)) ** 3):
        base_px = np.array([rng.uniform(0, _WIDTH), _HORIZON_ROW + 2 + 90 * proximity])
        draw_object = _draw_building if rng.random() < 0.25 else _draw_tree
        draw_object(panorama, rng, base_px, 10 + 60 * proximity)
    return panorama


def convert_to_panorama(image: Array) -> Array:
    """Return a 2:1 image unchanged, as equirectangular. Tile any other by reflection."""
    height, width = image.shape[:2]
    if width == 2 * height:
        return image
    tile = cv2.resize(image, (_WIDTH // 4, min(_HEIGHT, _WIDTH // 4 * height // width)))
    above = (_HEIGHT - len(tile)) // 2
    below = _HEIGHT - len(tile) - above
    return cv2.copyMakeBorder(tile, above, below, 0, 3 * _WIDTH // 4, cv2.BORDER_REFLECT)


def render_background(panorama: Array, rays_world: Array, size: tuple[int, int]) -> Array:
    """Render the panorama as a camera sees it.

    Args:
        panorama: Equirectangular BGR image.
        rays_world: Unit rays on a coarse grid over the image, shape (rows, columns, 3).
        size: Width and height of the result in pixels.
    """
    x, y, z = np.moveaxis(rays_world, -1, 0)
    # Azimuths are measured from the mean ray, so that no seam lies between grid points.
    center_azimuth = np.arctan2(y.mean(), x.mean())
    azimuth = center_azimuth + (np.arctan2(y, x) - center_azimuth + np.pi) % (2 * np.pi) - np.pi
    rows, columns = panorama.shape[:2]
    grid = np.dstack([-azimuth / (2 * np.pi) * columns, np.arccos(z) / np.pi * (rows - 1)])
    dense = cv2.resize(grid.astype(np.float32), size)
    return cv2.remap(
        panorama, dense[..., 0], dense[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )


def _sample_fractal_noise(rng: np.random.Generator, roughness: float) -> Array:
    """Sample half a panorama of unit-variance noise that is periodic in azimuth."""
    noise: Array = np.zeros((3, 6), np.float32)
    for octave in range(9):
        noise += roughness**octave * rng.standard_normal(noise.shape, np.float32)
        noise = cv2.pyrUp(np.pad(noise, ((0, 0), (2, 2)), "wrap"))[:, 4:-4]
    noise = cv2.resize(noise, (_WIDTH, _HORIZON_ROW))
    return (noise - noise.mean()) / noise.std()


def _draw_tree(panorama: Array, rng: np.random.Generator, base_px: Array, size_px: float) -> None:
    crown = base_px - [0, size_px * rng.uniform(0.5, 0.9)]
    trunk = np.array([base_px, crown], np.int32)
    cv2.polylines(panorama, [trunk], False, (35, 45, 60), 1 + int(size_px / 18), cv2.LINE_AA)
    leaf_color = rng.uniform([20, 60, 25], [60, 115, 85])
    for x, y in rng.normal(crown, size_px * 0.16, (45, 2)).astype(int).tolist():
        radius = 1 + int(size_px * rng.uniform(0.03, 0.1))
        cv2.circle(
            panorama, (x, y), radius, (leaf_color * rng.uniform(0.6, 1.3)).tolist(), -1, cv2.LINE_AA
        )


def _draw_building(
    panorama: Array, rng: np.random.Generator, base_px: Array, size_px: float
) -> None:
    width, height = (size_px * rng.uniform([0.8, 0.6], [2.5, 2.0])).astype(int)
    left, top = int(base_px[0]), int(base_px[1]) - height
    wall = panorama[top : top + height, left : left + width]
    color = rng.uniform(80, 210) + rng.uniform(-20, 20, 3)
    wall[:] = color
    pitch = max(4, int(size_px / 5))
    rows, columns = (np.arange(side) % pitch >= pitch // 2 for side in wall.shape[:2])
    wall[np.ix_(rows, columns)] = color * rng.uniform(0.3, 0.7)
    wall[: pitch // 3] = color * 0.5
