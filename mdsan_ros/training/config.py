"""The configuration of one training run."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.simulation.airframe import sample_airframe
from mdsan_ros.training.distributed import RANK
from mdsan_ros.training.meshes import AirframeSampler
from mdsan_ros.training.onnx_io import load_weights
from mdsan_ros.training.trainer import Budget

FINE_TUNING_LEARNING_RATE_SCALE = 0.4
_NOMINAL_STEPS_PER_MINUTE = 200


@dataclass(frozen=True)
class TrainingConfig:
    """Directories, budget, seed and data sources.

    Each random stream derives from `seed` and its own name, so that none depends on how much
    another has consumed.

    Attributes:
        initial_models: The model directory to start from: "" for the shipped models, and None
            to train from scratch.
        background_directories: Images without drones, behind the synthetic ones.
        flight_directories: CSV files of recorded paths, which some of MDSAN's targets fly.
        learning_rate_scale: Multiplies every learning rate. Fine-tuning needs less than 1.
    """

    output_directory: Path
    checkpoint_directory: Path
    budget: Budget
    seed: int = 0
    initial_models: str | None = ""
    background_directories: Sequence[Path] = ()
    flight_directories: Sequence[Path] = ()
    sample_airframe: AirframeSampler = sample_airframe
    learning_rate_scale: float = 1.0

    def derive_seed(self, name: str) -> int:
        """Return the seed of the stream `name`, which is the same in every process."""
        return zlib.crc32(f"{self.seed}/{name}".encode())

    def make_rng(self, name: str) -> np.random.Generator:
        """Return this process's generator of the stream `name`."""
        return np.random.default_rng([self.derive_seed(name), RANK])

    def seed_torch(self, name: str) -> None:
        """Seed weight initialization and dropout. Call it before building the network `name`."""
        torch.manual_seed(self.derive_seed(name) + RANK)

    def load_initial_weights(self, model: nn.Module, name: str) -> None:
        """Load `name`.onnx from `initial_models`. When training from scratch, do nothing."""
        if self.initial_models is not None:
            load_weights(model, get_model_path(self.initial_models, f"{name}.onnx"))

    def get_checkpoint_path(self, name: str) -> Path:
        return self.checkpoint_directory / f"{name}.safetensors"

    def scale_budget(self, fraction: float) -> "TrainingConfig":
        """Return the configuration of one phase. See `Budget.scale`."""
        return replace(self, budget=self.budget.scale(fraction))

    def scale_count(self, per_minute: float, min_count: int, max_count: int) -> int:
        """Return a count that is proportional to the budget, within the given limits."""
        minutes = self.budget.steps / _NOMINAL_STEPS_PER_MINUTE or self.budget.minutes
        return int(np.clip(per_minute * minutes, min_count, max_count))
