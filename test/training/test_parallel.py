import os
import time

import pytest

from mdsan_ros.training import parallel
from mdsan_ros.training.config import TrainingConfig
from mdsan_ros.training.trainer import Budget


def generate_with_cores(monkeypatch, core_count, seed):
    monkeypatch.setattr(parallel, "count_cores", lambda: core_count)
    samples = parallel.generate_samples(lambda rng: (rng.random(), os.getpid()), seed, 12)
    values, process_ids = zip(*samples, strict=True)
    return values, set(process_ids)


def test_generate_samples_gives_same_results_for_any_worker_count(monkeypatch):
    serial_values, serial_process_ids = generate_with_cores(monkeypatch, 1, seed=0)
    parallel_values, parallel_process_ids = generate_with_cores(monkeypatch, 2, seed=0)
    assert parallel_values == serial_values
    assert len(set(serial_values)) == 12
    assert len(parallel_process_ids - serial_process_ids) == 2
    assert set(generate_with_cores(monkeypatch, 1, seed=1)[0]).isdisjoint(serial_values)


@pytest.mark.parametrize(("step_count", "expected_count"), [(20, 10), (1, 3), (0, 3)])
def test_generate_within_budget_ignores_deadline_only_with_steps(
    step_count, expected_count, tmp_path
):
    config = TrainingConfig(tmp_path, tmp_path, Budget(minutes=1e-6, steps=step_count))
    samples = parallel.generate_within_budget(
        lambda _: time.sleep(0.002), config, "a", time_fraction=1, samples_per_step=0.5, min_count=3
    )
    assert len(list(samples)) == expected_count
