import dataclasses

import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.parameters import EstimatorType, Parameters, load_parameters

DEFAULT_FILE = SHARE_DIRECTORY / "config/observer.yaml"


def load_text(text, tmp_path, namespace="", **overrides):
    (tmp_path / "p.yaml").write_bytes(text.encode())
    return load_parameters(tmp_path / "p.yaml", overrides, namespace)


def test_shipped_file_contains_the_defaults():
    assert load_parameters(DEFAULT_FILE, {}) == Parameters()


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    target_size: 1.0\n",
        "\ufeff/**:\r\n  ros__parameters:\r\n    target_size: 1\r\n    use_sim_time: true\r\n",
        "/uav1/mdsan:\n  ros__parameters:\n    Target_Size: '1,0'\n",
        "uav1:\n  detector:\n    ros__parameters: {target_size: 1e0}\n",
        "target_size: 1\n",
    ],
)
def test_load_parameters_accepts_common_file_variants(text, tmp_path):
    assert load_text(text, tmp_path) == Parameters(target_size=1.0)
    assert load_text(text, tmp_path, target_size="0.3").target_size == 0.3


def test_load_parameters_selects_section_by_namespace(tmp_path):
    text = "/a/**: {ros__parameters: {target_size: 1}}\n/b/**: {ros__parameters: {target_size: 2}}"
    assert load_text(text, tmp_path, namespace="b").target_size == 2
    with pytest.raises(MdsanError, match="'target_size' different values"):
        load_text(text, tmp_path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("target_sise: 1", "unknown parameter 'target_sise'; did you mean 'target_size'"),
        ("target_size: -1", "'target_size' must be a number from 0 to 20 m"),
        ("target_size: .nan", "'target_size' must be a number .*, not 'nan'"),
        ("target_size: 35 cm", "'target_size' must be a number .*, not '35 cm'"),
        ("threads: 1.5", "'threads' must be an integer from 1 to 64, not '1.5'"),
        ("provider: gpu", "'provider' must be one of auto, tensorrt, cuda, cpu"),
        ("publish_target_frames: 2", "must be true or false, not '2'"),
        ("thermal_homography: 1 0 0 0 1 0", "must be nine numbers, not '1 0 0 0 1 0'"),
        ("thermal_homography: 1 0 0 1 0 0 0 0 1", "must be invertible"),
        ("target_size:0.3", "must contain lines such as"),
        ("a:\n\tb: 1", "cannot read .*p.yaml"),
    ],
)
def test_load_parameters_rejects_invalid_file(text, expected_message, tmp_path):
    with pytest.raises(MdsanError, match=expected_message):
        load_text(text, tmp_path)


@pytest.mark.parametrize(
    "value",
    [
        "[1.5, 0, -3, 0, 2, 0, 0, 0, 1]",
        "[[1.5, 0, -3], [0, 2, 0], [0, 0, 1]]",
        "1.5,0,-3,0,2,0,0,0,1",
        "1,5 0 -3; 0 2 0; 0 0 1",
    ],
)
def test_load_parameters_accepts_common_homography_formats(value, tmp_path):
    numbers = load_text(f"thermal_homography: {value}", tmp_path).thermal_homography.split()
    assert list(map(float, numbers)) == [1.5, 0, -3, 0, 2, 0, 0, 0, 1]


def test_stage_parameters_contain_only_their_own_values():
    parameters = Parameters(min_score=0.3, estimator="Bearing_Only", max_pair_gap=0.2, threads=3)
    assert (parameters.detector.min_score, parameters.detector.threads) == (0.3, 3)
    assert parameters.estimation.estimator is EstimatorType.BEARING_ONLY
    assert parameters.segmentation.max_pair_gap == 0.2
    assert "min_score" not in dataclasses.asdict(parameters.estimation)


SHARED_FILE = """
/**:
  ros__parameters: {target_size: 1, frame_rate: 30, planner: {threads: 99}, min_scoer: 0.9}
/camera_driver:
  ros__parameters: {exposure: 5, threads: 7}
"""


def test_load_parameters_ignores_keys_of_other_nodes(tmp_path, caplog, capsys):
    assert load_text(SHARED_FILE, tmp_path) == Parameters(target_size=1)
    assert "did you mean 'min_score'" in caplog.text + capsys.readouterr().err


@pytest.mark.parametrize("node_path", ["/mdsan", "/**/detector", "/uav1/bearing_angle"])
def test_load_parameters_rejects_unknown_key_of_own_node(node_path, tmp_path):
    with pytest.raises(MdsanError, match="unknown parameter 'target_sise'"):
        load_text(f"{SHARED_FILE}{node_path}: {{ros__parameters: {{target_sise: 1}}}}", tmp_path)
