"""Launch planning. It needs no ROS, so it is outside test/nodes."""

import json
import subprocess
import sys
from functools import partial

import pytest

from mdsan_ros.errors import MdsanError
from mdsan_ros.inference.model_store import SHARE_DIRECTORY
from mdsan_ros.nodes import launch_plan
from mdsan_ros.simulation.recording import IMAGE_TOPIC, INFO_TOPIC

from support import synthetic_rgbt
from support.flights import get_default_messages, write_messages

DEFAULT_FILE = SHARE_DIRECTORY / "config/observer.yaml"
PLAN_WITHOUT_DEPENDENCIES = """
import json, sys
from pathlib import Path
from unittest.mock import MagicMock

ROS_MODULES = "ament_index_python ament_index_python.packages launch launch.action launch.actions \\
launch.events.process launch_ros.actions launch_ros.parameter_descriptions"
sys.modules.update({name: MagicMock() for name in ROS_MODULES.split()})
import yaml

class Blocker:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "mdsan_ros"}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Blocker())
from mdsan_ros.nodes.launch_description import plan_launch
plan = plan_launch(json.loads(sys.argv[1]), Path(sys.argv[2]), python=sys.executable)
print(plan.remappings["image"])
"""

plan_launch = partial(launch_plan.plan_launch, python=sys.executable)


def test_plan_launch_prefers_arguments_and_derives_camera_info_topic():
    plan = plan_launch({"target_size": "1", "image": "/cam/image_raw/compressed"}, DEFAULT_FILE)
    assert (plan.parameters["target_size"], plan.remappings["camera_info"]) == (
        1.0,
        "/cam/camera_info",
    )
    assert not plan.player_parameters
    assert not plan.parameters["use_sim_time"]


def test_plan_launch_takes_topics_and_simulated_time_from_bag(tmp_path):
    plan = plan_launch(
        {"bag": str(write_messages(get_default_messages(), tmp_path / "bag"))}, DEFAULT_FILE
    )
    assert (plan.remappings["image"], plan.remappings["camera_info"]) == (IMAGE_TOPIC, INFO_TOPIC)
    assert plan.parameters["use_sim_time"]


def test_plan_launch_starts_segmentation_for_thermal_only_bag(tmp_path):
    bag = write_messages(synthetic_rgbt.make_messages(0.3, rgb_hz=0), tmp_path / "bag")
    plan = plan_launch({"bag": str(bag)}, DEFAULT_FILE, with_observer=False)
    assert (plan.nodes, plan.remappings["thermal"]) == (
        ["segmentation"],
        synthetic_rgbt.THERMAL_TOPIC,
    )
    assert plan.player_parameters["topics"].split() == [synthetic_rgbt.THERMAL_TOPIC]


@pytest.mark.parametrize("source", ["demo", "bag"])
def test_launch_description_imports_only_standard_library_and_yaml(source, tmp_path):
    value = "true" if source == "demo" else write_messages(get_default_messages(), tmp_path / "bag")
    arguments = [json.dumps({source: str(value)}), DEFAULT_FILE]
    command = [sys.executable, "-c", PLAN_WITHOUT_DEPENDENCIES, *arguments]
    assert subprocess.check_output(command, text=True).strip() == IMAGE_TOPIC


@pytest.mark.parametrize(("argument", "expected"), [("", True), ("false", False)])
def test_plan_launch_reads_use_sim_time_from_shared_file(argument, expected, tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text("/**: {ros__parameters: {use_sim_time: true, wheel_radius: 0.1}}")
    plan = plan_launch({"params_file": str(path), "use_sim_time": argument}, DEFAULT_FILE)
    assert plan.parameters["use_sim_time"] is expected


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"rate": "0"}, "^rate must be a positive number, not '0'$"),
        ({"bag": "/nowhere"}, "^the bag /nowhere does not exist"),
    ],
)
def test_plan_launch_rejects_invalid_argument(arguments, expected_message):
    with pytest.raises(MdsanError, match=expected_message):
        plan_launch(arguments, DEFAULT_FILE)
