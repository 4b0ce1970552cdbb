"""Inference with an Ultralytics detection model exported to ONNX, on square crops."""

from pathlib import Path

import cv2
import numpy as np
import yaml

from mdsan_ros.detection.detections import Detections
from mdsan_ros.detection.external import parse_class_names, select_drone_classes
from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import compute_fingerprint, get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession, list_candidate_providers
from mdsan_ros.parameters import DetectorParameters

INPUT_SIZES_PX = (64, 96, 128)  # for an export with dynamic shapes
_NMS_IOU = 0.5
_LETTERBOX_VALUE = 114 / 255  # Ultralytics' padding
_MAX_NORMALIZED_COORDINATE = 2.0
_END_TO_END_COLUMN_COUNT = 6  # left, top, right, bottom, score, class


class Yolo:
    """The shipped YOLO, or the export that `detector_model` names."""

    def __init__(
        self, parameters: DetectorParameters, input_sizes_px: tuple[int, ...] = INPUT_SIZES_PX
    ) -> None:
        """`input_sizes_px` is in ascending order, and applies to an export with dynamic shapes."""
        path, largest_px = _resolve_model_path(parameters), input_sizes_px[-1]
        path, network = _open_fastest_variant(path, parameters.provider, largest_px)
        self.provider = network.provider

        input_shape = next(iter(network.shapes.values()))
        task = network.metadata.get("task", "detect")
        if task != "detect":
            raise _make_model_error(path, f"its task is '{task}', not 'detect'")
        if len(input_shape) != 4:
            raise _make_model_error(path, f"its input has {len(input_shape)} dimensions, not 4")

        batch_size, _, height, width = input_shape
        if height == width == largest_px and _has_dynamic_shape(network):
            self._networks = {
                size: _open_network(path, network.provider, size) for size in input_sizes_px[:-1]
            } | {height: network}
            self._input_shapes = {size: (batch_size, 3, size, size) for size in input_sizes_px}
        else:
            self._networks = {min(height, width): network}
            self._input_shapes = {min(height, width): (batch_size, 3, height, width)}
        for size, shape in self._input_shapes.items():
            output = self._networks[size].warm_up(shape)[0]

        class_names = yaml.safe_load(network.metadata.get("names", "")) or {}
        self._is_end_to_end = _is_end_to_end_output(output, len(class_names), path)
        self._class_names, self._path = class_names, path
        self.select_classes(parameters.classes)

    def select_classes(self, classes: str) -> None:
        """Apply the `classes` parameter. Raises MdsanError if the model lacks one of them."""
        self._class_indices = _select_class_indices(self._class_names, classes, self._path)

    @property
    def input_sizes_px(self) -> tuple[int, ...]:
        """The crop sizes that `detect` accepts, in ascending order."""
        return tuple(self._networks)

    def detect(self, crop: Array, min_score: float) -> Detections:
        """Detect the selected classes in a square BGR crop whose side is in `input_sizes_px`."""
        size = len(crop)
        tensor = np.full(self._input_shapes[size], _LETTERBOX_VALUE, np.float32)
        rgb_planes = crop.transpose(2, 0, 1)[::-1]
        np.multiply(rgb_planes, np.float32(1 / 255), out=tensor[0, :, :size, :size])
        output = self._networks[size](tensor)[0][0].astype(np.float32, copy=False)
        decode = self._decode_end_to_end_output if self._is_end_to_end else self._decode_raw_output
        detections = decode(output, min_score)
        if not detections:
            return Detections.empty()
        detections = detections[detections.boxes[:, 2:].min(axis=1) > 0]
        # Ultralytics' origin is the corner of the first pixel, and CameraInfo's is its center.
        return Detections(detections.boxes - (0.5, 0.5, 0, 0), detections.scores.astype(float))

    def _decode_end_to_end_output(self, output: Array, min_score: float) -> Detections:
        """Decode the (n, 6) output of an export that includes non-maximum suppression."""
        is_selected = self._class_indices is None or np.isin(output[:, 5], self._class_indices)
        rows = output[(output[:, 4] >= min_score) & is_selected]
        top_left, size = rows[:, :2], rows[:, 2:4] - rows[:, :2]
        return Detections(np.hstack([top_left + size / 2, size]), rows[:, 4])

    def _decode_raw_output(self, output: Array, min_score: float) -> Detections:
        """Decode a (4 + classes, anchors) output, and apply non-maximum suppression."""
        boxes, class_scores = output[:4].T, output[4:]
        if self._class_indices is not None:
            class_scores = class_scores[self._class_indices]
        scores = class_scores.max(axis=0)
        anchors = np.flatnonzero(scores >= min_score)
        if not len(anchors):
            return Detections.empty()
        boxes, scores = boxes[anchors], scores[anchors]
        rectangles = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])
        retained = cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0.0, _NMS_IOU)
        return Detections(boxes, scores)[np.asarray(retained, int)]


def _resolve_model_path(parameters: DetectorParameters) -> Path:
    if not parameters.detector_model:
        return get_model_path(parameters.models, "detector.onnx")
    path = Path(parameters.detector_model).expanduser()
    if not path.is_file():
        raise MdsanError(f"detector_model is '{path}', but that file is missing")
    return path


def _make_model_error(path: Path, reason: str) -> MdsanError:
    return MdsanError(f"{path} is not an Ultralytics detection model: {reason}")


def _is_end_to_end_output(output: Array, class_count: int, path: Path) -> bool:
    """Identify the layout of a blank image's output, and reject those that are not decoded here.

    The shape alone is ambiguous: RT-DETR's may equal an end-to-end export's, but its coordinates
    are normalized.
    """
    if output.ndim == 3:
        rows = output[0]
        row_count, column_count = rows.shape
        has_class_rows = (
            row_count == 4 + class_count if class_count else 4 < row_count < column_count
        )
        if has_class_rows and rows[:4].max() > _MAX_NORMALIZED_COORDINATE:
            return False
        if column_count == _END_TO_END_COLUMN_COUNT and (rows[:, 5] % 1 == 0).all():
            max_coordinate = np.abs(rows[:, :4]).max(initial=0)
            if not 0 < max_coordinate <= _MAX_NORMALIZED_COORDINATE:
                return True
    raise MdsanError(
        f"{path} has an unsupported output of shape {output.shape}: expected YOLO's "
        "(1, 4 + classes, anchors) or (1, boxes, 6), with coordinates in pixels. RT-DETR's are "
        "normalized, and are not supported"
    )


def _open_network(path: Path, provider: str, input_size_px: int) -> OnnxSession:
    return OnnxSession(
        path, provider, {"batch": 1, "height": input_size_px, "width": input_size_px}
    )


def _has_dynamic_shape(network: OnnxSession) -> bool:
    export_arguments = yaml.safe_load(network.metadata.get("args", "")) or {}
    return bool(export_arguments.get("dynamic"))


def _open_fastest_variant(path: Path, provider: str, size_px: int) -> tuple[Path, OnnxSession]:
    """Open the model on a GPU. On a CPU, prefer NAME_int8.onnx if it was quantized from it."""
    network = (
        _open_network(path, provider, size_px)
        if list_candidate_providers(provider) != ["cpu"]
        else None
    )
    if network and network.provider != "cpu":
        return path, network
    int8_path = path.with_name(f"{path.stem}_int8.onnx")
    if int8_path.is_file():
        int8_network = _open_network(int8_path, "cpu", size_px)
        if int8_network.metadata.get("source") == compute_fingerprint(path):
            return int8_path, int8_network
    return path, network or _open_network(path, "cpu", size_px)


def _select_class_indices(names: dict[int, str], classes: str, path: Path) -> list[int] | None:
    """Return the indices that `classes` names, else those of drone classes, else None (all)."""
    names = {index: str(name).lower() for index, name in names.items()}
    requested = parse_class_names(classes) or select_drone_classes(names.values())
    if missing := requested - set(names.values()):
        raise MdsanError(
            f"classes is '{classes}', but {path} has no class '{min(missing)}': "
            f"it has {', '.join(names.values())}"
        )
    return [index for index, name in names.items() if name in requested] or None
