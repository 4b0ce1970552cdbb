"""`mdsan train`"""

from argparse import Namespace
from pathlib import Path

from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.distributed import RANK
from mdsan_ros.training.pipeline import TrainingTask, train_network
from mdsan_ros.training.trainer import Budget


def run(options: Namespace) -> None:
    task = TrainingTask(
        options.network,
        options.from_scratch,
        # Each network's parser has only some of these options.
        dataset_directories=getattr(options, "data", ()),
        distractor_directories=getattr(options, "distractors", ()),
        video_directories=getattr(options, "videos", ()),
        mesh_paths=getattr(options, "meshes", ()),
        variant=getattr(options, "variant", ""),
        backbone=getattr(options, "backbone", ""),
        width_px=getattr(options, "width", 0),
        height_px=getattr(options, "height", 0),
    )
    summary = train_network(task, make_training_config(options, options.models), options.overwrite)
    if RANK == 0:
        if summary:
            print(summary)
        print_model_usage(options.out)


def make_training_config(options: Namespace, initial_models: str) -> TrainingConfig:
    """Convert the options that `train` and `adapt` share."""
    return TrainingConfig(
        output_directory=options.out,
        checkpoint_directory=options.out / "checkpoints",
        budget=Budget(options.minutes, options.steps),
        seed=options.seed,
        initial_models=initial_models,
        background_directories=getattr(options, "backgrounds", ()),
        flight_directories=getattr(options, "flights", ()),
    )


def print_model_usage(model_directory: Path) -> None:
    print(
        f"Wrote {model_directory}. "
        f"Use it with --models {model_directory} or models:={model_directory}"
    )
