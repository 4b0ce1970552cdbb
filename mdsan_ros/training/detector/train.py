"""Train the detection cascade, and export its ONNX files."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from mdsan_ros.datasets.yolo import DetectionSample
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.crops import CROP_PX
from mdsan_ros.inference.model_store import PROPOSAL_MODEL, VERIFIER_MODEL, has_cascade
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.detector.dataset import WINDOW_SIDES_PX, WindowDataset
from mdsan_ros.training.detector.losses import CascadeLoss
from mdsan_ros.training.detector.model import CascadeModel, convert_to_yolo_input
from mdsan_ros.training.detector.quantization import quantize_yolo
from mdsan_ros.training.detector.sources import Sources, load_sources
from mdsan_ros.training.detector.video_samples import read_video_samples
from mdsan_ros.training.distributed import DEVICE
from mdsan_ros.training.onnx_io import export_onnx
from mdsan_ros.training.trainer import fit

_log = logging.getLogger(__name__)

_LEARNING_RATE = 3e-3
_VERIFIER_LEARNING_RATE_SCALE = 0.3  # it starts from ImageNet weights
_WINDOW_COUNT, _CROP_COUNT = (640, 1024) if DEVICE.type == "cuda" else (32, 72)  # per step
# On a CPU, a step of YOLO costs ten times that of the other two networks together.
_YOLO_STEP_INTERVAL = 1 if DEVICE.type == "cuda" else 11
_CALIBRATION_BATCH_COUNT = 24


def train_detector(
    config: TrainingConfig,
    drones: Sequence[DetectionSample],
    *,
    distractors: Sequence[DetectionSample] = (),
    video_directories: Sequence[Path] = (),
    extra_backgrounds: Sequence[Array] = (),
) -> None:
    """Train the three networks together, and write them to the output directory.

    Args:
        drones: Images in which every drone has a tight box.
        distractors: Images without drones, in which birds and aircraft have boxes.
        video_directories: Each has `videos/` and `boxes.csv`.
        extra_backgrounds: BGR images without drones, besides those that `config` names.
    """
    videos = read_video_samples(video_directories, config.initial_models or "")
    sources = load_sources(
        config,
        [*drones, *videos.drones],
        [*distractors, *videos.distractors],
        [*extra_backgrounds, *videos.backgrounds],
    )
    dataset = WindowDataset(sources, _WINDOW_COUNT * 128**2, config.derive_seed("windows"))
    model = _build_model(config).to(DEVICE).to(memory_format=torch.channels_last)
    fit(
        model,
        dataset,
        CascadeLoss(model, _CROP_COUNT, _YOLO_STEP_INTERVAL, dataset.hard_negatives),
        budget=config.budget,
        learning_rate=_LEARNING_RATE * config.learning_rate_scale,
        checkpoint_path=config.get_checkpoint_path("detector_cascade"),
        learning_rate_scales={model.verifier: _VERIFIER_LEARNING_RATE_SCALE},
    )
    export_cascade(model, config.output_directory)
    quantize_yolo(config.output_directory / "detector.onnx", _sample_calibration_batches(sources))


def export_cascade(model: CascadeModel, directory: Path) -> None:
    """Write the three networks. YOLO's file is an ordinary dynamic Ultralytics export."""
    export_onnx(
        model.proposal,
        {"image": torch.zeros(1, 128, 128, 3, dtype=torch.uint8)},
        ["heatmap"],
        directory / PROPOSAL_MODEL,
        dynamic_axes={"image": {1: "height", 2: "width"}},
    )
    export_onnx(
        model.verifier,
        {"crops": torch.zeros(2, CROP_PX, CROP_PX, 3, dtype=torch.uint8)},
        ["logits", "box_corrections", "occlusion_logits"],
        directory / VERIFIER_MODEL,
        dynamic_axes={"crops": {0: "batch"}},
    )
    head = model.yolo.model[-1]
    head.export, head.dynamic, head.format = True, True, "onnx"
    export_onnx(
        model.yolo,
        {"images": torch.zeros(1, 3, 128, 128)},
        ["output0"],
        directory / "detector.onnx",
        dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}},
        metadata={
            "task": "detect",
            "stride": "32",
            "batch": "1",
            "imgsz": "[128, 128]",
            "names": str(model.yolo.names),
            "args": "{'dynamic': True}",
            "license": "AGPL-3.0",
        },
    )


def _build_model(config: TrainingConfig) -> CascadeModel:
    config.seed_torch("detector")
    model = CascadeModel(pretrained_verifier=config.initial_models is None)
    config.load_initial_weights(model.yolo, "detector")
    if config.initial_models and not has_cascade(config.initial_models):
        _log.info(
            "%s has no proposal network, so that and the verifier start from the shipped ones",
            config.initial_models,
        )
        config = replace(config, initial_models="")
    config.load_initial_weights(model.proposal, "detector_proposal")
    config.load_initial_weights(model.verifier, "detector_verifier")
    return model


def _sample_calibration_batches(sources: Sources) -> list[Array]:
    dataset = WindowDataset(sources, 4 * 128**2, seed=0)
    steps = range(0, _CALIBRATION_BATCH_COUNT * len(WINDOW_SIDES_PX), len(WINDOW_SIDES_PX))
    batches = (torch.from_numpy(dataset[step]["images"]) for step in steps)
    return [convert_to_yolo_input(images).contiguous().numpy() for images in batches]
