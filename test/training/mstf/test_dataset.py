import numpy as np
import pytest

from mdsan_ros.datasets.rgbt import read_rgbt_dataset
from mdsan_ros.training.mstf.clip_sampler import ClipSampler
from mdsan_ros.training.mstf.dataset import FrameDataset
from mdsan_ros.training.mstf.train import DEFAULT_METADATA
from mdsan_ros.training.trainer import Budget

from support.synthetic_rgbt import IMAGE_SIZE, write_dataset


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    dataset = read_rgbt_dataset(write_dataset(tmp_path_factory.mktemp("data"), ["a"]))
    return ClipSampler(dataset.splits["train"], DEFAULT_METADATA)


def test_sample_clip_moves_labels_with_images(sampler):
    rng = np.random.default_rng(0)
    clips = [sampler.sample_clip(rng, IMAGE_SIZE, [-0.6, 0]) for _ in range(25)]
    is_person_warmer = [
        thermal[labels > 0].mean() > thermal.mean() + 30
        for clip in clips
        for thermal, labels in zip(clip.thermal, clip.labels, strict=True)
        if labels.any()
    ]
    assert np.mean(is_person_warmer) > 0.85
    assert sum((clip.labels[0] != clip.labels[1]).any() for clip in clips) > 20
    assert 0 < sum(not clip.valid_mask.all() for clip in clips) < 15


def test_frame_dataset_follows_curriculum_by_step_or_by_time(sampler):
    by_step = FrameDataset(sampler, Budget(minutes=1, steps=10), seed=0)
    by_time = FrameDataset(sampler, Budget(minutes=1), seed=0)
    for step, expected_batch_size, expected_exponent in [(0, 2, 0.4), (6, 2, 0.18), (8, 4, 0)]:
        batch = by_step[step]
        assert batch["bgr"].shape == (expected_batch_size, 320, 480, 3)
        assert batch["class_weight_exponent"] == pytest.approx(expected_exponent)
        by_time.set_progress(step / 10)
        np.testing.assert_array_equal(by_time[step]["bgr"], batch["bgr"])
