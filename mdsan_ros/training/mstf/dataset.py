"""The batches of MSTF-Net's two training phases: single frames, then clips."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.segmentation.optical_flow import OpticalFlow, make_flow_input
from mdsan_ros.segmentation.temporal_cache import NO_REFERENCE, REFERENCE_AGES_S
from mdsan_ros.training.mstf.clip_sampler import Clip, ClipSampler
from mdsan_ros.training.trainer import Budget, make_step_rng

DECODED_FRAME_COUNT = 4  # consecutive frames at the end of a clip, which follow its references

_MOSAICS_PER_BATCH = 2
_FULL_FRAMES_PER_BATCH = 4
_CLIPS_PER_BATCH = 2
_MAX_CLIP_SIZE = (320, 224)
_FRAME_RATES_HZ = (30, 30, 15, 8)
_REFERENCE_COUNT_PROBABILITIES = (0.05, 0.05, 0.05, 0.85)  # 0 to 3; a new stream has fewer than 3
# Mosaics give more variety per pixel but lack context, so full frames follow at this progress.
_MOSAIC_END_PROGRESS = 0.78
# Class weights speed up the learning of rare classes. They decay to uniform by the end of the
# mosaics, because they would leave the network with false positives.
_MAX_CLASS_WEIGHT_EXPONENT = 0.4
_CLASS_WEIGHT_DECAY_PROGRESS = 0.4


class FrameDataset(Dataset[dict[str, Array]]):
    """Maps a step index to a batch of single frames, following the training curriculum.

    A batch has the fields of `Clip`, with a batch axis for the time axis, and the scalar
    `class_weight_exponent`.
    """

    def __init__(self, sampler: ClipSampler, budget: Budget, seed: int) -> None:
        self._sampler, self._step_count, self._seed = sampler, budget.steps, seed
        self._progress = torch.zeros(()).share_memory_()  # read by the loader workers

    def set_progress(self, progress: float) -> None:
        """Set the spent fraction of a time budget. A step budget uses the step index instead."""
        self._progress.fill_(progress)

    def __getitem__(self, step: int) -> dict[str, Array]:
        rng, sampler = make_step_rng(self._seed, step), self._sampler
        progress = step / self._step_count if self._step_count else float(self._progress)
        if progress < _MOSAIC_END_PROGRESS:
            frames = [_sample_mosaic(sampler, rng) for _ in range(_MOSAICS_PER_BATCH)]
        else:
            size = sampler.input_size
            frames = [sampler.sample_clip(rng, size) for _ in range(_FULL_FRAMES_PER_BATCH)]
        decay = np.clip((_MOSAIC_END_PROGRESS - progress) / _CLASS_WEIGHT_DECAY_PROGRESS, 0, 1)
        batch = {name: array[0] for name, array in _stack_clips(frames).items()}
        exponent = np.array(_MAX_CLASS_WEIGHT_EXPONENT * decay, np.float32)
        return batch | {"class_weight_exponent": exponent}


def sample_clip_batch(sampler: ClipSampler, rng: np.random.Generator) -> dict[str, Array]:
    """Return a batch of clips: the reference frames, then `DECODED_FRAME_COUNT` consecutive ones.

    A batch has the fields of `Clip` and `flow`, each of shape (time, batch, ...), and
    `reference_indices`: the time index of each reference, or `NO_REFERENCE`.
    """
    period_s = 1 / rng.choice(_FRAME_RATES_HZ)
    decoded_times_s = [period_s * index for index in range(1 - DECODED_FRAME_COUNT, 1)]
    reference_times_s = [decoded_times_s[0] - age_s for age_s in reversed(REFERENCE_AGES_S)]
    width, height = map(min, _MAX_CLIP_SIZE, sampler.input_size)
    clips = [
        sampler.sample_clip(rng, (width, height), reference_times_s + decoded_times_s)
        for _ in range(_CLIPS_PER_BATCH)
    ]
    reference_indices = np.arange(len(REFERENCE_AGES_S))[::-1].copy()  # newest first
    reference_count = rng.choice(len(reference_indices) + 1, p=_REFERENCE_COUNT_PROBABILITIES)
    reference_indices[reference_count:] = NO_REFERENCE
    flow = np.stack([_compute_clip_flow(clip) for clip in clips], 1)
    return _stack_clips(clips) | {"flow": flow, "reference_indices": reference_indices}


def _compute_clip_flow(clip: Clip) -> Array:
    """Return (time, 3, rows, columns) flow between the decoded frames, and zero before them."""
    flow_inputs = [
        make_flow_input(clip.bgr[index], clip.thermal[index], clip.valid_mask[index])
        for index in range(-DECODED_FRAME_COUNT, 0)
    ]
    flows = np.stack(list(map(OpticalFlow().compute_flow, flow_inputs[1:], flow_inputs[:-1])))
    return np.pad(flows, [(len(clip.bgr) - len(flows), 0), (0, 0), (0, 0), (0, 0)])


def _sample_mosaic(sampler: ClipSampler, rng: np.random.Generator) -> Clip:
    """Tile four crops into one frame. On a single crop, deep layers would see mostly padding."""
    width, height = sampler.input_size
    crops = [sampler.sample_clip(rng, (width // 2, height // 2)) for _ in range(4)]
    bgr, thermal, valid_mask, labels = zip(*crops, strict=True)
    return Clip(
        _tile_quadrants(bgr, row_axis=1),
        _tile_quadrants(thermal, row_axis=1),
        _tile_quadrants(valid_mask, row_axis=2),
        _tile_quadrants(labels, row_axis=1),
    )


def _tile_quadrants(quadrants: Sequence[Array], row_axis: int) -> Array:
    halves = [np.concatenate(quadrants[:2], row_axis), np.concatenate(quadrants[2:], row_axis)]
    return np.concatenate(halves, row_axis + 1)


def _stack_clips(clips: Sequence[Clip]) -> dict[str, Array]:
    """Return each field of `Clip` by name, with shape (time, batch, ...)."""
    return {name: np.stack([getattr(clip, name) for clip in clips], 1) for name in Clip._fields}
