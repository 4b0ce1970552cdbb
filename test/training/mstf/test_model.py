import numpy as np
import pytest
import torch

from mdsan_ros.inference.model_store import get_segmentation_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.parameters import Parameters
from mdsan_ros.segmentation.segmenter import Segmenter
from mdsan_ros.segmentation.temporal_cache import NO_REFERENCE, select_reference_indices
from mdsan_ros.training.mstf.model import MstfNet
from mdsan_ros.training.mstf.onnx_model import export_model, load_model

from support.synthetic_rgbt import render_frame

STAMPS_NS = [10**9 + 130_000_000 * index for index in range(7)]


@pytest.fixture(scope="module")
def shipped_model():
    return load_model(get_segmentation_model_path(""))


def record_stream(model_directory, monkeypatch, absent_thermal_index=None):
    """Run the segmenter, and return the network's inputs and logits, each with a time axis."""
    segmenter, steps = Segmenter(Parameters(models=model_directory)), []
    run_network = OnnxSession.__call__

    def record_step(network, *inputs):
        outputs = run_network(network, *inputs)
        steps.append([np.asarray(array, np.float32) for array in (*inputs, outputs[0])])
        return outputs

    with monkeypatch.context() as patch:
        patch.setattr(OnnxSession, "__call__", record_step)
        for index, stamp_ns in enumerate(STAMPS_NS):
            bgr, thermal, _ = render_frame(index / 8)
            segmenter.update(stamp_ns, bgr, None if index == absent_thermal_index else thermal)
    return [torch.from_numpy(np.stack(column)) for column in zip(*steps, strict=True)]


def run_clip(model, inputs, start, stop):
    """Return the logits of frames `start` to `stop` - 1, as a stream that begins at `start`."""
    stamps_ns = STAMPS_NS[start:stop]
    references = [select_reference_indices(stamps_ns[:i], t) for i, t in enumerate(stamps_ns)]
    with torch.no_grad():
        return model.forward_clip(*(tensor[start:stop] for tensor in inputs[:4]), references)


def test_select_reference_indices_returns_nearest_stamps():
    assert select_reference_indices([], STAMPS_NS[0]) == [NO_REFERENCE] * 3
    assert select_reference_indices(STAMPS_NS[:-1], STAMPS_NS[-1]) == [4, 3, 1]


def test_onnx_stream_equals_pytorch_clip(shipped_model, monkeypatch):
    model, _ = shipped_model
    *inputs, onnx_logits = record_stream("", monkeypatch)
    clip_logits = torch.stack(run_clip(model, inputs, 0, 7))
    torch.testing.assert_close(onnx_logits, clip_logits, atol=5e-3, rtol=0)
    (single_frame_logits,) = run_clip(model, inputs, 6, 7)
    assert (clip_logits[-1] - single_frame_logits).abs().max() > 0.1


def test_onnx_stream_equals_pytorch_clip_with_thermal_dropout(shipped_model, monkeypatch):
    """Losing and regaining thermal changes the flow input as a scene cut does."""
    model, _ = shipped_model
    *inputs, onnx_logits = record_stream("", monkeypatch, absent_thermal_index=3)
    has_previous = inputs[-1][:, 0, -1]
    assert has_previous.tolist() == [0, 1, 1, 0, 0, 1, 1]
    segments = [run_clip(model, inputs, start, stop) for start, stop in ((0, 3), (3, 4), (4, 7))]
    torch.testing.assert_close(onnx_logits, torch.stack(sum(segments, [])), atol=5e-3, rtol=0)


def test_export_model_reproduces_shipped_model(shipped_model, monkeypatch, tmp_path):
    export_model(*shipped_model, tmp_path / "mstf.onnx")
    expected_logits = record_stream("", monkeypatch)[-1]
    logits = record_stream(str(tmp_path), monkeypatch)[-1]
    torch.testing.assert_close(logits, expected_logits, atol=1e-3, rtol=0)
    (model, metadata), (loaded, loaded_metadata) = shipped_model, load_model(tmp_path / "mstf.onnx")
    assert loaded_metadata == metadata
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_encode_ignores_masked_modality():
    torch.manual_seed(0)
    model, thermal = MstfNet(class_count=3).eval(), torch.randint(256, (1, 64, 64))

    @torch.no_grad()
    def measure_rgb_effect(rgb_mask_value):
        valid_mask = torch.ones(1, 2, 16, 16)
        valid_mask[:, 0] = rgb_mask_value
        first, second = (
            model.encode(torch.randint(256, (1, 64, 64, 3)), thermal, valid_mask).features
            for _ in range(2)
        )
        return (first - second).abs().max()

    assert measure_rgb_effect(0) < 1e-4 < 1e-2 < measure_rgb_effect(1)
