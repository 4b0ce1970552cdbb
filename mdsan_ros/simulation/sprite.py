"""Render an airframe from one viewpoint, and composite the sprite onto an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.airframe import Airframe
from mdsan_ros.simulation.shapes import make_circle

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Light:
    """Lambertian lighting by the sun and the sky."""

    sun_direction: Array  # unit vector, in the axes of the view
    ambient: float
    direct: float
    haze: float  # the fraction of the background that shows through the airframe

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Light":
        """Sample outdoor lighting, with the sun usually above."""
        sun = rng.normal([0, -1, 0], 0.7)
        ambient, direct, haze = rng.uniform([0.25, 0.05, -0.3], [0.8, 0.7, 0.25])
        return cls(sun / np.linalg.norm(sun), ambient, direct, max(haze, 0.0))


@dataclass(frozen=True)
class Sprite:
    """A rendered airframe. `outline` is in spans from its origin, x right and y down."""

    pixels: Array  # premultiplied BGRA
    origin_px: Array
    span_px: float
    outline: Array  # convex hull, propeller discs included

    def compute_box(self, center_px: Array, pixels_from_spans: Array) -> Array:
        """Return center x, center y, width and height in pixels of what `paste` would draw."""
        outline = self.outline @ pixels_from_spans.T + center_px
        min_corner, max_corner = outline.min(axis=0), outline.max(axis=0)
        return np.concatenate([(min_corner + max_corner) / 2, max_corner - min_corner])

    def paste(self, image: Array, center_px: Array, pixels_from_spans: Array) -> None:
        """Composite in place. The 2×2 matrix holds scale, roll and local lens distortion."""
        box = self.compute_box(center_px, pixels_from_spans)
        min_corner = np.maximum(box[:2] - box[2:] / 2 - 2, 0).astype(int)
        max_corner = np.minimum(box[:2] + box[2:] / 2 + 3, image.shape[1::-1]).astype(int)
        if (max_corner <= min_corner).any():
            return
        # Warp at a multiple of the size, then average: thin arms fade and do not flicker.
        supersampling = max(1, round(self.span_px / np.linalg.norm(pixels_from_spans[:, 0])))
        linear = pixels_from_spans * supersampling / self.span_px
        shift = (center_px - min_corner + 0.5) * supersampling - 0.5 - linear @ self.origin_px
        size = (max_corner - min_corner).tolist()
        layer = cv2.warpAffine(
            self.pixels,
            np.column_stack([linear, shift]),
            (size[0] * supersampling, size[1] * supersampling),
        )
        layer = cv2.resize(layer, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        region = image[min_corner[1] : max_corner[1], min_corner[0] : max_corner[0]]
        region[:] = np.minimum(layer[..., :3] + region * (1 - layer[..., 3:] / 255) + 0.5, 255)


def render_sprite(
    airframe: Airframe,
    view_from_body: Array,
    distance_spans: float,
    light: Light,
    rng: np.random.Generator,
    span_px: float = 200.0,
) -> Sprite:
    """Render an airframe in perspective, `span_px` pixels to the span.

    The view frame has z toward the airframe's origin, x right and y down. `rng` samples the
    propeller phases.
    """

    def project_points(points: Array) -> tuple[Array, Array]:
        points_view = points @ view_from_body.T
        return points_view[..., :2] / (1 + points_view[..., 2:] / distance_spans), points_view[
            ..., 2
        ]

    faces, depth = project_points(airframe.faces)
    discs, _ = project_points(airframe.discs)
    corners = np.concatenate([faces.reshape(-1, 2), discs.reshape(-1, 2)]).astype(np.float32)
    outline = cv2.convexHull(corners)[:, 0]
    origin_px = 2 - outline.min(axis=0) * span_px
    width, height = (np.ptp(outline, axis=0) * span_px + 5).astype(int)

    def to_fixed_point(points: Array) -> Array:
        return ((points * span_px + origin_px) * 2**_SUBPIXEL_BITS).round().astype(np.int32)

    def fill_polygons(canvas: Array, polygons: Array, bgr: Array, opacity: float) -> None:
        colors = np.column_stack([np.clip(bgr, 0, 255), np.full(len(bgr), 255)]) * opacity
        for polygon, color in zip(to_fixed_point(polygons), colors.tolist(), strict=True):
            cv2.fillConvexPoly(canvas, polygon, color, cv2.LINE_8, _SUBPIXEL_BITS)

    normals = airframe.normals @ view_from_body.T
    normals *= np.where(normals[:, 2:] > 0, -1, 1)  # the side that faces the camera
    shade = light.ambient + light.direct * np.maximum(normals @ light.sun_direction, 0)
    shaded_colors = (airframe.colors + 12) * shade[:, None]
    back_to_front = np.argsort(-depth.mean(axis=1))

    # Propellers go under the solid parts: they are translucent, so depth order barely shows.
    canvas = np.zeros((height, width, 4), np.uint8)
    rotor_bgr = airframe.rotor_color * (light.ambient + light.direct / 2)
    fill_polygons(canvas, discs, np.tile(rotor_bgr, (len(discs), 1)), airframe.rotor_opacity)
    if airframe.blade_arc_rad:
        blades, _ = project_points(_sample_blade_sectors(airframe, rng))
        opacity = min(0.95, airframe.rotor_opacity + 0.2 / airframe.blade_arc_rad)
        fill_polygons(canvas, blades, np.tile(rotor_bgr, (len(blades), 1)), opacity)
    fill_polygons(canvas, faces[back_to_front], shaded_colors[back_to_front], 1 - light.haze)
    return Sprite(canvas, origin_px, span_px, outline)


def _sample_blade_sectors(airframe: Airframe, rng: np.random.Generator) -> Array:
    """Sample the two sectors that each propeller sweeps during one exposure."""
    sectors = []
    for hub in airframe.hubs:
        arc = make_circle(3, rng.uniform(0, np.pi), airframe.blade_arc_rad) * airframe.rotor_radius
        arc[:, 2] = np.linspace(-0.04, 0.04, len(arc)) * airframe.rotor_radius  # blade pitch
        sectors += [np.vstack([hub, hub + side * arc]) for side in (1, -1)]
    return np.array(sectors)
