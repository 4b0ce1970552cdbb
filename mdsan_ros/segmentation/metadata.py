"""The metadata that is stored in `mstf.onnx`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference.model_store import upgrade_key
from mdsan_ros.segmentation.classes import Classes
from mdsan_ros.segmentation.resizing import Size
from mdsan_ros.segmentation.thermal_normalization import PercentileNormalization

FORMAT_VERSION = 2  # version 1 differs only in the keys that upgrade_key renames
_PROPERTY_NAME = "mstf"


@dataclass(frozen=True)
class ModelMetadata:
    """What is needed to run a model or to train it further. The fields are JSON keys."""

    classes: Classes
    thermal_normalization: PercentileNormalization
    backbone: str  # a timm model name
    size: Size  # of the network's input

    def to_properties(self) -> dict[str, str]:
        """Serialize to ONNX metadata properties."""
        return {_PROPERTY_NAME: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], path: Path) -> "ModelMetadata":
        """Parse the ONNX metadata properties of the model at `path`."""
        try:
            fields = json.loads(properties[_PROPERTY_NAME], object_hook=_upgrade_keys)
            if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
                raise MdsanError(
                    f"{path} has format_version {fields['format_version']}, but this release "
                    f"reads versions 1 to {FORMAT_VERSION}: update mdsan_ros"
                )
            width, height = fields["size"]
            return cls(
                Classes(**fields["classes"]),
                PercentileNormalization(**fields["thermal_normalization"]),
                fields["backbone"],
                (width, height),
            )
        except (KeyError, ValueError, TypeError):
            raise MdsanError(
                f"{path} is not an MSTF-Net model: its '{_PROPERTY_NAME}' metadata is missing "
                "or malformed"
            ) from None


def _upgrade_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {upgrade_key(key): value for key, value in fields.items()}
