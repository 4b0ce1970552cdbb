"""`mdsan replay`"""

from argparse import Namespace
from dataclasses import replace

from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.estimation.target_size import get_target_size_m
from mdsan_ros.replay.pipeline import replay_to_directory
from mdsan_ros.replay.source import Replay, ReplayOptions, add_fov_uncertainty
from mdsan_ros.replay.video_storage import VideoOptions


def make_replay_options(options: Namespace) -> ReplayOptions:
    """Return the options that `replay`, `evaluate` and `adapt` have in common."""
    return ReplayOptions(
        image_topic=options.image,
        camera_info_topic=options.camera_info,
        boxes_path=options.boxes,
        start_s=options.start,
        end_s=options.end,
    )


def run(options: Namespace) -> None:
    parameters = resolve_parameters(options)
    if options.fov:
        parameters = add_fov_uncertainty(parameters, options.fov)
    video_options = VideoOptions(
        options.camera_pitch, options.poses, options.pose_axes, options.first_stamp, options.rate
    )
    replay_options = replace(make_replay_options(options), fov_deg=options.fov, video=video_options)
    replay = Replay(options.bag, parameters, replay_options)
    summary = replay_to_directory(
        replay,
        parameters,
        options.out,
        record=options.record,
        video=options.video,
        report=options.report,
        overwrite=options.overwrite,
    )
    print(
        f"{summary.frame_count} frames at {summary.processing_rate_hz:.0f} per second, "
        f"{summary.target_frame_count} with a target: {options.out}"
    )
    if not get_target_size_m(parameters.estimation):
        print("No --target-size: where size_source is 'assumed', the range has an unknown scale.")
