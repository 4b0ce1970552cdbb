"""An int8 copy of YOLO, for CPUs."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quant_pre_process,
    quantize_static,
)

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import compute_fingerprint


class _CalibrationReader(CalibrationDataReader):
    def __init__(self, batches: Iterable[Array]) -> None:
        self._feeds = ({"images": batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantize_yolo(path: Path, calibration_batches: Iterable[Array]) -> None:
    """Write NAME_int8.onnx beside the export at `path`, calibrated on batches of its input."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        folded_path = Path(temporary_directory, "folded.onnx")
        quantized_path = Path(temporary_directory, "int8.onnx")
        quant_pre_process(path, folded_path, skip_symbolic_shape=True)
        nodes = onnx.load(folded_path).graph.node
        quantize_static(
            folded_path,
            quantized_path,
            _CalibrationReader(calibration_batches),
            per_channel=True,
            # Without VNNI, x86 overflows on full 8-bit weights, and boxes would depend on the CPU.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[node.name for node in nodes if _requires_float(node)],
            # Average the batches' extremes: one outlier would waste most of the 256 levels.
            extra_options={"CalibMovingAverage": True},
        )
        model = onnx.load(quantized_path)
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    onnx.helper.set_model_props(model, metadata | {"source": compute_fingerprint(path)})
    onnx.save(model, path.with_name(f"{path.stem}_int8.onnx"))


def _requires_float(node: onnx.NodeProto) -> bool:
    """The output layers need fractions of a pixel, and attention needs its softmax."""
    is_decoder = node.name.startswith("/model.23/") and not node.name.startswith("/model.23/cv")
    is_output_conv = re.search(r"/cv[23]\.\d\.2/", node.name) is not None
    return is_decoder or is_output_conv or ("/attn/" in node.name and node.op_type != "Conv")
