"""`mdsan demo`"""

import itertools
from argparse import Namespace
from pathlib import Path

from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.evaluation.demo import STATES_FILE, run_demo
from mdsan_ros.evaluation.report import format_summary
from mdsan_ros.io.video_writer import VIDEO_FILE
from mdsan_ros.simulation.recording import make_demo_world
from mdsan_ros.visualization.html_page import REPORT_FILE


def run(options: Namespace) -> None:
    world = make_demo_world()
    output_directory = options.out or _find_unused_directory()
    metrics = run_demo(world, resolve_parameters(options), output_directory, options.overwrite)
    print(f"{world.flight.duration_s:g} s of simulated flight, with a {world.size_m} m target:\n")
    print(format_summary(metrics))
    print(f"\nSee {VIDEO_FILE}, {STATES_FILE} and {REPORT_FILE} in {output_directory}")


def _find_unused_directory() -> Path:
    candidates = (Path("out", f"demo-{number}") for number in itertools.count(1))
    return next(path for path in candidates if not path.exists())
