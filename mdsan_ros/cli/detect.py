"""`mdsan detect`"""

from argparse import Namespace

from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.replay.file_detection import detect_to_directory


def run(options: Namespace) -> None:
    parameters = resolve_parameters(options)
    table_path = detect_to_directory(
        options.paths, parameters, options.out, options.overwrite, options.video
    )
    print(f"Wrote {table_path}")
