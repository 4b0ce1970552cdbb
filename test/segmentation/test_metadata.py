import json
from pathlib import Path

import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.segmentation.classes import Classes
from mdsan_ros.segmentation.metadata import ModelMetadata
from mdsan_ros.segmentation.thermal_normalization import PercentileNormalization

PATH = Path("mstf.onnx")
METADATA = ModelMetadata(
    Classes(["ground", "stretch"], [[0, 0, 0], [9, 8, 7]], [0]),
    PercentileNormalization(2.0, 98.0, 3.0),
    "resnet18",
    (128, 96),
)
RELEASE_0_2_0_JSON = {
    "format_version": 1,
    "classes": {
        "names": ["ground", "stretch"],
        "palette_rgb": [[0, 0, 0], [9, 8, 7]],
        "ignored": [0],
    },
    "stretch": {"low_percentile": 2.0, "high_percentile": 98.0, "cold_reach": 3.0},
    "backbone": "resnet18",
    "size": [128, 96],
}


def test_from_properties_inverts_to_properties():
    assert ModelMetadata.from_properties(METADATA.to_properties(), PATH) == METADATA


def test_from_properties_reads_keys_of_release_0_2_0():
    assert ModelMetadata.from_properties({"mstf": json.dumps(RELEASE_0_2_0_JSON)}, PATH) == METADATA


def test_from_properties_rejects_newer_format_version():
    with pytest.raises(MdsanError, match="mstf.onnx has format_version 3, but .* 1 to 2"):
        ModelMetadata.from_properties({"mstf": '{"format_version": 3}'}, PATH)
