"""The launch description of both launch files: the nodes, and optionally a player and RViz."""

import os
import shutil
from dataclasses import fields
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.action import Action
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from mdsan_ros.errors import EXIT_MISCONFIGURED, MdsanError
from mdsan_ros.messages.topics import get_observer_frame
from mdsan_ros.nodes.launch_plan import LAUNCH_ARGUMENTS, plan_launch
from mdsan_ros.parameters import Parameters

_OBSERVER_ONLY_ARGUMENTS = ("segmentation", "camera_info")
_IMAGE_PUBLISHERS = ("detector", "segmentation", "player")
_RVIZ_VIEW_BY_NODE = {"detector": "observer", "segmentation": "segmentation"}
_DDS_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_MIN_SHARED_MEMORY_BYTES = 256 * 2**20  # a container may have less
_RESPAWN_DELAY_S = 0.2


def make_launch_description(with_observer: bool) -> LaunchDescription:
    """Declare the launch arguments, and launch the observer or else the segmentation node alone."""
    parameter_arguments = {field.name: ("", field.metadata["help"]) for field in fields(Parameters)}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in (LAUNCH_ARGUMENTS | parameter_arguments).items()
        if with_observer or name not in _OBSERVER_ONLY_ARGUMENTS
    ]
    return LaunchDescription(
        [*declarations, OpaqueFunction(function=_make_actions, args=[with_observer])]
    )


def _make_actions(context: LaunchContext, with_observer: bool) -> list[Action]:
    config_directory = Path(get_package_share_directory("mdsan_ros"), "config")
    arguments = context.launch_configurations
    plan = plan_launch(arguments, config_directory / "observer.yaml", with_observer)
    namespace, dds_environment = arguments["namespace"], _make_dds_environment(config_directory)

    def make_node(name: str, parameters: dict[str, object], **options: object) -> Node:
        # With an explicit type, launch does not parse a string such as "0" or "" as YAML.
        typed_parameters = {
            key: ParameterValue(value, value_type=type(value)) for key, value in parameters.items()
        }
        return Node(
            package="mdsan_ros",
            executable=name,
            namespace=namespace,
            parameters=[typed_parameters],
            remappings=list(plan.remappings.items()),
            output="screen",
            additional_env=dds_environment if name in _IMAGE_PUBLISHERS else None,
            **options,
        )

    def make_rviz_node(view: str) -> Node:
        config_file = config_directory / f"{view}.rviz"
        return Node(
            package="rviz2",
            executable="rviz2",
            name=f"{view}_view",
            namespace=namespace,
            arguments=["-d", str(config_file), "-f", get_observer_frame(namespace)],
            parameters=[{"use_sim_time": plan.parameters["use_sim_time"]}],
        )

    def on_player_exit(event: ProcessExited, context: LaunchContext) -> list[Action]:
        _raise_if_misconfigured(event, context)
        return [] if plan.rviz or context.is_shutdown else [Shutdown(reason="playback has ended")]

    actions = [
        make_node(
            name,
            plan.parameters,
            respawn=True,
            respawn_delay=_RESPAWN_DELAY_S,
            on_exit=_raise_if_misconfigured,
        )
        for name in plan.nodes
    ]
    if plan.player_parameters is not None:
        actions.append(make_node("player", plan.player_parameters, on_exit=on_player_exit))
    if plan.rviz:
        views = [view for name, view in _RVIZ_VIEW_BY_NODE.items() if name in plan.nodes]
        actions += map(make_rviz_node, views)
    return actions


def _make_dds_environment(config_directory: Path) -> dict[str, str] | None:
    """Select the Fast DDS profile for large images, unless the user has selected a profile."""
    if _DDS_PROFILE_VARIABLE in os.environ:
        return None
    if shutil.disk_usage("/dev/shm").free <= _MIN_SHARED_MEMORY_BYTES:
        return None
    return {_DDS_PROFILE_VARIABLE: str(config_directory / "fastdds.xml")}


def _raise_if_misconfigured(event: ProcessExited, context: LaunchContext) -> None:
    """Only an exception makes `ros2 launch` exit with a non-zero status."""
    if event.returncode == EXIT_MISCONFIGURED and not context.is_shutdown:
        raise MdsanError(f"{event.process_name} cannot start: see its message above")
