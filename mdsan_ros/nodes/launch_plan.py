"""Resolution of the launch arguments into nodes, parameters and remappings.

`ros2` runs on the system's Python whichever venv is active, so this module and its imports may use
only the standard library and YAML.
"""

import json
import math
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from mdsan_ros.errors import MdsanError
from mdsan_ros.messages.topics import get_camera_info_topic
from mdsan_ros.parameters import Parameters, read_parameter_file

OBSERVER_NODES = ("detector", "bearing_angle", "mdsan")

# Name: default value and description. Every parameter is a launch argument too.
LAUNCH_ARGUMENTS = {
    "image": ("", "The camera's Image or CompressedImage topic; by default `image`, or the bag's"),
    "camera_info": ("", "Its CameraInfo topic; by default `camera_info` in the image's namespace"),
    "thermal": ("", "The thermal camera's topic; by default `thermal`, or the bag's"),
    "segmentation": ("false", "Run the `segmentation` node in addition to the observer"),
    "namespace": ("", "The namespace of the nodes, their topics and the frames that they publish"),
    "params_file": ("", "A parameter file that replaces `config/observer.yaml`"),
    "bag": ("", "Play this bag on simulated time, and stop at its end unless RViz is open"),
    "demo": ("false", "Play the simulated demo flight until stopped; it needs no camera"),
    "laps": ("", "How many times to play the bag or the demo; 0 is unlimited"),
    "rate": ("1", "The playback speed of the bag or the demo; 0.5 is half of real time"),
    "rviz": ("false", "Open RViz"),
    "use_sim_time": ("", "Follow `/clock`; by default as in the parameter file, or with a player"),
}


@dataclass(frozen=True)
class LaunchPlan:
    nodes: list[str]
    parameters: dict[str, Any]  # the same for every node
    remappings: dict[str, str]  # of `image`, `camera_info` and `thermal`
    player_parameters: dict[str, Any] | None  # None if no player runs
    rviz: bool


def plan_launch(
    arguments: Mapping[str, str],
    default_params_file: Path,
    with_observer: bool = True,
    python: str = "python3",
) -> LaunchPlan:
    """Resolve the launch arguments, in which an empty string selects the default.

    `python` is the nodes' interpreter, which reads a bag's topics.
    """
    values = {
        name: arguments.get(name) or default for name, (default, _) in LAUNCH_ARGUMENTS.items()
    }
    overrides = {f.name: arguments[f.name] for f in fields(Parameters) if arguments.get(f.name)}
    params_file = Path(values["params_file"] or default_params_file).expanduser()
    file_values = read_parameter_file(params_file, values["namespace"])
    parameters = asdict(Parameters.from_mapping(file_values | overrides))
    values["use_sim_time"] = values["use_sim_time"] or str(file_values.get("use_sim_time", False))
    demo, rviz, use_sim_time, with_segmentation = (
        _parse_bool(name, values[name]) for name in ("demo", "rviz", "use_sim_time", "segmentation")
    )
    with_segmentation |= not with_observer
    if demo and values["bag"]:
        raise MdsanError("set bag:= or demo:=true, not both")
    loop_count = _parse_loop_count(values["laps"] or ("0" if demo else "1"))
    playback = {"laps": loop_count, "rate": parse_playback_rate(values["rate"])}

    topics = {name: values[name] for name in ("image", "camera_info", "thermal")}
    player_parameters = None
    if demo or values["bag"]:
        source = _run_source_probe(
            python,
            bag_path=values["bag"] and str(Path(values["bag"]).expanduser().absolute()),
            topics=topics,
            parameters=parameters,
            with_observer=with_observer,
            with_segmentation=with_segmentation,
        )
        topics, parameters = source["topics"], parameters | source["parameters"]
        player_parameters, use_sim_time = source["player_parameters"] | playback, True

    nodes = list(OBSERVER_NODES) if with_observer else []
    if with_segmentation:
        nodes.append("segmentation")
    parameters["use_sim_time"] = use_sim_time
    return LaunchPlan(nodes, parameters, _make_remappings(**topics), player_parameters, rviz)


def parse_playback_rate(value: object) -> float:
    """Return the `rate` argument as a number. Raises MdsanError unless it is positive."""
    try:
        rate = float(str(value))
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise MdsanError(f"rate must be a positive number, not '{value}'")
    return rate


def _run_source_probe(python: str, **request: object) -> dict[str, Any]:
    """Call `source_probe.probe_source` in another interpreter."""
    command = [python, "-m", "mdsan_ros.nodes.source_probe"]
    result = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        if reason.startswith("ModuleNotFoundError"):
            reason += ": activate the venv in which mdsan_ros is installed"
        raise MdsanError(reason)
    return json.loads(result.stdout)


def _make_remappings(image: str, camera_info: str, thermal: str) -> dict[str, str]:
    image = image or "image"
    return {
        "image": image,
        "camera_info": camera_info or get_camera_info_topic(image),
        "thermal": thermal or "thermal",
    }


def _parse_bool(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise MdsanError(f"{name} must be true or false, not '{text}'")
    return text.lower() in ("true", "1")


def _parse_loop_count(text: str) -> int:
    if not text.isdigit():
        raise MdsanError(f"laps must be a non-negative integer, not '{text}'")
    return int(text)
