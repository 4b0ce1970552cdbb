"""Saving and loading MSTF-Net as `mstf.onnx`."""

from pathlib import Path

import torch

from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.segmentation.labels import LOGIT_STRIDE
from mdsan_ros.segmentation.metadata import ModelMetadata
from mdsan_ros.segmentation.temporal_cache import REFERENCE_AGES_S
from mdsan_ros.training.mstf.model import MstfNet
from mdsan_ros.training.onnx_io import export_onnx, load_weights


def load_model(path: Path) -> tuple[MstfNet, ModelMetadata]:
    """Return the network of an `mstf.onnx`, in evaluation mode, and its metadata."""
    metadata = ModelMetadata.from_properties(OnnxSession(path, "cpu").metadata, path)
    model = MstfNet(len(metadata.classes.names), metadata.backbone)
    load_weights(model, path)
    return model.eval(), metadata


def export_model(model: MstfNet, metadata: ModelMetadata, path: Path) -> None:
    """Write one step of a stream at `metadata.size`. The model is moved to the CPU."""
    width, height = metadata.size
    logit_shape = height // LOGIT_STRIDE, width // LOGIT_STRIDE
    frame_inputs = {
        "bgr": torch.zeros(1, height, width, 3, dtype=torch.uint8),
        "thermal": torch.zeros(1, height, width, dtype=torch.uint8),
        "valid_mask": torch.ones(1, 2, *logit_shape),
    }
    features = model.cpu().eval().encode(**frame_inputs).features
    token_shape = model.window_attention.compute_tokens(features).shape[1:]
    reference_count = len(REFERENCE_AGES_S)
    temporal_inputs = {
        "flow": torch.zeros(1, 3, *logit_shape),
        "previous_logits": torch.zeros(1, len(metadata.classes.names), *logit_shape),
        "reference_tokens": torch.zeros(1, reference_count, *token_shape),
        "history_mask": torch.zeros(1, reference_count + 1),
    }
    inputs = frame_inputs | temporal_inputs
    export_onnx(model, inputs, ["logits", "tokens"], path, metadata=metadata.to_properties())
