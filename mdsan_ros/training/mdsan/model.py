"""MDSAN: a MobileNetV2 encoder, then MSCN, STAS and a head over a window of its embeddings."""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mdsan_ros.estimation.sliding_window import TIME_BIN_COUNT, VISUAL_WIDTH, WINDOW_CLASSES
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.training.distributed import DEVICE

TEMPORAL_INPUT_NAMES = ("visual", "physical", "geometric")
# Typical errors in ranges, then in ranges per second: right, down and along the line of sight.
STATE_ERROR_SCALE = torch.tensor([0.005, 0.005, 0.02, 0.02, 0.02, 0.04])
ATTRIBUTE_GAIN = 3  # the log scale and the thrust axis have a wider range than the correction

_MODALITY_WIDTHS = (VISUAL_WIDTH, 32, 16)
_MODALITY_KERNEL_SIZES = (3, 5, 7)
_POOLED_STEP_COUNT = TIME_BIN_COUNT // 2
_SSM_STATE_SIZE = 64
_INFERENCE_BATCH_SIZE = 64
_OUTPUT_SCALE = 0.1


def normalize_crops(crops: Tensor, contrast_floor: float) -> Tensor:
    """Return (batch, height, width, 3) crops as channels first, with zero mean and unit contrast.

    `contrast_floor`, in 8-bit levels, keeps the noise of a uniform crop from being amplified.
    """
    pixels = crops.permute(0, 3, 1, 2)
    centered = pixels - pixels.mean(dim=(2, 3), keepdim=True)
    contrast = (centered * centered).mean(dim=(1, 2, 3), keepdim=True).sqrt()
    return centered / (contrast + contrast_floor)


class Encoder(nn.Module):
    """Maps 64×64 BGR crops to embeddings, from which a linear head corrects their boxes."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        mobilenet = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=pretrained)
        self.backbone = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks)
        # The 2×2 feature map is flattened, because pooling would discard position.
        self.embed = nn.Sequential(
            nn.Flatten(), nn.Linear(320 * 4, VISUAL_WIDTH), nn.BatchNorm1d(VISUAL_WIDTH)
        )
        self.output_head = _make_zero_linear(VISUAL_WIDTH, 9)

    def compute_head_outputs(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings, and (batch, 9): the correction, its log scale, the thrust axis."""
        embeddings = self.embed(self.backbone(normalize_crops(crops.float(), contrast_floor=4)))
        return embeddings, _OUTPUT_SCALE * self.output_head(embeddings)

    def scale_span(self, factor: float) -> None:
        """Multiply every predicted span by `factor`, which gradient steps would take long to do."""
        self.output_head.bias.data[0] += math.log(factor) / _OUTPUT_SCALE

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fields of `EncodedCrop`, with a batch axis."""
        embeddings, head_outputs = self.compute_head_outputs(crops)
        return embeddings, head_outputs[:, :3], ATTRIBUTE_GAIN * head_outputs[:, 3:]


@torch.no_grad()
def encode_crops(encoder: Encoder, crops: Array) -> tuple[Array, ...]:
    """Run the encoder in evaluation mode on `DEVICE`, on (n, 64, 64, 3) uint8 crops."""
    encoder.to(DEVICE).eval()
    batches = torch.from_numpy(crops).split(_INFERENCE_BATCH_SIZE)
    outputs = zip(*(encoder(batch.to(DEVICE)) for batch in batches), strict=True)
    return tuple(torch.cat(output).cpu().numpy() for output in outputs)


class Mscn(nn.Sequential):
    """One modality's convolution over time, which halves the number of steps."""

    def __init__(self, input_width: int, width: int, kernel_size: int) -> None:
        super().__init__(
            nn.Conv1d(input_width, width, 1) if input_width != width else nn.Dropout1d(0.3),
            nn.Conv1d(width, width, kernel_size, padding=kernel_size // 2),
            nn.ReLU(),
            nn.BatchNorm1d(width),
            nn.AvgPool1d(2),
        )


def selective_scan(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return `y = C h` at each step of the recurrence `h = exp(Δ A) h + Δ B x`.

    x and delta are (batch, steps, width), a is (state,), and b and c are (batch, steps, state).
    """
    delta_x = delta * x
    state = delta_x[:, 0, :, None] * b[:, 0, None]
    outputs = [state @ c[:, 0, :, None]]
    for step in range(1, x.shape[1]):
        decay = torch.exp(delta[:, step, :, None] * a)
        state = decay * state + delta_x[:, step, :, None] * b[:, step, None]
        outputs.append(state @ c[:, step, :, None])
    return torch.cat(outputs, dim=2).transpose(1, 2)


class SelectiveSsm(nn.Module):
    """A state space model whose Δ, B and C depend on its (batch, steps, width) input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_a = nn.Parameter(torch.arange(1.0, _SSM_STATE_SIZE + 1).log())  # HiPPO's diagonal
        self.delta = nn.Linear(width, width)
        self.b, self.c = nn.Linear(width, _SSM_STATE_SIZE), nn.Linear(width, _SSM_STATE_SIZE)
        nn.init.uniform_(self.delta.bias, -5, -2)

    def forward(self, x: Tensor) -> Tensor:
        delta = functional.softplus(self.delta(x))
        return selective_scan(x, delta, -self.log_a.exp(), self.b(x), self.c(x))


class Stas(nn.Module):
    """A scan along time and a scan across the modalities, weighted by the inputs' variances."""

    def __init__(self, token_width: int = 16) -> None:
        super().__init__()
        self.temporal = SelectiveSsm(sum(_MODALITY_WIDTHS))
        self.spatial = SelectiveSsm(token_width)
        self.to_token = nn.ModuleList(nn.Linear(width, token_width) for width in _MODALITY_WIDTHS)
        self.from_token = nn.ModuleList(nn.Linear(token_width, width) for width in _MODALITY_WIDTHS)

    def forward(self, modalities: list[Tensor]) -> Tensor:
        features = torch.cat(modalities, dim=2)
        visual_variance, _, geometric_variance = (
            modality.var(dim=(1, 2), keepdim=True, correction=0) for modality in modalities
        )
        weight = visual_variance / (visual_variance + geometric_variance + 1e-6)
        spatial = self._scan_modalities(modalities)
        return weight * self.temporal(features) + (1 - weight) * spatial + features

    def _scan_modalities(self, modalities: list[Tensor]) -> Tensor:
        pairs = zip(self.to_token, modalities, strict=True)
        tokens = torch.stack([project(modality) for project, modality in pairs], dim=2)
        tokens = self.spatial(tokens.flatten(0, 1)).reshape(tokens.shape)
        outputs = [project(tokens[:, :, index]) for index, project in enumerate(self.from_token)]
        return torch.cat(outputs, dim=2)


class TemporalNetwork(nn.Module):
    """Maps a window to a state correction at each pooled step, and sigmas for the newest."""

    def __init__(self, variant: str = "ours") -> None:
        super().__init__()
        self.variant = variant
        sizes = zip(
            WINDOW_CLASSES[variant].WIDTHS, _MODALITY_WIDTHS, _MODALITY_KERNEL_SIZES, strict=True
        )
        self.mscn = nn.ModuleList(Mscn(*modality_sizes) for modality_sizes in sizes)
        self.stas = Stas()
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(_POOLED_STEP_COUNT * sum(_MODALITY_WIDTHS), 192),
            nn.SiLU(),
            nn.Linear(192, 96),
            nn.SiLU(),
            _make_zero_linear(96, 6 * (_POOLED_STEP_COUNT + 1)),
        )
        # The paper's variant has no prior, so it outputs full states instead of small corrections.
        scale = STATE_ERROR_SCALE.clone() if variant == "ours" else torch.ones(6)
        self.register_buffer("scale", scale)

    def forward(self, visual: Tensor, physical: Tensor, geometric: Tensor) -> tuple[Tensor, Tensor]:
        """Map (batch, 10, width) inputs to (batch, 5, 6) corrections and (batch, 6) log sigmas."""
        inputs = zip(self.mscn, (visual, physical, geometric), strict=True)
        modalities = [mscn(x.transpose(1, 2)).transpose(1, 2) for mscn, x in inputs]
        output = self.head(self.stas(modalities)).reshape(-1, _POOLED_STEP_COUNT + 1, 6)
        scale = self.get_buffer("scale")
        return output[:, :-1] * scale, output[:, -1].clamp(-6, 4) + scale.log()


def _make_zero_linear(input_width: int, output_width: int) -> nn.Linear:
    """Return an output layer that starts by correcting nothing."""
    layer = nn.Linear(input_width, output_width)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
