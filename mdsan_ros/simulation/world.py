"""A simulated scene, and the renderer of the observer's camera."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.camera import Camera
from mdsan_ros.geometry.line_of_sight import compute_line_of_sight_frame
from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.io.images import find_images, read_image
from mdsan_ros.observations import View
from mdsan_ros.simulation.airframe import Airframe, sample_airframe
from mdsan_ros.simulation.background import (
    convert_to_panorama,
    generate_panorama,
    render_background,
)
from mdsan_ros.simulation.sensor import Sensor
from mdsan_ros.simulation.sprite import Light, render_sprite
from mdsan_ros.simulation.trajectories import Flight, plan_flight

_EXPOSURE_S = 0.004
_RAY_GRID_STEP_PX = 8
_JACOBIAN_STEP_RAD = 1e-3
_MIN_DISTANCE_SPANS = 1.5
_MIN_SPRITE_SPAN_PX = 200


def make_camera(width: int = 640, height: int = 480, fisheye: bool = False) -> Camera:
    """Make a camera whose focal length is 600 px (fisheye: 380 px) per 640 px of width."""
    focal = width * (380 if fisheye else 600) / 640
    lens = ("equidistant", (-0.02, 0.004, 0.0, 0.0)) if fisheye else ("plumb_bob", ())
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, *lens)


@dataclass
class World:
    """A flight and its appearance. `rng` supplies sensor noise and propeller phases."""

    flight: Flight
    camera: Camera
    airframes: list[Airframe]
    size_m: float
    panorama: Array
    light: Light
    sensor: Sensor
    rng: np.random.Generator

    @classmethod
    def create(
        cls,
        scenario: str,
        duration_s: float,
        seed: int,
        *,
        camera: Camera | None = None,
        target_count: int = 1,
        size_m: float = 0.45,
        range_m: float = 6.0,
        background_directory: Path | None = None,
    ) -> "World":
        """Sample airframes, lighting, sensor, background and flight from `seed`.

        `size_m` is the targets' span. The background is a random image of
        `background_directory`, or procedural without one.
        """
        rng = np.random.default_rng([seed, 0xF117])  # independent of the training streams
        airframes = [sample_airframe(rng) for _ in range(target_count)]
        light, sensor = Light.sample(rng), Sensor.sample(rng, severity=0.4)
        if background_directory:
            paths = find_images(background_directory)
            panorama = convert_to_panorama(read_image(paths[rng.integers(len(paths))]))
        else:
            panorama = generate_panorama(rng)
        flight = plan_flight(scenario, duration_s, rng, max(target_count, 1), range_m)
        return cls(flight, camera or make_camera(), airframes, size_m, panorama, light, sensor, rng)

    def get_view(self, time_s: float) -> View:
        """Return the camera and its pose, with the autopilot's attitude error."""
        attitude = self.flight.estimated_from_world(time_s) @ self.flight.world_from_camera(time_s)
        return View(self.camera, CameraPose(attitude, self.flight.observer.position_m(time_s)))

    def render(self, time_s: float) -> tuple[Array, dict[int, Array]]:
        """Render one uncompressed frame.

        Returns:
            The BGR image, and by target index the box (center x, center y, width, height in
            pixels) of each target whose center is inside the image.
        """
        world_from_camera = self.flight.world_from_camera(time_s)
        image_size = (self.camera.width, self.camera.height)
        image = render_background(self.panorama, self._grid_rays @ world_from_camera.T, image_size)

        def compute_range_m(index: int) -> float:
            return float(np.linalg.norm(self.flight.relative_state(time_s, index)[:3]))

        boxes = {}
        for index in sorted(range(len(self.airframes)), key=compute_range_m, reverse=True):
            box = self._draw_target(image, index, time_s, world_from_camera)
            if box is not None:
                boxes[index] = box

        world_from_later_camera = self.flight.world_from_camera(time_s + _EXPOSURE_S)
        later_axis = world_from_camera.T @ world_from_later_camera[:, 2]
        motion_blur_px = self.camera.fx * later_axis[:2]
        return self.sensor.apply_effects(image, self.rng, motion_blur_px), boxes

    def _draw_target(
        self, image: Array, index: int, time_s: float, world_from_camera: Array
    ) -> Array | None:
        """Draw a target in place. Return its box, or None if its center is outside the image."""
        offset_m = self.flight.relative_state(time_s, index)[:3]
        range_m = float(np.linalg.norm(offset_m))
        distance_spans = range_m / self.size_m
        world_from_view = compute_line_of_sight_frame(offset_m / range_m, world_from_camera[:, 0])

        # Finite differences across the line of sight give the projection's local Jacobian.
        offsets = _JACOBIAN_STEP_RAD * np.vstack([np.zeros(3), world_from_view[:, :2].T])
        rays = (world_from_view[:, 2] + offsets) @ world_from_camera
        center_px, *neighbors_px = self.camera.project_rays(rays)
        step_spans = _JACOBIAN_STEP_RAD * distance_spans
        pixels_from_spans = (np.array(neighbors_px) - center_px).T / step_spans
        span_px = float(np.linalg.norm(pixels_from_spans[:, 0]))

        image_size = np.array([self.camera.width, self.camera.height])
        may_be_visible = (np.abs(center_px - image_size / 2) < image_size / 2 + span_px).all()
        has_usable_size = 1 < span_px < 2 * image_size.max()
        if not (may_be_visible and has_usable_size and distance_spans > _MIN_DISTANCE_SPANS):
            return None
        sprite = render_sprite(
            self.airframes[index],
            world_from_view.T @ self.flight.targets[index].world_from_body(time_s),
            distance_spans,
            self.light,
            self.rng,
            max(_MIN_SPRITE_SPAN_PX, span_px),
        )
        sprite.paste(image, center_px, pixels_from_spans)
        is_inside = (center_px >= 0).all() and (center_px < image_size).all()
        return sprite.compute_box(center_px, pixels_from_spans) if is_inside else None

    @cached_property
    def _grid_rays(self) -> Array:
        """Unit rays in the optical frame on a coarse pixel grid, shape (rows, columns, 3)."""
        columns, rows = (
            self.camera.width // _RAY_GRID_STEP_PX,
            self.camera.height // _RAY_GRID_STEP_PX,
        )
        x = (np.arange(columns) + 0.5) * self.camera.width / columns - 0.5
        y = (np.arange(rows) + 0.5) * self.camera.height / rows - 0.5
        rays = self.camera.unproject_pixels(np.dstack(np.meshgrid(x, y)).reshape(-1, 2))
        return np.nan_to_num(rays).reshape(rows, columns, 3)
