"""The three networks of the detection cascade."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from mdsan_ros.training.mdsan.model import normalize_crops

_INITIAL_HEATMAP_LOGIT = -4.0
_VERIFIER_CONTRAST_FLOOR = 10  # in 8-bit levels; keeps a faint blob from looking like a drone
_VERIFIER_FEATURE_COUNT = 320 * 2 * 2


class ProposalNetwork(nn.Module):
    """A full-frame heatmap of drones of 7 to 100 px, at 0.64 GFLOP for 640×480.

    The input is BGR bytes, (batch, height, width, 3), with sides that are multiples of 32. The
    output is (batch, 4, height / 8, width / 8): a logit, the center's x and y offsets in cells,
    and the log of the longer side over `REFERENCE_SIZE_PX`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stride8 = nn.Sequential(
            _make_conv(3, 32, 4, 4), _make_conv(32, 32, 3, 2), _make_conv(32, 32)
        )
        self.stride16 = nn.Sequential(
            _make_conv(32, 64, 3, 2), _make_conv(64, 64), _make_conv(64, 64)
        )
        self.stride32 = nn.Sequential(
            _make_conv(64, 96, 3, 2), _make_conv(96, 96), _make_conv(96, 64, 1)
        )
        self.lateral = _make_conv(64, 32, 1)
        output_conv = nn.Conv2d(32, 4, 1)
        self.head = nn.Sequential(_make_conv(32, 32), output_conv)
        assert output_conv.bias is not None
        nn.init.constant_(output_conv.bias[:1], _INITIAL_HEATMAP_LOGIT)

    def forward(self, images: Tensor) -> Tensor:
        stride8 = self.stride8(images.permute(0, 3, 1, 2).float())
        stride16 = self.stride16(stride8)
        stride16 = stride16 + functional.interpolate(self.stride32(stride16), scale_factor=2.0)
        return self.head(stride8 + functional.interpolate(self.lateral(stride16), scale_factor=2.0))


class VerifierNetwork(nn.Module):
    """MobileNetV2 on a BGR crop around a box, (batch, 64, 64, 3).

    The outputs are the drone logit (batch,), the box correction (batch, 4) and the occlusion logit
    (batch,). The correction is the center's shift, and the log of the width and the height, all
    relative to the longer side of the input box.
    """

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.net = timm.create_model(
            "mobilenetv2_100.ra_in1k", pretrained=pretrained, num_classes=1, drop_rate=0.2
        )
        output_layer = nn.Linear(128, 5)
        self.box_head = nn.Sequential(
            nn.Flatten(), nn.Linear(_VERIFIER_FEATURE_COUNT, 128), nn.ReLU(), output_layer
        )
        nn.init.zeros_(self.net.classifier.weight)
        nn.init.zeros_(output_layer.weight)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        net = self.net
        rgb = normalize_crops(crops.float().flip(-1), _VERIFIER_CONTRAST_FLOOR)
        features = net.blocks(net.bn1(net.conv_stem(rgb)))
        logits = net.forward_head(net.bn2(net.conv_head(features)))
        box_outputs = self.box_head(features).float()
        return logits[:, 0].float(), 0.25 * box_outputs[:, :4], box_outputs[:, 4]


class CascadeModel(nn.Module):
    """The three networks, which train together on the same images."""

    def __init__(self, pretrained_verifier: bool = False) -> None:
        super().__init__()
        self.proposal = ProposalNetwork()
        self.verifier = VerifierNetwork(pretrained_verifier)
        self.yolo = build_yolo()


def build_yolo() -> DetectionModel:
    """Return Ultralytics' YOLO11s with one class and random weights."""
    model = DetectionModel(yaml_model_load("yolo11s.yaml") | {"nc": 1}, verbose=False)
    model.names, model.args = {0: "drone"}, get_cfg(overrides={"cls": 1.0})
    return model


def convert_to_yolo_input(images: Tensor) -> Tensor:
    """Convert (batch, height, width, 3) BGR bytes to channels-first RGB from 0 to 1."""
    return images.flip(-1).permute(0, 3, 1, 2).to(torch.float32) / 255


def _make_conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    padding = kernel // 2 if kernel % 2 else 0
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU())
