"""MSTF-Net's accuracy and temporal consistency, and the contribution of each component.

python benchmarks/segmentation.py [stills] [clips] [flicker] [ablations] --data DIR... --videos DIR
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from mdsan_ros.datasets.rgbt import MFNET_CLASSES, read_rgbt_dataset
from mdsan_ros.evaluation.segmentation_metrics import ConfusionMatrix, format_metrics
from mdsan_ros.io.images import read_image, read_labels, read_thermal
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.rgbt_frames import open_rgbt_files
from mdsan_ros.segmentation.classes import IGNORE_INDEX
from mdsan_ros.segmentation.segmenter import CAMERAS, Segmenter
from mdsan_ros.timestamps import SECOND_NS
from mdsan_ros.training.mstf.clip_sampler import ClipSampler
from mdsan_ros.training.mstf.model import MstfNet
from mdsan_ros.training.mstf.phases import train_frame_layers
from mdsan_ros.training.mstf.train import DEFAULT_METADATA, LEARNING_RATE
from mdsan_ros.training.trainer import Budget

RGB, THERMAL = 0, 1
CLIP_RATE_HZ = 30
FAILURES = {
    "absent": lambda image, previous_image: None,
    "black": lambda image, previous_image: np.zeros_like(image),
    "frozen": lambda image, previous_image: previous_image,
}
# Which of the three references and the previous logits the network receives.
HISTORY_MASKS = {
    "single frame": (0, 0, 0, 0),
    "window attention alone": (1, 1, 1, 0),
    "logit propagation alone": (0, 0, 0, 1),
    "MTCSC": (1, 1, 1, 1),
}
ABLATIONS = {
    "full model": {},
    "no MSCSE": {"use_mscse": False},
    "RGB alone": {"modalities": ["rgb"]},
    "thermal alone": {"modalities": ["thermal"]},
}


class MaskedHistorySegmenter(Segmenter):
    """Hides some temporal inputs from the network."""

    def __init__(self, model_directory, history_mask):
        super().__init__(Parameters(models=model_directory))
        get_inputs = self._temporal_cache.get_inputs

        def get_masked_inputs(stamp_ns, flow_input):
            inputs = get_inputs(stamp_ns, flow_input)
            return inputs._replace(history_mask=inputs.history_mask * history_mask)

        self._temporal_cache.get_inputs = get_masked_inputs


class PyTorchSegmenter(Segmenter):
    """Runs a PyTorch model on single frames, with the stage's preprocessing."""

    def __init__(self, model):
        super().__init__(Parameters())
        self._model = model.cpu()

    @torch.no_grad()
    def _compute_logits(self, stamp_ns, *inputs):
        encoded = self._model.encode(*(torch.from_numpy(array)[None] for array in inputs))
        logits, _ = self._model.decode(encoded.features, encoded.detail)
        return logits[0].contiguous().numpy()


def make_history_variants(model_directory):
    return {
        name: MaskedHistorySegmenter(model_directory, mask) for name, mask in HISTORY_MASKS.items()
    }


def read_evaluation_frames(options):
    """Return ((bgr, thermal), labels) for each sample of the first dataset's split."""
    return [
        (
            (read_image(sample.images.rgb), read_thermal(sample.images.thermal)),
            read_labels(sample.labels, IGNORE_INDEX),
        )
        for sample in read_rgbt_dataset(options.data[0]).splits[options.split]
    ]


def evaluate_frames(segmenter, frames, failed_camera=None, failure="absent"):
    """Score each frame one second after an unrelated one, in which both cameras worked."""
    confusion = ConfusionMatrix(segmenter.classes)
    for (images, truth), (previous_images, _) in zip(frames, frames[1:] + frames[:1], strict=True):
        segmenter.update(SECOND_NS, *previous_images)
        images = [
            FAILURES[failure](image, previous_images[camera]) if camera == failed_camera else image
            for camera, image in enumerate(images)
        ]
        confusion.add_frame(truth, segmenter.update(2 * SECOND_NS, *images).labels)
    return confusion.compute_metrics()


def benchmark_single_images(options):
    segmenter = Segmenter(Parameters(models=options.models))
    frames = read_evaluation_frames(options)
    print(format_metrics(evaluate_frames(segmenter, frames)))
    for camera, camera_name in enumerate(CAMERAS):
        for failure in FAILURES:
            metrics = evaluate_frames(segmenter, frames, camera, failure)
            print(f"{camera_name} {failure}: {metrics.miou:.1f}")


def synthesize_clip(images, speed_px_s, rng, frame_count=20):
    """Yield noisy image pairs that pan, roll and zoom until they end on `images`."""
    size, heading_rad = images[RGB].shape[1::-1], rng.uniform(0, 2 * np.pi)
    roll_rate_deg_s, log_zoom_rate = rng.normal(0, [0.03, 0.001]) * speed_px_s
    velocity_px_s = speed_px_s * np.array([np.cos(heading_rad), np.sin(heading_rad)])
    for time_s in np.arange(1 - frame_count, 1) / CLIP_RATE_HZ:
        transform = cv2.getRotationMatrix2D(
            np.divide(size, 2), roll_rate_deg_s * time_s, np.exp(log_zoom_rate * time_s)
        )
        transform[:, 2] += velocity_px_s * time_s
        yield [
            cv2.add(
                cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REFLECT),
                rng.integers(-2, 3, image.shape, np.int8),
                dtype=cv2.CV_8U,
            )
            for image in images
        ]


def benchmark_clips(options):
    frames, segmenters = read_evaluation_frames(options), make_history_variants(options.models)
    for speed_px_s in (40, 400):
        confusions = {name: ConfusionMatrix(MFNET_CLASSES) for name in segmenters}
        rng = np.random.default_rng(0)
        for images, truth in frames:
            clip = list(synthesize_clip(images, speed_px_s, rng))
            for name, segmenter in segmenters.items():
                for index, pair in enumerate(clip if any(HISTORY_MASKS[name]) else clip[-1:]):
                    result = segmenter.update(SECOND_NS + index * SECOND_NS // CLIP_RATE_HZ, *pair)
                confusions[name].add_frame(truth, result.labels)
        cells = [
            f"{name} {matrix.compute_metrics().miou:.1f}" for name, matrix in confusions.items()
        ]
        print(f"mIoU at {speed_px_s} px/s: {', '.join(cells)}", flush=True)


def compute_previous_positions(frame, previous_frame):
    """Return each pixel's position in the previous frame, shape (height, width, 2).

    It uses Farnebäck's flow, which is independent of the flow that the network receives.
    """
    current, previous = (
        cv2.pyrDown(
            cv2.cvtColor(cv2.addWeighted(f.bgr, 0.5, f.thermal, 0.5, 0), cv2.COLOR_BGR2GRAY)
        )
        for f in (frame, previous_frame)
    )
    flow = cv2.calcOpticalFlowFarneback(current, previous, None, 0.5, 3, 11, 3, 5, 1.1, 0)
    height, width = frame.bgr.shape[:2]
    return (2 * cv2.resize(flow, (width, height)) + np.mgrid[:width, :height].T).astype(np.float32)


def measure_flicker(frames, segmenters):
    """Return, by segmenter, the mean fractions of pixels that change class and are foreground."""
    fractions = {name: [] for name in segmenters}
    previous_frame, previous_labels = None, {}
    for frame in frames:
        positions = compute_previous_positions(frame, previous_frame) if previous_frame else None
        for name, segmenter in segmenters.items():
            labels = segmenter.update(frame.stamp_ns, frame.bgr, frame.thermal).labels
            if previous_frame:
                warped_labels = cv2.remap(
                    previous_labels[name],
                    positions,
                    None,
                    cv2.INTER_NEAREST,
                    borderMode=cv2.BORDER_REPLICATE,
                )
                fractions[name].append([np.mean(warped_labels != labels), np.mean(labels > 0)])
            previous_labels[name] = labels
        previous_frame = frame
    return {name: np.mean(rows, axis=0) for name, rows in fractions.items()}


def benchmark_flicker(options):
    for rgb_path in sorted(options.videos.glob("*/rgb.mp4")):
        source = open_rgbt_files(rgb_path, rgb_path.with_name("thermal.mp4"))
        fractions = measure_flicker(source.frames, make_history_variants(options.models))
        baseline_changed, _ = fractions["single frame"]
        for name, (changed, foreground) in fractions.items():
            print(
                f"{rgb_path.parent.name}, {name}: {changed:.3%} flips "
                f"({changed / baseline_changed:.2f}), {foreground:.1%} foreground"
            )


def benchmark_ablations(options):
    """Train each variant from ImageNet weights on the same batches, and score it."""
    samples = [
        s for directory in options.data for s in read_rgbt_dataset(directory).splits["train"]
    ]
    sampler, frames = ClipSampler(samples, DEFAULT_METADATA), read_evaluation_frames(options)
    for name, arguments in ABLATIONS.items():
        torch.manual_seed(options.seed)
        model = MstfNet(len(MFNET_CLASSES.names), pretrained=True, **arguments)
        with tempfile.TemporaryDirectory() as temporary_directory:
            train_frame_layers(
                model,
                sampler,
                budget=Budget(minutes=60, steps=options.steps),
                learning_rate=LEARNING_RATE,
                checkpoint_path=Path(temporary_directory, "checkpoint"),
                seed=options.seed,
            )
        failed_cameras = {"": None}
        if len(model.branches) == 2:
            failed_cameras |= {" from thermal": RGB, " from RGB": THERMAL}
        for suffix, failed_camera in failed_cameras.items():
            metrics = evaluate_frames(PyTorchSegmenter(model), frames, failed_camera)
            print(f"{name}{suffix}: {metrics.miou:.1f}", flush=True)


BENCHMARKS = {
    "stills": benchmark_single_images,
    "clips": benchmark_clips,
    "flicker": benchmark_flicker,
    "ablations": benchmark_ablations,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--data", type=Path, nargs="+", help="datasets; the first one is scored")
    parser.add_argument("--split", default="test")
    parser.add_argument("--videos", type=Path, help="directories with rgb.mp4 and thermal.mp4")
    parser.add_argument("--models", default="")
    parser.add_argument("--steps", type=int, default=1000, help="training steps of each ablation")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.benchmarks:
        BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
