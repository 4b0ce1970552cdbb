"""The complete observer beside Ultralytics' `track`: the same YOLO weights and JPEG frames.

python benchmarks/speed.py [--backgrounds DIR] [--seeds N]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

os.environ |= {"YOLO_AUTOINSTALL": "False", "YOLO_VERBOSE": "False"}

import numpy as np
import torch
from detection_clips import match_centers, render_flight
from ultralytics import YOLO

from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession
from mdsan_ros.simulation.world import World, make_camera
from mdsan_ros.training.detector.model import build_yolo
from mdsan_ros.training.onnx_io import load_weights

WARM_UP_FRAME_COUNT = 5  # of each flight; neither timed nor scored


class Scene(NamedTuple):
    width: int
    height: int
    target_count: int
    range_m: float
    frame_count: int
    rate_hz: int = 30

    def __str__(self):
        return f"{self.width}×{self.height}, {self.target_count} target(s), {self.rate_hz} Hz"


SCENES = [Scene(640, 480, 1, 6, 45), Scene(640, 480, 16, 14, 25), Scene(1920, 1080, 1, 12, 20)]
LOW_RATE_SCENE = Scene(640, 480, 1, 6, 30, rate_hz=10)


@dataclass(frozen=True)
class TrackerResult:
    times_ms: np.ndarray
    recall: float
    peak_mb: float

    def format_row(self, scene, name, baseline):
        median, p99 = np.percentile(self.times_ms, [50, 99])
        return (
            f"| {scene} | {name} | {baseline.times_ms.mean() / self.times_ms.mean():.1f} "
            f"| {self.times_ms.mean():.1f} | {median:.1f} | {p99:.1f} | {self.recall:.1%} "
            f"| {self.peak_mb:.0f} |"
        )


def export_baseline(name, directory, scene):
    """Return the shipped YOLO in one of Ultralytics' CPU formats, at the scene's size."""
    if name == "ONNX Runtime int8":
        return shutil.copy(get_model_path("", "detector_int8.onnx"), directory)
    model, path = build_yolo(), directory / f"baseline{scene.width}.pt"
    load_weights(model, get_model_path("", "detector.onnx"))
    torch.save({"model": model, "train_args": {"task": "detect"}}, path)
    if name == "PyTorch":
        return path
    size = [-(-side // 32) * 32 for side in (scene.height, scene.width)]
    if name == "OpenVINO":
        return YOLO(path).export(format="openvino", imgsz=size)
    return YOLO(path).export(format="onnx", imgsz=size, simplify=False)


def write_flights(directory, scene, options):
    """Return the path and the true boxes of each frame, for consecutive seeds."""
    flights = []
    for seed in range(options.seeds):
        world = World.create(
            "random",
            (scene.frame_count - 0.5) / scene.rate_hz,
            seed,
            camera=make_camera(scene.width, scene.height),
            target_count=scene.target_count,
            range_m=scene.range_m,
            background_directory=options.backgrounds,
        )
        frames, path = list(render_flight(world, scene.rate_hz)), directory / f"{seed}.npz"
        np.savez(
            path,
            *(frame.jpeg for frame in frames),
            stamps_ns=[frame.stamp_ns for frame in frames],
            attitudes=[frame.view.pose.world_from_camera for frame in frames],
            positions_m=[frame.view.pose.position_m for frame in frames],
            size=[scene.width, scene.height],
        )
        flights.append((path, [frame.true_boxes for frame in frames]))
    return flights


def measure_tracker(flights, baseline_model=""):
    """Run the observer, or Ultralytics on `baseline_model`, in a process of its own."""
    paths = [path for path, _ in flights]
    result_path, script = paths[0].with_suffix(".json"), Path(__file__).with_name("run_tracker.py")
    subprocess.run([sys.executable, script, result_path, baseline_model, *paths], check=True)
    result, hits, durations_s = json.loads(result_path.read_text()), [], []
    for frames, (_, truth) in zip(result["flights"], flights, strict=True):
        for frame, true_boxes in list(zip(frames, truth, strict=True))[WARM_UP_FRAME_COUNT:]:
            hits.extend(match_centers(frame["boxes"], true_boxes).any(axis=0))
            durations_s.append(frame["duration_s"])
    return TrackerResult(1000 * np.array(durations_s), np.mean(hits), result["peak_mb"])


def select_fastest_baseline(directory, scene, flights):
    times_ms = {
        name: measure_tracker(flights[:1], export_baseline(name, directory, scene)).times_ms.mean()
        for name in ("PyTorch", "ONNX Runtime", "ONNX Runtime int8", "OpenVINO")
    }
    print("Ultralytics, ms:", ", ".join(f"{name} {ms:.0f}" for name, ms in times_ms.items()), "\n")
    return min(times_ms, key=times_ms.get)


def compare_trackers(directory, options):
    name = ""
    for scene in SCENES:
        flights = write_flights(directory, scene, options)
        if not name:
            name = select_fastest_baseline(directory, scene, flights)
            print("| Scene | Tracker | Frame rate | Mean ms | Median ms | 99% ms | Recall | MB |")
            print("|---|---|---|---|---|---|---|---|")
        baseline = measure_tracker(flights, export_baseline(name, directory, scene))
        print(measure_tracker(flights).format_row(scene, "mdsan_ros", baseline))
        print(baseline.format_row(scene, f"Ultralytics, {name}", baseline), flush=True)


def compare_with_bare_yolo(directory, options):
    result = measure_tracker(write_flights(directory, LOW_RATE_SCENE, options))
    dimensions = {"batch": 1, "height": 480, "width": 640}
    session = OnnxSession(get_model_path("", "detector.onnx"), "cpu", dimensions, threads=2)
    tensor = np.zeros((1, 3, 480, 640), np.float32)
    yolo_ms = 1000 * np.median(timeit.repeat(lambda: session(tensor), number=1, repeat=20))
    frame_ms = result.times_ms.mean()
    print(
        f"\n{LOW_RATE_SCENE}: {frame_ms:.1f} ms a frame, 1/{yolo_ms / frame_ms:.1f} of a bare "
        f"YOLO11s pass ({yolo_ms:.0f} ms), with {result.recall:.1%} recall"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backgrounds", type=Path, help="real images to use as backgrounds")
    parser.add_argument("--seeds", type=int, default=10, help="the number of flights per scene")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        compare_trackers(Path(temporary_directory), arguments)
        compare_with_bare_yolo(Path(temporary_directory), arguments)
