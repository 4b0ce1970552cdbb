"""The manual's tables, links and examples match the code."""

import re
import textwrap
from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.io.tables import DETECTION_COLUMNS, ESTIMATE_COLUMNS, SEGMENTATION_COLUMNS
from mdsan_ros.messages.topics import OBSERVER_TOPICS, SEGMENTATION_TOPICS
from mdsan_ros.nodes.launch_plan import LAUNCH_ARGUMENTS
from mdsan_ros.parameters import Parameters

from support import synthetic_rgbt
from support.flights import make_world

PAGES = sorted(
    path
    for pattern in ("*.md", "docs/*.md", "models/*.md")
    for path in SHARE_DIRECTORY.glob(pattern)
)


def read_page(name):
    return (SHARE_DIRECTORY / name).read_text(encoding="utf-8")


def run_python_example(page_name, frames):
    """Run the page's first Python block, and return its variables."""
    variables = {"frames": frames}
    exec(re.search(r"```python\n(.*?)```", read_page(page_name), re.S)[1], variables)
    return variables


def format_parameter_rows():
    for declaration in fields(Parameters):
        metadata, default = declaration.metadata, declaration.default
        allowed = ", ".join(f"`{choice}`" for choice in metadata["choices"])
        if limits := metadata["limits"]:
            allowed = f"{limits[0]} to {limits[1]} {metadata['unit']}".strip()
        default_text = "" if default == "" else f"`{str(default).lower()}`"
        yield f"| `{declaration.name}` | {default_text} | {allowed} | {metadata['help']} |"


def format_argument_rows():
    return [f"| `{name}` | {text} |" for name, (_, text) in LAUNCH_ARGUMENTS.items()]


@pytest.mark.parametrize("format_rows", [format_parameter_rows, format_argument_rows])
def test_reference_lists_exactly_the_parameters_and_launch_arguments(format_rows):
    assert "---|\n" + "\n".join(format_rows()) + "\n\n" in read_page("docs/reference.md")


def test_reference_lists_every_output_with_its_type():
    table = read_page("docs/reference.md").split("| Output |")[1].split("\n\n")[0]
    topics = OBSERVER_TOPICS | SEGMENTATION_TOPICS
    expected = {topic: message_type.replace("/msg", "") for topic, message_type in topics.items()}
    assert dict(re.findall(r"^\| `(\S+)` \| `(\S+)` \|", table, re.M)) == expected


@pytest.mark.parametrize("columns", [ESTIMATE_COLUMNS, DETECTION_COLUMNS, SEGMENTATION_COLUMNS])
def test_commands_page_lists_the_csv_columns(columns):
    assert f"`{','.join(columns)}`" in read_page("docs/commands.md")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_relative_links_resolve(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(path)):
        target_path = path.parent / target if target else path
        assert target_path.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in read_page(target_path).lower()


def test_px4_relay_converts_the_body_frame_to_forward_left_up():
    code = textwrap.dedent(re.search(r"    w, x, y, z = .*\n.*\n", read_page("docs/guide.md"))[0])
    ned_from_frd, q = Rotation.from_euler("ZYX", [1.0, 0.3, -0.2]), SimpleNamespace()
    exec(code, {"odometry": SimpleNamespace(q=np.roll(ned_from_frd.as_quat(), 1)), "q": q})
    ned_from_flu = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
    np.testing.assert_allclose(ned_from_flu, ned_from_frd.as_matrix() * [1, -1, -1], atol=1e-9)


def test_readme_example_estimates_the_position():
    world, times_s = make_world(), np.arange(0, 1, 0.1)
    frames = [
        (int(1e9 + 1e9 * t), world.render(t)[0], world.get_view(t).pose.world_from_camera)
        for t in times_s
    ]
    target = run_python_example("README.md", frames)["target"]
    expected_m = world.flight.relative_state(times_s[-1])[:3]
    np.testing.assert_allclose(target.position_m, expected_m, atol=0.6)


def test_segmentation_example_segments_the_person():
    frames = [(10**9, *synthetic_rgbt.render_frame()[:2])]
    labels = run_python_example("docs/segmentation.md", frames)["labels"]
    assert synthetic_rgbt.compute_person_iou(labels) > 0.6
