"""MSCSE: RGB-thermal fusion that suppresses features which the other modality does not support."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_QUERY_COUNT = 16
_HEAD_COUNT = 2


class CrossAttention(nn.Module):
    """Multi-head attention with layer normalization of its inputs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query_proj = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, channels))
        self.key_value_proj = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 2 * channels)
        )
        self.output_proj = nn.Linear(channels, channels)
        nn.init.normal_(self.output_proj.weight, std=0.01)
        self._scale = (channels / _HEAD_COUNT) ** -0.5

    def forward(self, query_tokens: Tensor, source_tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Attend from (batch, queries, channels) to (batch, sources, channels).

        Returns:
            The output, shaped like `query_tokens`, and the attention weights averaged over the
            heads, shape (batch, queries, sources).
        """
        queries = _split_heads(self.query_proj(query_tokens))
        keys, values = map(_split_heads, self.key_value_proj(source_tokens).chunk(2, dim=-1))
        weights = (self._scale * queries @ keys.transpose(-1, -2)).softmax(-1)
        return self.output_proj((weights @ values).transpose(1, 2).flatten(2)), weights.mean(1)


class Mscse(nn.Module):
    """Cross-modal attention, followed by residual suppression on learned instance queries."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rgb_cross_attention = CrossAttention(channels)
        self.thermal_cross_attention = CrossAttention(channels)
        self.queries = nn.Parameter(torch.randn(1, _QUERY_COUNT, channels) * 0.5)
        self.decoder = CrossAttention(channels)
        self.pixel_attention = CrossAttention(channels)
        # Scales the cosine, whose sigmoid would otherwise stay between 0.27 and 0.73.
        self.sharpness = nn.Parameter(torch.tensor([4.0]))

    def forward(self, rgb: Tensor, thermal: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Fuse two (batch, channels, rows, columns) feature maps.

        Args:
            valid_mask: Shape (batch, 2, rows, columns).

        Returns:
            The fused feature map, and each modality's attention maps, shape
            (batch, 2, query_count, rows * columns).
        """
        token_mask = valid_mask.flatten(2).unsqueeze(-1)  # (batch, modality, token, 1)
        modality_mask = token_mask.amax(2, keepdim=True)
        rgb_tokens, thermal_tokens = _to_tokens(rgb), _to_tokens(thermal)
        cross_modal = [
            self.rgb_cross_attention(rgb_tokens, _to_pooled_tokens(thermal))[0],
            self.thermal_cross_attention(thermal_tokens, _to_pooled_tokens(rgb))[0],
        ]
        tokens = torch.stack([rgb_tokens, thermal_tokens], 1)
        tokens = token_mask * (tokens + modality_mask.flip(1) * torch.stack(cross_modal, 1))
        fused = tokens[:, 0] + tokens[:, 1]

        sources = torch.cat([tokens, fused[:, None]], 1)  # RGB, thermal, fused
        decoded, attention_maps = self.decoder(self.queries, sources.flatten(0, 1))
        decoded = self.queries + decoded.reshape(-1, 3, *self.queries.shape[1:])
        instances = self._suppress_residuals(decoded[:, :2], decoded[:, 2:], modality_mask)
        fused = fused + self.pixel_attention(fused, instances)[0]
        attention_maps = attention_maps.reshape(len(rgb), 3, _QUERY_COUNT, -1)
        return fused.transpose(1, 2).reshape(rgb.shape), attention_maps[:, :2]

    def _suppress_residuals(self, unimodal: Tensor, fused: Tensor, modality_mask: Tensor) -> Tensor:
        """Remove each modality's unsupported residual (beta), and blend the modalities (alpha)."""
        residual = unimodal - fused
        support = functional.cosine_similarity(residual, unimodal.flip(1), dim=-1, eps=1e-4)
        beta = torch.sigmoid(-self.sharpness * support).unsqueeze(-1)
        confidence = (1 - beta) * modality_mask
        alpha = confidence / (confidence.sum(1, keepdim=True) + 1e-6)
        return (alpha * (unimodal - beta * residual)).sum(1)


def _to_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)


def _to_pooled_tokens(features: Tensor) -> Tensor:
    return _to_tokens(functional.avg_pool2d(features, 2))


def _split_heads(tokens: Tensor) -> Tensor:
    return tokens.reshape(*tokens.shape[:2], _HEAD_COUNT, -1).transpose(1, 2)
