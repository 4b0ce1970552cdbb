import pickle

import onnx
import pytest
import torch
from torch import nn

from mdsan_ros.errors import MdsanError
from mdsan_ros.training.onnx_io import export_onnx, load_weights


def export_linear(attribute_name, path):
    model = nn.Sequential()
    model.add_module(attribute_name, nn.Linear(3, 2))
    export_onnx(model, {"x": torch.zeros(1, 3)}, ["y"], path)
    return model[0]


def test_load_weights_maps_weight_key_of_release_0_2_0(tmp_path):
    expected = export_linear("read", path := tmp_path / "model.onnx")
    assert "read.bias" in {tensor.name for tensor in onnx.load(path).graph.initializer}
    model = nn.ModuleDict({"output_head": nn.Linear(3, 2)})
    load_weights(model, path)
    assert torch.equal(model.output_head.bias, expected.bias)
    assert torch.equal(model.output_head.weight, expected.weight.half().float())


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        (nn.ModuleDict({"other": nn.Linear(3, 2)}), r"has no weight 'other\.weight'"),
        (nn.ModuleDict({"layer": nn.Linear(4, 2)}), r"shape \(2, 3\), not \(2, 4\)"),
    ],
)
def test_load_weights_rejects_another_architecture(model, expected_message, tmp_path):
    export_linear("layer", tmp_path / "model.onnx")
    with pytest.raises(MdsanError, match=expected_message):
        load_weights(model, tmp_path / "model.onnx")


def test_load_weights_rejects_pickle_without_running_it(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    (tmp_path / "model.onnx").write_bytes(pickle.dumps(FileCreator()))
    with pytest.raises(MdsanError, match=r"cannot read the model .*model\.onnx"):
        load_weights(nn.Linear(3, 2), tmp_path / "model.onnx")
    assert not (tmp_path / "created").exists()
