"""Recall and false tracks of the detector, at default parameters, on held-out data.

python benchmarks/detection.py [--videos DIR...] [--photos DIR...] [--coarse-photos DIR...]
    [--flight DIR] [--backgrounds DIR]
"""

import argparse
import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from detection_clips import (
    generate_pans,
    match_centers,
    read_flight,
    read_video_clips,
    render_flight,
)

from mdsan_ros.datasets.yolo import read_yolo_dataset
from mdsan_ros.detection.detections import compute_iou
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.world import World
from mdsan_ros.timestamps import to_seconds
from mdsan_ros.tracking.detector import Detector

FLIGHT_COUNT = 20
MIN_IOU = 0.5


def score_clip(detector, frames):
    """A hit is a measured track whose center is in a true box. The first frames count too."""
    counts = Counter()
    detector.reset()
    for frame in frames:
        tracks = detector.update(frame.stamp_ns, frame.image, frame.view)
        if frame.true_boxes is None:
            continue
        matches = match_centers([track.box for track in tracks], frame.true_boxes)
        is_measured = np.array([track.measured for track in tracks], bool)
        counts.update(
            frames=1,
            frames_with_track=bool(tracks),
            drones=len(frame.true_boxes),
            hits=matches[is_measured].any(axis=0).sum(),
            false_tracks=(~matches.any(axis=1)).sum(),
        )
    return counts


def format_counts(counts):
    false_tracks = f"{counts['false_tracks'] / counts['frames']:.3f} false tracks a frame"
    if counts["drones"]:
        return f"recall {counts['hits'] / counts['drones']:.1%}, {false_tracks}"
    return f"a track in {counts['frames_with_track'] / counts['frames']:.1%}, {false_tracks}"


def score_videos(detector, directory, verbose):
    totals = {True: Counter(), False: Counter()}
    for name, has_drone, frames in read_video_clips(directory):
        counts = score_clip(detector, frames)
        totals[has_drone].update(counts, clips=1)
        if verbose:
            print(f"  {name}: {format_counts(counts)}")
    for has_drone, counts in totals.items():
        if counts:
            subject = "drone" if has_drone else "other"
            print(f"{directory.name}, {counts['clips']} {subject} clips: {format_counts(counts)}")


def score_photos(detector, directory, has_coarse_boxes):
    """A hit has an IoU of 0.5, or with coarse boxes, its center inside one. A box is hit once."""
    samples, hit_count, detection_count = read_yolo_dataset(directory), 0, 0
    for sample in samples:
        boxes = detector.detect_image(sample.image).boxes
        matches = compute_iou(boxes, sample.boxes) >= MIN_IOU
        if has_coarse_boxes:
            matches = match_centers(boxes, sample.boxes)
        hit_count += min(matches.any(axis=0).sum(), matches.any(axis=1).sum())
        detection_count += len(boxes)
    recall = hit_count / sum(len(sample.boxes) for sample in samples)
    precision = hit_count / max(detection_count, 1)
    print(
        f"{directory.name}, {len(samples)} images: recall {recall:.1%}, precision {precision:.1%}"
    )


def score_flight(detector, directory):
    variants = {"as recorded": {}, "mirrored": {"is_mirrored": True}, "halved": {"scale": 0.5}}
    for name, options in variants.items():
        counts = score_clip(detector, read_flight(directory, **options))
        print(f"{directory.name}, {name}: {format_counts(counts)}")


def score_backgrounds(detector, directory):
    pans = [score_clip(detector, frames) for frames in generate_pans(directory, rate_hz=15)]
    print(f"{len(pans)} pans: {format_counts(sum(pans, Counter()))}")

    def make_worlds(scenario, duration_s, **options):
        for seed in range(FLIGHT_COUNT):
            yield World.create(
                scenario, duration_s, seed, background_directory=directory, **options
            )

    flights = [score_clip(detector, render_flight(world, 15)) for world in make_worlds("hover", 5)]
    tracked_count = sum(counts["hits"] >= 0.9 * counts["drones"] for counts in flights)
    print(
        f"{len(flights)} hover flights: {tracked_count} tracked on 90% of frames; "
        f"{format_counts(sum(flights, Counter()))}"
    )
    for range_m in (6, 15):
        worlds = make_worlds("random", 1.5, range_m=range_m)
        delays_s = [measure_delay(detector, world, 8 + index) for index, world in enumerate(worlds)]
        print(
            f"{len(delays_s)} new drones at {range_m} m: median delay "
            f"{np.sort(delays_s)[len(delays_s) // 2]:.2f} s, "
            f"{sum(delay_s <= 0.301 for delay_s in delays_s)} confirmed within 0.3 s"
        )


def measure_delay(detector, world, first_index):
    """Return the time from the frame in which the drone appears, at 30 Hz, to its first track."""
    detector.reset()
    for frame in itertools.islice(render_flight(replace(world, airframes=[]), 30), first_index):
        detector.update(frame.stamp_ns, frame.image, frame.view)
    for frame in itertools.islice(render_flight(world, 30), first_index, None):
        tracks = detector.update(frame.stamp_ns, frame.image, frame.view)
        if match_centers([track.box for track in tracks], frame.true_boxes).any():
            return to_seconds(frame.stamp_ns) - 1 - first_index / 30
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, text in {
        "--videos": "each has videos/ and boxes.csv",
        "--photos": "YOLO datasets with tight boxes",
        "--coarse-photos": "YOLO datasets that are scored by box center",
    }.items():
        parser.add_argument(name, type=Path, nargs="+", default=[], help=text)
    parser.add_argument("--flight", type=Path, help="has bag/ and boxes.csv, from a fixed camera")
    parser.add_argument("--backgrounds", type=Path, help="images without drones")
    parser.add_argument("--models", default="")
    parser.add_argument("--verbose", action="store_true", help="print each video")
    options = parser.parse_args()
    detector = Detector(Parameters(models=options.models).detector)
    for directory in options.videos:
        score_videos(detector, directory, options.verbose)
    for directory in options.photos + options.coarse_photos:
        score_photos(detector, directory, directory in options.coarse_photos)
    if options.flight:
        score_flight(detector, options.flight)
    if options.backgrounds:
        score_backgrounds(detector, options.backgrounds)


if __name__ == "__main__":
    main()
