import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference.model_store import (
    MANIFEST,
    get_segmentation_model_path,
    read_manifest_size_m,
    upgrade_key,
)
from mdsan_ros.inference.onnx_session import OnnxSession


@pytest.mark.parametrize(
    ("stored_key", "expected_key"),
    [
        ("read.weight", "output_head.weight"),
        ("mscse.rgb_asks.ask.bias", "mscse.rgb_cross_attention.query_proj.bias"),
        ("context.place_bias", "window_attention.position_bias"),
        ("carry.look.0.weight", "logit_propagation.detail_proj.0.weight"),
        ("stretch.cold_reach", "thermal_normalization.max_cold_ratio"),
        ("seen", "valid_mask"),
        ("thread.mask.weight", "thread.mask.weight"),
    ],
)
def test_upgrade_key_maps_complete_components_and_is_idempotent(stored_key, expected_key):
    assert upgrade_key(stored_key) == expected_key
    assert upgrade_key(expected_key) == expected_key


def test_shipped_segmentation_model_has_current_input_names():
    names = set(OnnxSession(get_segmentation_model_path(""), "cpu").shapes)
    assert names >= {"valid_mask", "flow", "previous_logits", "reference_tokens", "history_mask"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[]", "must be JSON with format_version and target_size"),
        ('{"format_version": 2}', "has format_version 2, but this release reads 1"),
        ('{"format_version": 1, "target_size": -1}', "must be a number from 0 to 20 m, not '-1'"),
    ],
)
def test_read_manifest_size_m_rejects_invalid_manifest(text, expected_message, tmp_path):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(MdsanError, match=expected_message):
        read_manifest_size_m(str(tmp_path))
