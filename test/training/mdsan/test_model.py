import numpy as np
import pytest
import torch

from mdsan_ros.estimation.sliding_window import (
    GEOMETRIC_WIDTH,
    PHYSICAL_WIDTH,
    TIME_BIN_COUNT,
    VISUAL_WIDTH,
)
from mdsan_ros.geometry.crops import crop_target
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.training.mdsan.model import Encoder, TemporalNetwork, selective_scan
from mdsan_ros.training.mdsan.onnx_export import export_encoder, export_temporal_network
from mdsan_ros.training.onnx_io import load_weights

from support.flights import make_world


def make_encoder_inputs():
    image, boxes = make_world().render(0.0)
    return [crop_target(image, boxes[0])[None]]


def make_temporal_inputs():
    rng, widths = np.random.default_rng(0), (VISUAL_WIDTH, PHYSICAL_WIDTH, GEOMETRIC_WIDTH)
    return [rng.standard_normal((1, TIME_BIN_COUNT, width), np.float32) for width in widths]


def test_selective_scan_matches_scalar_loop():
    rng = np.random.default_rng(0)
    x, delta = rng.normal(size=(2, 5, 3)), rng.random((2, 5, 3))
    a, b, c = -np.arange(1.0, 5), rng.normal(size=(2, 5, 4)), rng.normal(size=(2, 5, 4))
    expected = np.zeros_like(x)
    for item, channel, n in np.ndindex(2, 3, 4):
        state = 0.0
        for step in range(5):
            dt = delta[item, step, channel]
            state = np.exp(dt * a[n]) * state + dt * b[item, step, n] * x[item, step, channel]
            expected[item, step, channel] += c[item, step, n] * state
    actual = selective_scan(*map(torch.from_numpy, (x, delta, a, b, c)))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("model_class", "export", "filename", "make_inputs"),
    [
        (Encoder, export_encoder, "mdsan_encoder.onnx", make_encoder_inputs),
        (TemporalNetwork, export_temporal_network, "mdsan_temporal.onnx", make_temporal_inputs),
    ],
)
def test_shipped_onnx_matches_pytorch_and_its_new_export(
    model_class, export, filename, make_inputs, tmp_path
):
    model, inputs, shipped_path = model_class().eval(), make_inputs(), get_model_path("", filename)
    load_weights(model, shipped_path)
    with torch.no_grad():
        expected_outputs = model(*map(torch.from_numpy, inputs))
    export(model, tmp_path / filename)
    for path in (shipped_path, tmp_path / filename):
        for actual, expected in zip(
            OnnxSession(path, "cpu")(*inputs), expected_outputs, strict=True
        ):
            assert actual.std() > 0
            np.testing.assert_allclose(actual, expected, atol=1e-4)
