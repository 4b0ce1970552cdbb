"""The parts that synthetic training images are composed of: backgrounds and sprites."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.images import find_images, read_image
from mdsan_ros.simulation.background import generate_panorama
from mdsan_ros.simulation.distractors import sample_distractor
from mdsan_ros.simulation.sprite import Light, Sprite, render_sprite
from mdsan_ros.training.augmentation import sample_view
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.parallel import generate_samples, generate_within_budget

_HORIZON_ROWS = slice(560, 960)  # of a generated panorama
_VIEWS_PER_AIRFRAME = 3
_MIN_AIRFRAME_COUNT, _MAX_AIRFRAME_COUNT = 20, 15_000


class DroneSprite(NamedTuple):
    sprite: Sprite
    view_from_body: Array


def load_backgrounds(config: TrainingConfig) -> list[Array]:
    """Return the BGR images of `background_directories`, then generated landscapes."""
    real_images = [
        read_image(path)
        for directory in config.background_directories
        for path in find_images(directory)
    ]
    landscapes = generate_samples(
        lambda rng: generate_panorama(rng)[_HORIZON_ROWS],
        config.derive_seed("backgrounds"),
        config.scale_count(per_minute=2, min_count=2, max_count=36),
    )
    return [*real_images, *landscapes]


def render_drone_sprites(
    config: TrainingConfig, time_fraction: float, sprites_per_step: float = 1.0
) -> list[DroneSprite]:
    """Render as many views of sampled airframes as the budget allows."""

    def render_views(rng: np.random.Generator) -> list[DroneSprite]:
        airframe, sprites = config.sample_airframe(rng), []
        for _ in range(_VIEWS_PER_AIRFRAME):
            view_from_body, range_spans = sample_view(rng), 1 / rng.uniform(0.01, 0.2)
            sprite = render_sprite(airframe, view_from_body, range_spans, Light.sample(rng), rng)
            sprites.append(DroneSprite(sprite, view_from_body))
        return sprites

    views_by_airframe = generate_within_budget(
        render_views,
        config,
        "airframes",
        time_fraction=time_fraction,
        samples_per_step=sprites_per_step / _VIEWS_PER_AIRFRAME,
        min_count=_MIN_AIRFRAME_COUNT,
        max_count=_MAX_AIRFRAME_COUNT,
    )
    return [sprite for views in views_by_airframe for sprite in views]


def render_distractor_sprites(config: TrainingConfig, count: int) -> list[Sprite]:
    """Render birds, aircraft and other non-drones, which bank more steeply than drones."""

    def render_distractor(rng: np.random.Generator) -> Sprite:
        bank = Rotation.from_rotvec(rng.normal(0, 0.35, 3)).as_matrix()
        distractor, view_from_body = sample_distractor(rng), bank @ sample_view(rng)
        return render_sprite(distractor, view_from_body, 50, Light.sample(rng), rng, span_px=120)

    return list(generate_samples(render_distractor, config.derive_seed("distractors"), count))
