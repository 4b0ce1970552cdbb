"""ONNX files as the only copy of a network: weights are stored as float16, and load by name."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import upgrade_key

_FLOAT16_SUFFIX = ".fp16"


def export_onnx(
    model: nn.Module,
    inputs: dict[str, Tensor],
    output_names: Iterable[str],
    path: Path,
    *,
    dynamic_axes: dict[str, dict[int, str]] | None = None,
    metadata: dict[str, str] | None = None,
) -> None:
    """Trace the model on example `inputs`, and write it atomically.

    The model is left on the CPU, in evaluation mode.
    """
    partial_path = path.with_suffix(".partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns about every shape that it reads
        torch.onnx.export(
            model.cpu().eval(),
            tuple(inputs.values()),
            partial_path,
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=dynamic_axes,
            opset_version=17,
            dynamo=False,
            do_constant_folding=False,  # folding would merge and rename the weights
        )
    proto = onnx.load(partial_path, format="protobuf")
    _convert_weights_to_float16(proto.graph)
    helper.set_model_props(proto, metadata or {})
    onnx.save(proto, partial_path, format="protobuf")
    partial_path.replace(path)


def load_weights(model: nn.Module, path: Path) -> None:
    """Fill the model from a file that `export_onnx` wrote in this or an earlier release.

    Nothing in the file is executed.
    """
    weights = _read_weights(path)
    for key, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if key not in weights:
            raise MdsanError(f"cannot train from {path}: it has no weight '{key}'")
        if weights[key].shape != tensor.shape:
            raise MdsanError(
                f"cannot train from {path}: its weight '{key}' has shape {weights[key].shape}, "
                f"not {tuple(tensor.shape)}"
            )
        tensor.copy_(torch.tensor(weights[key]))


def _read_weights(path: Path) -> dict[str, Array]:
    """Return the file's initializers by their current PyTorch keys."""
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except (OSError, DecodeError) as error:
        raise MdsanError(f"cannot read the model {path}: {error}") from None
    weights = {
        tensor.name.removesuffix(_FLOAT16_SUFFIX): numpy_helper.to_array(tensor)
        for tensor in graph.initializer
    }
    # The exporter stores equal tensors once, and links the other names to that copy.
    weights |= {
        node.output[0]: weights[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in weights
    }
    return {upgrade_key(key): weight for key, weight in weights.items()}


def _convert_weights_to_float16(graph: onnx.GraphProto) -> None:
    """Halve the file. ONNX Runtime folds the casts back to float32 when it loads the model."""
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1:
            name, stored_name = tensor.name, tensor.name + _FLOAT16_SUFFIX
            values = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, stored_name))
            cast = helper.make_node("Cast", [stored_name], [name], to=TensorProto.FLOAT)
            graph.node.insert(0, cast)
