"""The state of an unfinished training, in one safetensors file."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.swa_utils import AveragedModel

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference.model_store import upgrade_key


@dataclass
class TrainingState:
    """Everything that a training needs in order to resume."""

    model: nn.Module
    averaged_model: AveragedModel
    optimizers: list[Optimizer]
    progress: float = 0.0  # fraction of the budget that is spent
    step: int = 0

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        clock = torch.tensor([self.progress, self.step], dtype=torch.float64)
        tensors = self._get_weights() | {"clock/progress_and_step": clock}
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for parameter_index, moments in optimizer.state_dict()["state"].items():
                for name, moment in moments.items():
                    tensors[f"moments/{optimizer_index}.{parameter_index}.{name}"] = moment
        path.parent.mkdir(exist_ok=True)
        partial_path = path.with_suffix(".partial")
        save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, partial_path)
        partial_path.replace(path)

    def restore(self, path: Path) -> None:
        """Load a checkpoint that `save` wrote for the same model."""
        try:
            weights = self._get_weights()
            tensors = {
                key if key in weights else _upgrade_checkpoint_key(key): tensor
                for key, tensor in load_file(path).items()
            }
            for key, tensor in weights.items():
                tensor.copy_(tensors.pop(key).view(tensor.shape))
            self.progress, step = tensors.pop("clock/progress_and_step").tolist()
        except (SafetensorError, KeyError, RuntimeError):
            raise MdsanError(f"{path} is not a checkpoint of this training: delete it") from None
        self.step = int(step)
        self.averaged_model.n_averaged.fill_(self.step)
        parameters = [
            [parameter for group in optimizer.param_groups for parameter in group["params"]]
            for optimizer in self.optimizers
        ]
        for key, moment in tensors.items():
            optimizer_index, parameter_index, name = key.removeprefix("moments/").split(".")
            parameter = parameters[int(optimizer_index)][int(parameter_index)]
            if moment.shape == parameter.shape:  # fused AdamW needs the parameter's memory format
                moment = torch.empty_like(parameter).copy_(moment)
            optimizer = self.optimizers[int(optimizer_index)]
            optimizer.state[parameter][name] = moment.to(parameter.device)

    def _get_weights(self) -> dict[str, Tensor]:
        modules = {"weights": self.model, "average": self.averaged_model.module}
        return {
            f"{prefix}/{name}": tensor
            for prefix, module in modules.items()
            for name, tensor in module.state_dict().items()
        }


def _upgrade_checkpoint_key(key: str) -> str:
    prefix, _, name = key.partition("/")
    return f"{prefix}/{upgrade_key(name)}"
