import torch

from mdsan_ros.estimation.sliding_window import TIME_BIN_COUNT, SlidingWindow
from mdsan_ros.training.mdsan.calibration import calibrate_temporal_network
from mdsan_ros.training.mdsan.model import STATE_ERROR_SCALE, TEMPORAL_INPUT_NAMES, TemporalNetwork


def test_calibrate_temporal_network_fits_gain_and_sigma():
    torch.manual_seed(0)
    model = TemporalNetwork().eval()
    model.head[-1].bias.data[:-6] = 40
    inputs = [torch.zeros(500, TIME_BIN_COUNT, width) for width in SlidingWindow.WIDTHS]
    target = STATE_ERROR_SCALE * (20 + 1.5 * torch.randn(500, 5, 6))
    windows = dict(zip(TEMPORAL_INPUT_NAMES, inputs, strict=True)) | {"target": target}
    calibrate_temporal_network(model, windows)
    corrections, log_sigmas = model.cpu()(*(part[:1] for part in inputs))
    torch.testing.assert_close(corrections[0, -1], 20 * STATE_ERROR_SCALE)
    torch.testing.assert_close(log_sigmas[0].exp(), 1.5 * STATE_ERROR_SCALE, rtol=0.15, atol=0)
