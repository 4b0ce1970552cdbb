"""The demo: simulate a flight, replay it, and write an annotated video and a report."""

from dataclasses import replace
from pathlib import Path

from scipy.spatial.transform import Rotation

from mdsan_ros.evaluation.comparison import compare_estimators, make_estimator_variants
from mdsan_ros.evaluation.metrics import Metrics
from mdsan_ros.evaluation.plots import plot_states
from mdsan_ros.evaluation.report import METRICS_FILE, write_report
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.calibration import write_calibration
from mdsan_ros.io.poses import format_tum_line
from mdsan_ros.io.video_writer import VIDEO_FILE, write_video
from mdsan_ros.messages.frame import Frame
from mdsan_ros.observer import Result
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay
from mdsan_ros.simulation.recording import START_NS, write_flight
from mdsan_ros.simulation.world import World
from mdsan_ros.visualization.html_page import FIGURE_DPI, REPORT_FILE
from mdsan_ros.visualization.overlay import draw_overlay, format_target_labels

STATES_FILE = "states.png"

_BAG_DIRECTORY = "bag"
_CAMERA_FILE, _CALIBRATION_FILE, _POSES_FILE = "camera.mp4", "calibration.yaml", "poses.tum"
_RATE_HZ = 30.0


def run_demo(
    world: World, parameters: Parameters, output_directory: Path, overwrite: bool = False
) -> dict[str, Metrics]:
    """Evaluate every estimator on `world`, with its target size, and return the metrics by name.

    The camera's video, calibration and poses are written too, as an example input for replay.
    """
    parameters = replace(parameters, target_size=world.size_m)
    names = [_BAG_DIRECTORY, VIDEO_FILE, STATES_FILE, METRICS_FILE, REPORT_FILE]
    names += [_CAMERA_FILE, _CALIBRATION_FILE, _POSES_FILE]
    with (
        stage_outputs(output_directory, names, overwrite, inputs=[]) as staging,
        write_video(staging / VIDEO_FILE, _RATE_HZ) as write_annotated_frame,
        write_video(staging / _CAMERA_FILE, _RATE_HZ) as write_camera_frame,
        (staging / _POSES_FILE).open("w") as poses_file,
    ):

        def write_frame(frame: Frame, image: Array, result: Result) -> None:
            labels = format_target_labels(result.targets)
            write_annotated_frame(draw_overlay(image, result.tracks, labels), frame.stamp_ns)
            write_camera_frame(image, frame.stamp_ns)
            if frame.view and (position_m := frame.view.pose.position_m) is not None:
                quaternion = Rotation.from_matrix(frame.view.pose.world_from_camera).as_quat()
                poses_file.write(format_tum_line(frame.stamp_ns - START_NS, position_m, quaternion))

        write_calibration(staging / _CALIBRATION_FILE, world.camera)
        write_flight(world, _RATE_HZ, staging / _BAG_DIRECTORY)
        replay = Replay(staging / _BAG_DIRECTORY, parameters)
        variants = make_estimator_variants(parameters)
        series_by_name = compare_estimators(replay, variants, write_frame)
        plot_states(series_by_name["mdsan"], "MDSAN").savefig(staging / STATES_FILE, dpi=FIGURE_DPI)
        return write_report(staging, "Simulated sample flight", series_by_name)
