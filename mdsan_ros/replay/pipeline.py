"""Run the observer on a replay, and write its estimates and detections."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.bag.writer import write_bag
from mdsan_ros.io.poses import format_tum_line
from mdsan_ros.io.tables import (
    DETECTION_COLUMNS,
    DETECTIONS_FILE,
    ESTIMATE_COLUMNS,
    ESTIMATES_FILE,
    format_detection_rows,
    format_estimate_rows,
    write_table,
)
from mdsan_ros.io.video_writer import VIDEO_FILE, write_video
from mdsan_ros.observations import Target
from mdsan_ros.observer import Observer
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.recorder import Recorder
from mdsan_ros.replay.source import Replay
from mdsan_ros.replay.state_report import StateReport
from mdsan_ros.visualization.html_page import REPORT_FILE
from mdsan_ros.visualization.overlay import draw_overlay, format_target_labels

_OUTPUT_BAG = "outputs"
_TRAJECTORY_PATTERN = "target_[0-9]*.tum"


@dataclass(frozen=True)
class ReplaySummary:
    """The frame counts and speed of a completed replay."""

    frame_count: int
    target_frame_count: int  # frames with at least one target
    processing_rate_hz: float  # in wall time, without loading the models


def replay_to_directory(
    replay: Replay,
    parameters: Parameters,
    output_directory: Path,
    *,
    record: bool = False,
    video: bool = False,
    report: bool = False,
    overwrite: bool = False,
) -> ReplaySummary:
    """Write estimates.csv, detections.csv, and target_<id>.tum if the camera's position is known.

    Args:
        record: Also write a bag of the output topics.
        video: Also write annotated.mp4.
        report: Also write report.html.
    """
    observer = Observer(parameters, replay.has_external_detections)
    optional_names = {_OUTPUT_BAG: record, VIDEO_FILE: video, REPORT_FILE: report}
    names = [ESTIMATES_FILE, DETECTIONS_FILE, *filter(optional_names.get, optional_names)]
    frame_count = target_frame_count = 0
    start_time_s = time.monotonic()

    with (
        stage_outputs(
            output_directory,
            names,
            overwrite,
            inputs=replay.input_paths,
            pattern=_TRAJECTORY_PATTERN,
        ) as staging,
        write_table(staging / ESTIMATES_FILE, ESTIMATE_COLUMNS) as write_estimates,
        write_table(staging / DETECTIONS_FILE, DETECTION_COLUMNS) as write_detections,
        ExitStack() as stack,
    ):
        recorder, write_frame, state_report = None, None, StateReport() if report else None
        if video:
            writer = write_video(staging / VIDEO_FILE, replay.estimate_rate_hz())
            write_frame = stack.enter_context(writer)
        if record:
            write_record = stack.enter_context(write_bag(staging / _OUTPUT_BAG))
            recorder = Recorder(replay, write_record, parameters.publish_target_frames)
        for frame, image in replay:
            result = observer.update(frame.stamp_ns, image, frame.view, frame.detections)
            write_detections(format_detection_rows(frame.stamp_ns, result.tracks))
            write_estimates(format_estimate_rows(frame.stamp_ns, result.targets))
            _append_trajectories(staging, frame.stamp_ns, result.targets)
            if write_frame:
                labels = format_target_labels(result.targets)
                write_frame(draw_overlay(image, result.tracks, labels), frame.stamp_ns)
            if state_report:
                state_report.add_frame(frame.stamp_ns, result)
            if recorder:
                recorder.record_frame(frame, image, result)
            frame_count += 1
            target_frame_count += bool(result.targets)
        if state_report:
            state_report.write(staging / REPORT_FILE, str(replay.path))

    elapsed_s = time.monotonic() - start_time_s
    return ReplaySummary(frame_count, target_frame_count, frame_count / elapsed_s)


def _append_trajectories(directory: Path, stamp_ns: int, targets: list[Target]) -> None:
    for target in targets:
        if target.world_position_m is not None:
            with (directory / f"target_{target.id}.tum").open("a") as file:
                file.write(format_tum_line(stamp_ns, target.world_position_m))
