"""ONNX Runtime sessions with fixed input shapes, on a verified execution provider."""

import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.inference.model_store import compute_fingerprint, upgrade_key

_log = logging.getLogger(__name__)
_ORT_PROVIDER_NAMES = {  # fastest first
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
_PROVIDERS_BY_ORT_NAME = {ort_name: name for name, ort_name in _ORT_PROVIDER_NAMES.items()}
_INPUT_DTYPES = {"tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


class OnnxSession:
    """One loaded model.

    Attributes:
        provider: The provider in use: "tensorrt", "cuda" or "cpu".
        metadata: The model's custom metadata.
        shapes: Each input's shape by its current name, in the model's input order.
    """

    def __init__(
        self, path: Path, provider: str, dimensions: dict[str, int] | None = None, threads: int = 1
    ) -> None:
        """Load a model. `dimensions` fixes its free dimensions by name.

        The default is one thread, because pools in several nodes would compete for the cores.
        """
        self._path = path
        candidates = list_candidate_providers(provider)
        # When TensorRT's libraries are missing, ONNX Runtime falls back to the CPU without raising
        # and without trying CUDA. So each candidate leads a session of its own.
        for index in range(len(candidates) if provider == "auto" else 1):
            is_last = provider != "auto" or index == len(candidates) - 1
            try:
                self._session = _create_session(path, candidates[index:], dimensions or {}, threads)
            except MdsanError:
                if is_last:
                    raise
                continue
            self.provider = _PROVIDERS_BY_ORT_NAME[self._session.get_providers()[0]]
            if self.provider == candidates[index]:
                break
        if provider not in ("auto", self.provider):
            raise MdsanError(
                f"provider '{provider}' did not start: its CUDA, cuDNN or TensorRT libraries are "
                "missing. Install them, or set provider to 'auto'"
            )
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        self.shapes: dict[str, list[Any]] = {upgrade_key(arg.name): arg.shape for arg in inputs}
        self._dtypes = {arg.name: _INPUT_DTYPES.get(arg.type, np.float32) for arg in inputs}

    def __call__(self, *inputs: Array) -> list[Array]:
        """Run the model on positional inputs, each converted to the model's dtype."""
        feed: dict[str, Array] = {
            name: np.asarray(value, dtype)
            for (name, dtype), value in zip(self._dtypes.items(), inputs, strict=True)
        }
        outputs: list[Array] = self._session.run(None, feed)
        return outputs

    def warm_up(self, *shapes: tuple[int, ...]) -> list[Array]:
        """Run the slow first inference on zeros. Raises MdsanError if the shapes do not fit."""
        try:
            return self(*map(np.zeros, shapes))
        except Exception:  # ONNX Runtime's errors have no common base class
            raise MdsanError(
                f"{self._path} is the wrong model: it takes {self.shapes}, not {list(shapes)}"
            ) from None


def list_candidate_providers(provider: str) -> list[str]:
    """Return the providers to try, fastest first. Later ones run unsupported operators."""
    ort_names = ort.get_available_providers()
    available = [name for name, ort_name in _ORT_PROVIDER_NAMES.items() if ort_name in ort_names]
    if provider == "auto":
        return available
    if provider not in available:
        raise MdsanError(
            f"provider '{provider}' is not in this build of ONNX Runtime. Replace onnxruntime "
            "with onnxruntime-gpu, or set provider to 'auto'"
        )
    return available[available.index(provider) :]


def _create_session(
    path: Path, provider_names: list[str], dimensions: dict[str, int], threads: int
) -> ort.InferenceSession:
    if provider_names != ["cpu"]:
        _preload_cuda_libraries()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between runs
    options.log_severity_level = 4  # fatal errors only
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    providers = [
        (
            _ORT_PROVIDER_NAMES[name],
            _prepare_tensorrt(path, dimensions) if name == "tensorrt" else {},
        )
        for name in provider_names
    ]
    try:
        return ort.InferenceSession(str(path), options, providers)
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise MdsanError(f"cannot load {path} as an ONNX model: {error}") from None


@cache
def _preload_cuda_libraries() -> None:
    """Load CUDA and cuDNN from NVIDIA's pip packages, which are not on the library path."""
    if hasattr(ort, "preload_dlls"):  # since ONNX Runtime 1.21
        ort.preload_dlls()


def _prepare_tensorrt(path: Path, dimensions: dict[str, int]) -> dict[str, Any]:
    """Create the engine cache directory, and return TensorRT's provider options."""
    # TensorRT would reuse an engine after the weights changed, so the key includes their checksum.
    key = [path.stem, compute_fingerprint(path), *map(str, dimensions.values()), ort.__version__]
    cache_home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    cache_directory = cache_home / "mdsan_ros" / "-".join(key)
    cache_directory.mkdir(parents=True, exist_ok=True)
    if not any(cache_directory.glob("*.engine")):
        _log.warning("warming up: TensorRT may take minutes, once, to build %s", cache_directory)
    return {
        "trt_fp16_enable": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache_directory),
        "trt_timing_cache_enable": True,
    }
