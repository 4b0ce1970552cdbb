"""`mdsan evaluate`"""

from argparse import Namespace

from mdsan_ros.cli.main import configure_logging
from mdsan_ros.cli.options import resolve_parameters
from mdsan_ros.cli.replay import make_replay_options
from mdsan_ros.evaluation.pipeline import evaluate_bags
from mdsan_ros.evaluation.report import format_summary
from mdsan_ros.visualization.html_page import REPORT_FILE


def run(options: Namespace) -> None:
    metrics = evaluate_bags(
        options.bags,
        resolve_parameters(options),
        make_replay_options(options),
        options.out,
        overwrite=options.overwrite,
        configure_worker=configure_logging,
    )
    print(format_summary(metrics))
    print(f"Report: {options.out / REPORT_FILE}")
