"""Provider selection. A mock replaces the GPU build of ONNX Runtime, so no GPU is tested."""

from unittest.mock import Mock

import onnxruntime as ort
import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference import onnx_session
from mdsan_ros.inference.model_store import get_model_path
from mdsan_ros.inference.onnx_session import OnnxSession

MODEL = get_model_path("", "mdsan_temporal.onnx")
CPU = "CPUExecutionProvider"


@pytest.fixture
def gpu_build_without_libraries(monkeypatch, tmp_path):
    """Return the providers that each session requests."""
    session, requested = ort.InferenceSession, []

    def fall_back(path, options, providers):
        requested.append(dict(providers))
        return session(path, options, [CPU])

    available = ["TensorrtExecutionProvider", "CUDAExecutionProvider", CPU]
    monkeypatch.setattr(ort, "get_available_providers", lambda: available)
    monkeypatch.setattr(ort, "InferenceSession", fall_back)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return requested


def test_session_rejects_cuda_in_cpu_build(monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CPU])
    with pytest.raises(MdsanError, match="onnxruntime-gpu"):
        OnnxSession(MODEL, "cuda")


@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_session_rejects_silent_fallback_to_cpu(provider, gpu_build_without_libraries):
    with pytest.raises(MdsanError, match=f"'{provider}' did not start"):
        OnnxSession(MODEL, provider)


def test_auto_requests_tensorrt_with_engine_cache_and_reports_actual_provider(
    gpu_build_without_libraries, tmp_path, caplog, capsys
):
    assert OnnxSession(MODEL, "auto").provider == "cpu"
    options = gpu_build_without_libraries[0]["TensorrtExecutionProvider"]
    assert options["trt_fp16_enable"]
    assert options["trt_engine_cache_path"].startswith(str(tmp_path))
    assert "TensorRT may take minutes" in caplog.text + capsys.readouterr().err


@pytest.mark.parametrize("tensorrt_raises", [False, True])
def test_auto_selects_cuda_if_only_tensorrt_is_missing(
    tensorrt_raises, gpu_build_without_libraries, monkeypatch
):
    create_cpu_session, preload_dlls = ort.InferenceSession, Mock()

    def create_session(path, options, providers):
        session = create_cpu_session(path, options, providers)
        if providers[0][0] == "CUDAExecutionProvider":
            session.get_providers = lambda: list(dict(providers))
        elif tensorrt_raises:
            raise RuntimeError("libnvinfer.so.10: cannot open shared object file")
        return session

    monkeypatch.setattr(ort, "InferenceSession", create_session)
    monkeypatch.setattr(ort, "preload_dlls", preload_dlls, raising=False)
    onnx_session._preload_cuda_libraries.cache_clear()
    assert OnnxSession(MODEL, "auto").provider == "cuda"
    preload_dlls.assert_called_once()


def test_warm_up_rejects_wrong_input_shapes():
    with pytest.raises(MdsanError, match=r"wrong model: it takes .*, not \[\(1, 64, 64, 3\)\]"):
        OnnxSession(MODEL, "cpu").warm_up((1, 64, 64, 3))
