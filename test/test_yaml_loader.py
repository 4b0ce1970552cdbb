import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.parameters import load_parameters

NESTED_ALIASES = "a0: &a0 [1]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(20)
)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("target_size: 0.3\ntarget_size: 0.5", "line 2 repeats the key 'target_size' of line 1"),
        ("a: &a {b: *a}", "recursive or nested aliases"),
        (NESTED_ALIASES, "recursive or nested aliases"),
        ("[" * 5000, "nested too deeply"),
        ("target_size: 2024-13-45", "'target_size' must be a number .* not '2024-13-45'"),
    ],
    ids=["repeated key", "recursive alias", "nested aliases", "deep nesting", "invalid date"],
)
def test_load_parameters_rejects_invalid_yaml(text, expected_message, tmp_path):
    (tmp_path / "parameters.yaml").write_text(text)
    with pytest.raises(MdsanError, match=expected_message):
        load_parameters(tmp_path / "parameters.yaml", {})
