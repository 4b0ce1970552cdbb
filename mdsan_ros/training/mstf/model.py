"""MSTF-Net: two backbones, cross-modal fusion (MSCSE), temporal context (MTCSC) and a decoder."""

from collections.abc import Sequence
from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mdsan_ros.errors import MdsanError
from mdsan_ros.segmentation.temporal_cache import NO_REFERENCE
from mdsan_ros.training.mstf.mscse import Mscse
from mdsan_ros.training.mstf.mtcsc import LogitPropagation, WindowAttention

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
MODALITIES = ("rgb", "thermal")
FEATURE_CHANNELS = 64
_DETAIL_CHANNELS = 32
_BACKBONE_STRIDES = [4, 8, 16, 32]


class EncoderOutput(NamedTuple):
    features: Tensor  # fused, stride 8
    detail: Tensor  # fused, stride 4
    branch_features: list[Tensor]  # of each modality before fusion, stride 16
    attention_maps: Tensor | None  # of MSCSE


class Branch(nn.Module):
    """The backbone of one modality, with projections to the shared channel counts."""

    def __init__(self, backbone: str, input_channels: int, pretrained: bool) -> None:
        super().__init__()
        if not timm.is_model(backbone):  # create_model would also accept a download address
            raise MdsanError(f"backbone is '{backbone}', but timm has no model of that name")
        try:
            self.backbone = timm.create_model(
                backbone, pretrained, features_only=True, in_chans=input_channels
            )
        except (RuntimeError, OSError) as error:
            raise MdsanError(f"cannot build the backbone '{backbone}': {error}") from None
        feature_info = self.backbone.feature_info
        if feature_info.reduction()[-4:] != _BACKBONE_STRIDES:
            raise MdsanError(
                f"the backbone '{backbone}' has features at strides {feature_info.reduction()}, "
                f"but its last four must be {_BACKBONE_STRIDES}"
            )
        output_channels = [_DETAIL_CHANNELS] + 3 * [FEATURE_CHANNELS]
        self.projections = nn.ModuleList(
            _make_conv_norm(*channels, kernel_size=1)
            for channels in zip(feature_info.channels()[-4:], output_channels, strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        """Map (batch, channels, height, width) values of 0 to 255 to strides 4, 8 and 16."""
        # The square root expands the dark levels, which hold most of a night image.
        pyramid = self.backbone(((image + 4) / 259).sqrt() * 5 - 3)[-4:]
        stride4, stride8, stride16, stride32 = (
            projection(features)
            for projection, features in zip(self.projections, pyramid, strict=True)
        )
        return [stride4, stride8, stride16 + _upsample(stride32)]


class MstfNet(nn.Module):
    """The segmentation network. `modalities` and `use_mscse` select ablations.

    Its per-frame inputs are:
        bgr: Shape (batch, height, width, 3), uint8.
        thermal: Normalized and registered, shape (batch, height, width), uint8.
        valid_mask: Shape (batch, 2, height / 4, width / 4): 1 where RGB and thermal are usable.

    Logits have shape (batch, class_count, height / 4, width / 4).
    """

    def __init__(
        self,
        class_count: int,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = False,
        modalities: Sequence[str] = MODALITIES,
        use_mscse: bool = True,
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleDict(
            {name: Branch(backbone, 3 if name == "rgb" else 1, pretrained) for name in modalities}
        )
        self.mscse = Mscse(FEATURE_CHANNELS) if use_mscse and len(modalities) == 2 else None
        self.stride16_conv = _make_conv_norm(FEATURE_CHANNELS, FEATURE_CHANNELS, kernel_size=3)
        self.stride8_conv = _make_conv_norm(FEATURE_CHANNELS, FEATURE_CHANNELS, kernel_size=3)
        self.channel_reduction = _make_conv_norm(FEATURE_CHANNELS, _DETAIL_CHANNELS, kernel_size=1)
        self.stride4_conv = _make_conv_norm(_DETAIL_CHANNELS, _DETAIL_CHANNELS, kernel_size=3)
        self.window_attention = WindowAttention(FEATURE_CHANNELS)
        self.logit_propagation = LogitPropagation(_DETAIL_CHANNELS)
        self.reset_classifier(class_count)

    def reset_classifier(self, class_count: int) -> None:
        """Replace the last layer with an untrained one."""
        self.classifier = nn.Conv2d(_DETAIL_CHANNELS, class_count, 1)

    def encode(self, bgr: Tensor, thermal: Tensor, valid_mask: Tensor) -> EncoderOutput:
        """Run the backbones on single frames, and fuse their features."""
        images = {
            "rgb": bgr.permute(0, 3, 1, 2).float().flip(1),
            "thermal": thermal[:, None].float(),
        }
        pyramids = {name: branch(images[name]) for name, branch in self.branches.items()}
        masks = [valid_mask, *(functional.avg_pool2d(valid_mask, size) for size in (2, 4))]
        stride4, stride8, stride16 = (
            _sum_modalities({name: pyramid[level] for name, pyramid in pyramids.items()}, mask)
            for level, mask in enumerate(masks)
        )
        branch_features = [pyramid[-1] for pyramid in pyramids.values()]
        attention_maps = None
        if self.mscse is not None:
            stride16, attention_maps = self.mscse(*branch_features, masks[-1])
        stride8 = stride8 + _upsample(self.stride16_conv(stride16.relu()))
        features = self.stride8_conv(stride8.relu()).relu()
        return EncoderOutput(features, stride4, branch_features, attention_maps)

    def decode(self, features: Tensor, detail: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the stride-4 features from which they are computed."""
        stride4 = detail + _upsample(self.channel_reduction(features))
        head_features = self.stride4_conv(stride4.relu()).relu()
        return self.classifier(head_features), head_features

    def forward(
        self,
        bgr: Tensor,
        thermal: Tensor,
        valid_mask: Tensor,
        flow: Tensor,
        previous_logits: Tensor,
        reference_tokens: Tensor,
        history_mask: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Run one step of a stream: the exported graph. See `TemporalInputs` for the last four.

        Returns:
            The frame's logits, and its tokens, which later frames take as a reference.
        """
        features, detail, _, _ = self.encode(bgr, thermal, valid_mask)
        tokens = self.window_attention.compute_tokens(features)
        features = self.window_attention(features, tokens, reference_tokens, history_mask[:, :-1])
        logits, head_features = self.decode(features, detail)
        has_previous = history_mask[:, -1]
        logits = self.logit_propagation(head_features, logits, previous_logits, flow, has_previous)
        return logits, tokens

    def forward_clip(
        self,
        bgr: Tensor,
        thermal: Tensor,
        valid_mask: Tensor,
        flow: Tensor,
        reference_indices: Sequence[Sequence[int]],
    ) -> list[Tensor]:
        """Return the logits of a clip's last frames. No gradient reaches the encoder.

        Each tensor has a leading time axis, before the batch axis.

        Args:
            reference_indices: One row for each frame to decode: the time index of each of its
                references, or `NO_REFERENCE`.
        """
        with torch.no_grad():
            encoded = self.encode(
                bgr.flatten(0, 1), thermal.flatten(0, 1), valid_mask.flatten(0, 1)
            )
        tokens = self.window_attention.compute_tokens(encoded.features)
        features, detail, tokens = (
            tensor.unflatten(0, bgr.shape[:2])
            for tensor in (encoded.features, encoded.detail, tokens)
        )
        clip_logits: list[Tensor] = []
        for time_index, indices in enumerate(reference_indices, len(bgr) - len(reference_indices)):
            reference_tokens = torch.stack([tokens[index] for index in indices], 1)
            reference_mask = tokens.new_tensor([[index != NO_REFERENCE for index in indices]])
            frame_features = self.window_attention(
                features[time_index], tokens[time_index], reference_tokens, reference_mask
            )
            logits, head_features = self.decode(frame_features, detail[time_index])
            if clip_logits:
                logits = self.logit_propagation(
                    head_features, logits, clip_logits[-1], flow[time_index], logits.new_ones(1)
                )
            clip_logits.append(logits)
        return clip_logits


def _make_conv_norm(input_channels: int, output_channels: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(
            input_channels, output_channels, kernel_size, padding=kernel_size // 2, bias=False
        ),
        nn.BatchNorm2d(output_channels),
    )


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


def _sum_modalities(features_by_modality: dict[str, Tensor], valid_mask: Tensor) -> Tensor:
    """Sum the feature maps, each weighted by its channel of `valid_mask`."""
    first, *others = (
        features_by_modality[name] * valid_mask[:, index : index + 1]
        for index, name in enumerate(MODALITIES)
        if name in features_by_modality
    )
    return sum(others, first)
