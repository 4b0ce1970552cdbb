"""The device and the process group of a training run, with or without `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

RANK = int(os.environ.get("RANK", 0)) if distributed.is_torchelastic_launched() else 0
DEVICE = torch.device(
    f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
)


@contextmanager
def join_process_group() -> Iterator[None]:
    """Initialize the process group under `torchrun`. In a single process, do nothing."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    distributed.init_process_group("nccl" if DEVICE.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def broadcast_from_rank_zero(tensor: Tensor) -> None:
    """Overwrite `tensor` with rank zero's value."""
    if distributed.is_initialized():
        buffer = tensor.to(DEVICE).contiguous()
        distributed.broadcast(buffer, 0)
        tensor.copy_(buffer)


def count_cores() -> int:
    """Return this process's part of the CPU cores that the run may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def supports_bfloat16() -> bool:
    """Return whether the device has bfloat16 instructions. Emulation is many times slower."""
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def enable_autocast() -> torch.autocast:
    """Return a context that computes in bfloat16 where the device supports it, else in float32."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=supports_bfloat16())
