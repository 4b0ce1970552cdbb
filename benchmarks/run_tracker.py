"""Run one tracker over the flights that speed.py wrote. An empty model selects the observer.

python benchmarks/run_tracker.py RESULT.json ULTRALYTICS_MODEL FLIGHT.npz...
"""

import json
import re
import sys
import time
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

result_path, baseline_model, *flight_paths = sys.argv[1:]
if not baseline_model:
    limit_library_threads()

import cv2
import numpy as np

from mdsan_ros.geometry.locator import CameraPose
from mdsan_ros.observations import View
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.world import make_camera


def make_observer_tracker():
    observer = Observer(Parameters(target_size=0.45, provider="cpu"))

    def track_frame(index, stamp_ns, image, view):
        if index == 0:
            observer.reset()
        tracks = observer.update(stamp_ns, image, view).tracks
        return [track.box.tolist() for track in tracks if track.measured]

    return track_frame


def make_ultralytics_tracker():
    import torch
    from ultralytics import YOLO

    model = YOLO(baseline_model, task="detect")
    # ByteTrack is the faster of Ultralytics' two standard trackers.
    options = {"tracker": "bytetrack.yaml", "device": "cpu", "verbose": False, "persist": True}

    def track_frame(index, stamp_ns, image, view):
        if index == 0 and model.predictor:
            model.predictor.trackers[0].reset()
        torch.set_num_threads(2)  # Ultralytics would leave one core idle
        padded_size = [-(-side // 32) * 32 for side in image.shape[:2]]
        boxes = model.track(image, imgsz=padded_size, **options)[0].boxes
        return boxes.xywh.tolist() if boxes.is_track else []

    return track_frame


def run_flight(track_frame, path):
    """Return each frame's boxes, and its duration, which includes decoding the JPEG."""
    flight, frames = dict(np.load(path)), []
    camera = make_camera(*flight["size"].tolist())
    for index, stamp_ns in enumerate(flight["stamps_ns"].tolist()):
        view = View(camera, CameraPose(flight["attitudes"][index], flight["positions_m"][index]))
        start_s = time.perf_counter()
        image = cv2.imdecode(flight[f"arr_{index}"], cv2.IMREAD_COLOR)
        boxes = track_frame(index, stamp_ns, image, view)
        frames.append({"boxes": boxes, "duration_s": time.perf_counter() - start_s})
    return frames


def read_peak_memory_mb():
    # getrusage would return the parent's peak, which a child inherits.
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


if __name__ == "__main__":
    tracker = make_ultralytics_tracker() if baseline_model else make_observer_tracker()
    flights = [run_flight(tracker, path) for path in flight_paths]
    Path(result_path).write_text(json.dumps({"flights": flights, "peak_mb": read_peak_memory_mb()}))
