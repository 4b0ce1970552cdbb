import json
import signal
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

from mdsan_ros.errors import MdsanError
from mdsan_ros.training import optimizer, trainer
from mdsan_ros.training.trainer import BatchDataset, Budget, fit

from support.synthetic_rgbt import write_dataset

TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--local-addr=127.0.0.1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"),
]
OPPOSING_TARGETS_SCRIPT = """
import torch
from pathlib import Path
from mdsan_ros.training.distributed import RANK, join_process_group
from mdsan_ros.training.trainer import BatchDataset, Budget, fit
with join_process_group():
    model = torch.nn.Linear(16, 16)
    dataset = BatchDataset(lambda _: {"x": torch.eye(16)}, seed=0)
    compute_loss = lambda batch: (model(batch["x"]) - 2 * RANK).square().mean()
    fit(model, dataset, compute_loss, budget=Budget(1, 150), learning_rate=0.1,
        checkpoint_path=Path("checkpoint"))
    Path(f"{RANK}.txt").write_text(str(model(torch.eye(16)).mean().item()))
"""


def train_convolutions(checkpoint_path, channel_count=16, on_progress=lambda _: None, scale=1):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(channel_count, 16, 3), torch.nn.Conv2d(16, 2, 3))
    model.to(trainer.DEVICE, memory_format=torch.channels_last)
    shape = (4, channel_count, 7, 7)
    fit(
        model,
        BatchDataset(lambda rng: {"images": rng.standard_normal(shape, "float32")}, seed=0),
        lambda batch: scale * (model(batch["images"]) - 1).square().mean(),
        budget=Budget(1, steps=20),
        learning_rate=0.1,
        checkpoint_path=checkpoint_path,
        on_progress=on_progress,
    )
    return model.state_dict()


def test_fit_resumes_to_the_weights_of_an_uninterrupted_run(tmp_path, monkeypatch):
    def interrupt_halfway(progress):
        if progress > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train_convolutions(tmp_path / "resumed", on_progress=interrupt_halfway)
    expected = train_convolutions(tmp_path / "complete")
    torch.testing.assert_close(train_convolutions(tmp_path / "resumed"), expected)
    with pytest.raises(MdsanError, match="complete is not a checkpoint of this training"):
        train_convolutions(tmp_path / "complete", channel_count=17)


def test_fit_gives_the_same_weights_with_loader_workers(tmp_path, monkeypatch):
    expected = train_convolutions(tmp_path / "first")
    monkeypatch.setattr(trainer, "count_cores", lambda: 8)
    torch.testing.assert_close(train_convolutions(tmp_path / "second"), expected, rtol=0, atol=0)


def test_fit_skips_updates_with_non_finite_gradients(tmp_path):
    weights = train_convolutions(tmp_path / "checkpoint", scale=float("inf"))
    assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_matches_pytorch(shape):
    actual, expected = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimizers = [
        optimizer.Muon([{"params": [actual], "lr": 0.1}]),
        torch.optim.Muon([expected], 0.1, 0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)):
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        for each_optimizer in optimizers:
            each_optimizer.step()
    assert (actual - expected).norm() < 0.03 * expected.norm()  # PyTorch's iterates in bfloat16


def test_fit_learns_one_model_from_the_data_of_two_processes(tmp_path):
    (tmp_path / "script.py").write_text(OPPOSING_TARGETS_SCRIPT)
    subprocess.run([*TORCHRUN, "script.py"], cwd=tmp_path, check=True, timeout=120)
    first, second = (float((tmp_path / f"{rank}.txt").read_text()) for rank in range(2))
    assert first == second == pytest.approx(1, abs=0.05)


def test_train_resumes_a_killed_run_under_torchrun(tmp_path):
    data_directory, output_directory = write_dataset(tmp_path / "data", ["a"]), tmp_path / "models"
    command = [
        *("-m", "mdsan_ros", "train", "mstf", f"--data={data_directory}"),
        *(f"--out={output_directory}", "--minutes=0.05", "--width=96", "--height=64"),
    ]
    checkpoint_path = output_directory / "checkpoints/mstf_frames.safetensors"
    process = subprocess.Popen([sys.executable, *command])
    while not checkpoint_path.exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()
    progress = load_file(checkpoint_path)["clock/progress_and_step"][0]

    log = subprocess.run(
        [*TORCHRUN, *command], check=True, timeout=180, capture_output=True, text=True
    ).stderr
    first_progress_line = next(line for line in log.splitlines() if "mstf_frames" in line)
    assert f"| {min(int(100 * progress), 100)}/100 " in first_progress_line
    assert json.loads((output_directory / "mstf_metrics.json").read_text())["frames"] == 1
    assert not [path for path in output_directory.iterdir() if path.is_dir()]
