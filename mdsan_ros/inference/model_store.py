"""Model directories: file names, the airframe manifest, and the keys stored in model files."""

import json
import zlib
from pathlib import Path

from mdsan_ros.errors import MdsanError
from mdsan_ros.parameters import Parameters

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# An installation has models/ and msg/ inside the package. A checkout has them beside it.
_IS_INSTALLED = (_PACKAGE_DIRECTORY / "share" / "models").is_dir()
SHARE_DIRECTORY = _PACKAGE_DIRECTORY / "share" if _IS_INSTALLED else _PACKAGE_DIRECTORY.parent

PROPOSAL_MODEL = "detector_proposal.onnx"  # directories from release 0.2.0 lack it
VERIFIER_MODEL = "detector_verifier.onnx"
MODEL_FILES = (
    "detector.onnx",
    "detector_int8.onnx",
    VERIFIER_MODEL,
    "mdsan_encoder.onnx",
    "mdsan_temporal.onnx",
)
SEGMENTATION_MODEL = "mstf.onnx"
MANIFEST = "airframe.json"
MANIFEST_FORMAT_VERSION = 1

# The names that release 0.2.0 stored in model files and checkpoints, and their current names.
_RENAMED_KEYS = {
    # Weights of mdsan_encoder.onnx
    "read": "output_head",
    # Weights of mstf.onnx
    "rgb_asks": "rgb_cross_attention",
    "thermal_asks": "thermal_cross_attention",
    "pixels_ask": "pixel_attention",
    "ask": "query_proj",
    "offer": "key_value_proj",
    "answer": "output_proj",
    "place_bias": "position_bias",
    "context": "window_attention",
    "carry": "logit_propagation",
    "look": "detail_proj",
    "compare": "cue_conv",
    "decide": "gate_conv",
    "coarse": "stride16_conv",
    "middle": "stride8_conv",
    "narrow": "channel_reduction",
    "fine": "stride4_conv",
    # Inputs of mstf.onnx
    "seen": "valid_mask",
    "motion": "flow",
    "last": "previous_logits",
    "past": "reference_tokens",
    "have": "history_mask",
    # Metadata of mstf.onnx
    "stretch": "thermal_normalization",
    "cold_reach": "max_cold_ratio",
}


def upgrade_key(key: str) -> str:
    """Return the current name of a stored weight, input or metadata key.

    Each dot-separated component is mapped separately. Current names are returned unchanged.
    """
    return ".".join(_RENAMED_KEYS.get(component, component) for component in key.split("."))


def get_model_path(model_directory: str, name: str) -> Path:
    """Return the path of a model file. An empty `model_directory` selects the shipped models."""
    path = _resolve_directory(model_directory) / name
    if not path.is_file():
        raise MdsanError(f"the model {path} is missing")
    return path


def has_cascade(model_directory: str) -> bool:
    """Return whether the directory has a proposal network, and so a verifier that refines boxes."""
    return (_resolve_directory(model_directory) / PROPOSAL_MODEL).is_file()


def get_segmentation_model_path(model_directory: str) -> Path:
    """Return MSTF-Net's path: the shipped one if the directory has only the observer's models."""
    names = {path.name for path in Path(model_directory).expanduser().glob("*.onnx")}
    is_observer_only = names >= set(MODEL_FILES) and SEGMENTATION_MODEL not in names
    return get_model_path("" if is_observer_only else model_directory, SEGMENTATION_MODEL)


def list_model_files(model_directory: str) -> list[Path]:
    """Return the files that a directory trained from `model_directory` inherits."""
    paths = [get_model_path(model_directory, name) for name in MODEL_FILES]
    if has_cascade(model_directory):
        paths.append(get_model_path(model_directory, PROPOSAL_MODEL))
    optional_names = (SEGMENTATION_MODEL, MANIFEST) if model_directory else ()
    optional_paths = [Path(model_directory, name).expanduser() for name in optional_names]
    return paths + [path for path in optional_paths if path.is_file()]


def compute_fingerprint(path: Path) -> str:
    """Return the CRC-32 of a file, as eight hexadecimal digits."""
    return f"{zlib.crc32(path.read_bytes()):08x}"


def has_manifest(model_directory: str) -> bool:
    """Return whether the directory's models were adapted to one airframe."""
    return bool(model_directory) and Path(model_directory, MANIFEST).expanduser().is_file()


def write_manifest(model_directory: Path, target_size_m: float, span_sigma: float = 0.0) -> None:
    """`span_sigma` is the relative range error on held-out data, or 0 if it was not measured."""
    manifest = {"format_version": MANIFEST_FORMAT_VERSION, "target_size": round(target_size_m, 4)}
    manifest |= {"span_sigma": round(span_sigma, 4)} if span_sigma else {}
    (model_directory / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def read_manifest_size_m(model_directory: str, override_m: float | None = None) -> float:
    """Check the manifest's format, and return `override_m` or else the stored target size."""
    path = Path(model_directory, MANIFEST).expanduser()
    try:
        manifest = json.loads(path.read_bytes())
        version, size_m = manifest["format_version"], manifest.get("target_size")
    except (ValueError, KeyError, TypeError):
        raise MdsanError(f"{path} must be JSON with format_version and target_size") from None
    if version != MANIFEST_FORMAT_VERSION:
        raise MdsanError(
            f"{path} has format_version {version}, but this release reads "
            f"{MANIFEST_FORMAT_VERSION}: update mdsan_ros"
        )
    return override_m or Parameters(target_size=size_m).target_size


def read_manifest_span_sigma(model_directory: str) -> float:
    """Return the `span_sigma` of a manifest that `read_manifest_size_m` accepts, or else 0."""
    path = Path(model_directory, MANIFEST).expanduser()
    span_sigma = json.loads(path.read_bytes()).get("span_sigma", 0)
    if not (isinstance(span_sigma, int | float) and 0 <= span_sigma < 10):
        raise MdsanError(f"span_sigma in {path} must be from 0 to 10, not {span_sigma!r}")
    return float(span_sigma)


def _resolve_directory(model_directory: str) -> Path:
    return Path(model_directory).expanduser() if model_directory else SHARE_DIRECTORY / "models"
