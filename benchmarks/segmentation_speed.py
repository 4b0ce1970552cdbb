"""Speed of the segmentation stage, against the same network in PyTorch with no temporal cache.

python benchmarks/segmentation_speed.py RGB.mp4 THERMAL.mp4
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import cv2
import numpy as np

from mdsan_ros.inference.model_store import get_segmentation_model_path
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.rgbt_frames import open_rgbt_files
from mdsan_ros.segmentation.segmenter import Segmenter

INPUT_SIZE = (480, 320)
MAX_THERMAL_SIZE = (640, 512)
WARMUP_FRAME_COUNT = 10


def make_stream_update(thread_count):
    return Segmenter(Parameters(provider="cpu", threads=thread_count)).update


def make_pytorch_update():
    """Run the network alone on the shortest clip: a frame and its three references."""
    import torch

    from mdsan_ros.training.mstf.onnx_model import load_model

    torch.set_num_threads(2)
    model, _ = load_model(get_segmentation_model_path(""))
    model.to(memory_format=torch.channels_last)
    valid_mask = torch.ones(4, 1, 2, INPUT_SIZE[1] // 4, INPUT_SIZE[0] // 4)

    @torch.inference_mode()
    def update(stamp_ns, *images):
        bgr, thermal = (torch.from_numpy(np.stack([image[None]] * 4)) for image in images)
        model.forward_clip(bgr, thermal, valid_mask, flow=None, reference_indices=[[2, 1, 0]])

    return update


def measure_speed(make_update, rgb_size, options):
    """Return each frame's duration in milliseconds, and this process's peak memory in megabytes."""
    update, durations_ms = make_update(), []
    # Decode first: FFmpeg's threads read ahead, and would occupy a core during the measurement.
    frames = [
        (f.stamp_ns, cv2.resize(f.bgr, INPUT_SIZE), cv2.resize(f.thermal[..., 0], INPUT_SIZE))
        for f in islice(open_rgbt_files(options.rgb, options.thermal).frames, options.frames)
    ]
    for stamp_ns, bgr, thermal in frames:
        images = cv2.resize(bgr, rgb_size), cv2.resize(thermal, min(rgb_size, MAX_THERMAL_SIZE))
        start_s = time.perf_counter()
        update(stamp_ns, *images)
        durations_ms.append(1000 * (time.perf_counter() - start_s))
    peak_kb = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    return durations_ms[WARMUP_FRAME_COUNT:], int(peak_kb) / 1024


CONFIGURATIONS = {  # the first is the baseline
    "PyTorch, 480×320": (make_pytorch_update, INPUT_SIZE),
    "Stream, 480×320": (partial(make_stream_update, 2), INPUT_SIZE),
    "Stream, 480×320, one thread": (partial(make_stream_update, 1), INPUT_SIZE),
    "Stream, 3840×2160": (partial(make_stream_update, 2), (3840, 2160)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rgb", type=Path)
    parser.add_argument("thermal", type=Path)
    parser.add_argument("--frames", type=int, default=150)
    options = parser.parse_args()
    baseline = None
    print("| | Frame rate | Peak memory | Mean; 99th percentile |\n|---|---|---|---|")
    for name, configuration in CONFIGURATIONS.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            durations_ms, peak_mb = pool.submit(measure_speed, *configuration, options).result()
        mean_ms = np.mean(durations_ms)
        baseline_ms, baseline_mb = baseline = baseline or (mean_ms, peak_mb)
        print(
            f"| {name} | {baseline_ms / mean_ms:.1f}× | {peak_mb / baseline_mb:.2f}× "
            f"({peak_mb:.0f} MB) | {mean_ms:.1f}; {np.percentile(durations_ms, 99):.1f} ms |"
        )


if __name__ == "__main__":
    main()
