"""Train one network, and write a complete model directory."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mdsan_ros.datasets.yolo import read_yolo_dataset
from mdsan_ros.inference.model_store import (
    MANIFEST,
    MODEL_FILES,
    PROPOSAL_MODEL,
    SEGMENTATION_MODEL,
    VERIFIER_MODEL,
    has_cascade,
    list_model_files,
)
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.training.config import FINE_TUNING_LEARNING_RATE_SCALE, TrainingConfig
from mdsan_ros.training.distributed import RANK, join_process_group
from mdsan_ros.training.mdsan.train import train_mdsan
from mdsan_ros.training.meshes import make_mixed_airframe_sampler
from mdsan_ros.training.mstf.train import METRICS_FILE, train_mstf


@dataclass(frozen=True)
class TrainingTask:
    """The network to train, and its data. Each network ignores the fields of the others."""

    network: str  # "detector", "mdsan" or "mstf": the prefix of its files
    from_scratch: bool = False
    dataset_directories: Sequence[Path] = ()  # detector, mstf
    distractor_directories: Sequence[Path] = ()  # detector
    video_directories: Sequence[Path] = ()  # detector
    mesh_paths: Sequence[Path] = ()  # detector, mdsan
    variant: str = ""  # mdsan
    backbone: str = ""  # mstf, as are the width and the height
    width_px: int = 0
    height_px: int = 0


def train_network(task: TrainingTask, config: TrainingConfig, overwrite: bool = False) -> str:
    """Train in one process or under `torchrun`, and return a summary, which may be empty.

    The output directory receives the trained files, and from `initial_models` those of the other
    networks that it lacks. Checkpoints remain only after an interruption, and the next call
    resumes from them.
    """
    output_directory = config.output_directory
    all_names = (*MODEL_FILES, PROPOSAL_MODEL, SEGMENTATION_MODEL, METRICS_FILE)
    trained_names = [name for name in all_names if name.startswith(task.network)]
    # The manifest describes the MDSAN that `adapt` selected, and no other.
    stale_names = [MANIFEST] if task.network == "mdsan" else []
    other_paths = [
        path
        for path in list_model_files(config.initial_models or "")
        if path.name not in trained_names + stale_names
    ]
    if (output_directory / VERIFIER_MODEL).exists() and not has_cascade(str(output_directory)):
        # That verifier does not refine boxes, so it cannot work with a proposal network.
        other_paths = [path for path in other_paths if path.name != PROPOSAL_MODEL]
    added_names = [path.name for path in other_paths if not (output_directory / path.name).exists()]

    with (
        join_process_group(),
        _stage_on_rank_zero(output_directory, trained_names + added_names, overwrite) as staging,
    ):
        for path in other_paths:
            source = path if path.name in added_names else output_directory / path.name
            shutil.copyfile(source, staging / path.name)
        summary = _run_task(task, replace(config, output_directory=staging))
    if RANK == 0:
        for name in stale_names:
            (output_directory / name).unlink(missing_ok=True)
        _remove_checkpoints(config.checkpoint_directory, task.network)
    return summary


def _run_task(task: TrainingTask, config: TrainingConfig) -> str:
    config = replace(
        config,
        initial_models=None if task.from_scratch else config.initial_models,
        learning_rate_scale=1.0 if task.from_scratch else FINE_TUNING_LEARNING_RATE_SCALE,
        sample_airframe=make_mixed_airframe_sampler(task.mesh_paths),
    )
    if task.network == "mstf":
        return train_mstf(
            config, task.dataset_directories, task.backbone, task.width_px, task.height_px
        )
    if task.network == "mdsan":
        train_mdsan(config, task.variant)
        return ""
    from mdsan_ros.training.detector.train import train_detector  # Ultralytics is slow to import

    drones, distractors = (
        [sample for directory in directories for sample in read_yolo_dataset(directory)]
        for directories in (task.dataset_directories, task.distractor_directories)
    )
    train_detector(
        config, drones, distractors=distractors, video_directories=task.video_directories
    )
    return ""


@contextmanager
def _stage_on_rank_zero(directory: Path, names: list[str], overwrite: bool) -> Iterator[Path]:
    """Every rank exports, because later phases run the ONNX files. Only rank zero keeps them."""
    with (
        tempfile.TemporaryDirectory() if RANK else stage_outputs(directory, names, overwrite)
    ) as staging_directory:
        yield Path(staging_directory)


def _remove_checkpoints(directory: Path, network: str) -> None:
    for path in directory.glob(f"{network}*.safetensors"):
        path.unlink()
    if directory.is_dir() and not any(directory.iterdir()):
        directory.rmdir()
