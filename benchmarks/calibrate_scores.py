"""Fit the weights in mdsan_ros/detection/calibration.py on validation data.

python benchmarks/calibrate_scores.py --videos DIR --photos DIR... --backgrounds DIR

None of this data may have been trained on, or be used to report results.
"""

import argparse
from pathlib import Path

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()

import numpy as np
from detection_clips import generate_pans, match_centers, read_video_clips, render_flight
from scipy.optimize import minimize

from mdsan_ros.datasets.yolo import read_yolo_dataset
from mdsan_ros.detection.calibration import ScoreWeights
from mdsan_ros.detection.cascade import CascadeSearch
from mdsan_ros.parameters import Parameters
from mdsan_ros.simulation.world import World
from mdsan_ros.tracking.detector import Detector

FIRST_SEED, FLIGHT_COUNT = 1000, 40
MIN_SCORE = 0.05  # so that doubtful tracks survive, and are sampled
L2_PENALTY = 1e-3


def collect_track_rows(detector, clips):
    """Return verifier logit, YOLO logit, motion and label, for each tracklet in each frame."""
    rows = []
    for frames in clips:
        detector.reset()
        for frame in frames:
            detector.update(frame.stamp_ns, frame.image, frame.view)
            for tracklet in detector._tracker.tracklets:
                score = tracklet.score
                if tracklet.is_measured and score.measurement_count >= 3 and not score.awaits_yolo:
                    label = match_centers(tracklet.measured_box, frame.true_boxes).any()
                    appearance = score.verifier_logit.value, score.yolo_logit.value
                    rows.append([*appearance, score.motion.llr, label])
    return np.reshape(rows, (-1, 4))


def collect_image_rows(search, samples):
    """Return the same columns for each detection in single images, which have no motion."""
    rows = []
    for sample in samples:
        detections = search.detect_image(sample.image, min_score=0.0)
        labels = match_centers(detections.boxes, sample.boxes).any(axis=1)
        for index, label in enumerate(labels):
            appearance = detections.get_appearance(index)
            rows.append([appearance.verifier_logit, appearance.yolo_logit, 0, label])
    return np.reshape(rows, (-1, 4))


def fit_weights(row_groups):
    """Logistic regression in which each group of rows has the same total weight."""
    rows = np.concatenate(row_groups)
    row_weights = np.concatenate([np.ones(len(group)) / len(group) for group in row_groups])
    signs = 2 * rows[:, 3] - 1

    def compute_loss(weights):
        logits = ScoreWeights(*weights).compute_logit(*rows[:, :3].T)
        loss = np.average(np.logaddexp(0, -signs * logits), weights=row_weights)
        return loss + L2_PENALTY * weights[:3] @ weights[:3]

    bounds = [(0, None)] * 3 + [(None, None)]
    return ScoreWeights(*minimize(compute_loss, np.ones(4), bounds=bounds).x.round(2).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, required=True, help="has videos/ and boxes.csv")
    parser.add_argument("--photos", type=Path, nargs="+", required=True, help="YOLO datasets")
    parser.add_argument("--backgrounds", type=Path, required=True, help="images without drones")
    parser.add_argument("--models", default="")
    parser.add_argument("--save-rows", type=Path, help="an .npz file for the rows of each group")
    options = parser.parse_args()
    parameters = Parameters(models=options.models, min_score=MIN_SCORE).detector
    detector, search = Detector(parameters), CascadeSearch(parameters)
    worlds = (
        World.create(
            ("hover", "random")[seed % 2],
            3,
            seed,
            range_m=(6, 6, 12, 12)[seed % 4],
            background_directory=options.backgrounds,
        )
        for seed in range(FIRST_SEED, FIRST_SEED + FLIGHT_COUNT)
    )
    videos = (frames for _, _, frames in read_video_clips(options.videos))
    samples = [sample for directory in options.photos for sample in read_yolo_dataset(directory)]
    groups = {
        "videos": collect_track_rows(detector, videos),
        "pans": collect_track_rows(detector, generate_pans(options.backgrounds, rate_hz=10)),
        "flights": collect_track_rows(detector, (render_flight(world, 10) for world in worlds)),
        "images": collect_image_rows(search, samples),
    }
    if options.save_rows:
        np.savez(options.save_rows, **groups)
    for name, rows in groups.items():
        print(f"{name}: {len(rows)} rows, {int(rows[:, 3].sum())} of them on drones")
    print(f"TRACK_WEIGHTS = {fit_weights(list(groups.values()))}")
    print(f"IMAGE_WEIGHTS = {fit_weights([groups['images']])._replace(motion=0.0)}")


if __name__ == "__main__":
    main()
