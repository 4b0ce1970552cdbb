import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

from mdsan_ros.training.checkpoint import TrainingState


def make_state(layer_name):
    model = nn.ModuleDict({layer_name: nn.Linear(3, 2)})
    return TrainingState(model, AveragedModel(model), optimizers=[])


def test_restore_upgrades_weight_keys_of_release_0_2_0(tmp_path):
    saved, restored = make_state("read"), make_state("output_head")
    saved.save(tmp_path / "checkpoint.safetensors")
    restored.restore(tmp_path / "checkpoint.safetensors")
    for model in (restored.model, restored.averaged_model.module):
        assert torch.equal(model["output_head"].weight, saved.model["read"].weight)
