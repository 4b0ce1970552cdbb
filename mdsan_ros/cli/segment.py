"""`mdsan segment`"""

import logging
from argparse import Namespace
from pathlib import Path

from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.errors import MdsanError
from mdsan_ros.evaluation.segmentation_metrics import format_metrics
from mdsan_ros.evaluation.segmentation_pipeline import segment_to_directory
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.rgbt_frames import RgbtSource, open_rgbt_bag, open_rgbt_files

_logger = logging.getLogger(__name__)
_MAX_WARNING_COUNT = 10


def run(options: Namespace) -> None:
    parameters = resolve_parameters(options)
    summary = segment_to_directory(
        _open_source(options, parameters),
        parameters,
        options.out,
        truth_directory=options.labels,
        independent_frames=options.stills,
        overwrite=options.overwrite,
    )
    if summary.metrics:
        print(format_metrics(summary.metrics))
    for message, count in summary.errors.get_most_common(_MAX_WARNING_COUNT):
        _logger.warning("in %d %s, %s", count, "frame" if count == 1 else "frames", message)
    print(f"{summary.frame_count} frames: {options.out}")


def _open_source(options: Namespace, parameters: Parameters) -> RgbtSource:
    """--rgb and --thermal are topics if there is a bag, and otherwise paths."""
    if options.bag:
        if options.split:
            raise MdsanError("--split selects images from directories, not from a bag")
        return open_rgbt_bag(options.bag, parameters.segmentation, options.rgb, options.thermal)
    if not (options.rgb or options.thermal):
        raise MdsanError("give a bag, or --rgb and --thermal")
    rgb_path = Path(options.rgb) if options.rgb else None
    thermal_path = Path(options.thermal) if options.thermal else None
    return open_rgbt_files(rgb_path, thermal_path, options.rate, options.split)
