"""Training of `mstf.onnx` from labeled datasets, and its evaluation on the validation split."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from mdsan_ros.datasets.rgbt import MFNET_CLASSES, RgbtDataset, RgbtSample, read_rgbt_dataset
from mdsan_ros.errors import MdsanError
from mdsan_ros.evaluation.segmentation_metrics import evaluate_samples, format_metrics
from mdsan_ros.inference.model_store import SEGMENTATION_MODEL, get_segmentation_model_path
from mdsan_ros.io.tables import write_json
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.classes import Classes
from mdsan_ros.segmentation.metadata import ModelMetadata
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.segmentation.thermal_normalization import PercentileNormalization
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.mstf.clip_sampler import ClipSampler
from mdsan_ros.training.mstf.model import DEFAULT_BACKBONE, MstfNet
from mdsan_ros.training.mstf.onnx_model import export_model, load_model
from mdsan_ros.training.mstf.phases import train_frame_layers, train_temporal_layers

_logger = logging.getLogger(__name__)

METRICS_FILE = "mstf_metrics.json"
LEARNING_RATE = 3e-3
DEFAULT_METADATA = ModelMetadata(
    MFNET_CLASSES, PercentileNormalization(), DEFAULT_BACKBONE, size=(480, 320)
)
# Checkpoint name, training function, and fraction of a time budget.
_PHASES = (("mstf_frames", train_frame_layers, 0.9), ("mstf_clips", train_temporal_layers, 0.1))


def train_mstf(
    config: TrainingConfig,
    dataset_directories: Sequence[Path],
    backbone: str = "",
    width: int = 0,
    height: int = 0,
) -> str:
    """Write `mstf.onnx` and `METRICS_FILE` to `config.output_directory`.

    Args:
        backbone: A timm model name. Any but the initial model's starts from ImageNet weights.
        width, height: The network's input size in pixels. 0 keeps the initial model's.

    Returns:
        A printable summary of the metrics.
    """
    datasets = [read_rgbt_dataset(directory) for directory in dataset_directories]
    config.seed_torch("mstf")
    model, initial = None, DEFAULT_METADATA
    if config.initial_models is not None:
        model, initial = load_model(get_segmentation_model_path(config.initial_models))
    metadata = replace(
        initial,
        classes=_select_classes(datasets, initial.classes),
        backbone=backbone or initial.backbone,
        size=(width or initial.size[0], height or initial.size[1]),
    )
    class_count = len(metadata.classes.names)
    training_samples = _collect_samples(datasets, "train", class_count)
    validation_samples = _collect_samples(datasets, "val", class_count)
    if not training_samples:
        raise MdsanError("the training split is empty: every labeled image is in val or test")

    learning_rate = LEARNING_RATE  # unscaled, if any layer is untrained
    if model is None or metadata.backbone != initial.backbone:
        model = MstfNet(class_count, metadata.backbone, pretrained=True)
    elif metadata.classes.names != initial.classes.names:
        model.reset_classifier(class_count)
    else:
        learning_rate *= config.learning_rate_scale
    sampler = ClipSampler(training_samples, metadata)
    for name, train_phase, time_fraction in _PHASES:
        train_phase(
            model,
            sampler,
            budget=config.budget.scale(time_fraction),
            learning_rate=learning_rate,
            checkpoint_path=config.get_checkpoint_path(name),
            seed=config.derive_seed(name),
        )
    export_model(model, metadata, config.output_directory / SEGMENTATION_MODEL)

    if validation_samples:
        return f"On val.txt: {_evaluate_model(config.output_directory, 'val', validation_samples)}"
    summary = _evaluate_model(config.output_directory, "train", training_samples)
    return f"On the training set, for lack of val.txt: {summary}"


def _select_classes(datasets: Sequence[RgbtDataset], default: Classes) -> Classes:
    """Return the classes that the datasets declare, or `default` if none does."""
    declared = [dataset.classes for dataset in datasets if dataset.classes]
    if not declared:
        _logger.info("no classes.txt: assuming that the ids mean %s", ", ".join(default.names))
        return default
    for classes in declared:
        if classes != declared[0]:
            raise MdsanError(
                "all datasets must have the same classes, but one has "
                f"[{', '.join(declared[0].names)}] and another [{', '.join(classes.names)}]"
            )
    return declared[0]


def _collect_samples(
    datasets: Sequence[RgbtDataset], split: str, class_count: int
) -> list[RgbtSample]:
    """Return a split's samples, validated so that a bad file is reported before training."""
    samples = [sample for dataset in datasets for sample in dataset.splits.get(split, [])]
    for sample in samples:
        sample.validate(class_count)
    return samples


def _evaluate_model(model_directory: Path, split: str, samples: Sequence[RgbtSample]) -> str:
    """Score the exported model, write `METRICS_FILE` beside it, and return the metrics as text."""
    metrics = evaluate_samples(Segmenter(Parameters(models=str(model_directory))), samples)
    write_json(model_directory / METRICS_FILE, {"split": split, **asdict(metrics)})
    return format_metrics(metrics)
