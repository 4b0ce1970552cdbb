"""MDSAN's two ONNX files, with the fixed shapes and the names that inference uses."""

from pathlib import Path

import torch

from mdsan_ros.estimation.sliding_window import FORMAT_VERSION, TIME_BIN_COUNT, WINDOW_CLASSES
from mdsan_ros.geometry.crops import CROP_PX
from mdsan_ros.training.mdsan.model import TEMPORAL_INPUT_NAMES, Encoder, TemporalNetwork
from mdsan_ros.training.onnx_io import export_onnx


def export_encoder(encoder: Encoder, path: Path) -> None:
    inputs = {"crop": torch.zeros(1, CROP_PX, CROP_PX, 3, dtype=torch.uint8)}
    export_onnx(encoder, inputs, ["embedding", "correction", "attributes"], path)


def export_temporal_network(model: TemporalNetwork, path: Path) -> None:
    widths = zip(TEMPORAL_INPUT_NAMES, WINDOW_CLASSES[model.variant].WIDTHS, strict=True)
    inputs = {name: torch.zeros(1, TIME_BIN_COUNT, width) for name, width in widths}
    metadata = {"variant": model.variant, "format_version": FORMAT_VERSION}
    export_onnx(model, inputs, ["corrections", "log_sigma"], path, metadata=metadata)
