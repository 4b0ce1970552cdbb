"""Evaluate every estimator on one or more bags, and write the report."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from mdsan_ros.errors import ArgumentError, MdsanError
from mdsan_ros.evaluation.comparison import compare_estimators, make_estimator_variants
from mdsan_ros.evaluation.metrics import Metrics, StateSeries, concatenate_series
from mdsan_ros.evaluation.report import (
    METRICS_FILE,
    BagSection,
    render_bag_section,
    write_report,
)
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay, ReplayOptions, list_inputs
from mdsan_ros.visualization.html_page import REPORT_FILE

_MAX_THREAD_COUNT = 64  # the upper limit of the `threads` parameter

_BagResult = tuple[dict[str, StateSeries], BagSection]


def evaluate_bags(
    bag_paths: Sequence[Path],
    parameters: Parameters,
    replay_options: ReplayOptions,
    output_directory: Path,
    *,
    overwrite: bool = False,
    configure_worker: Callable[[], None] | None = None,
) -> dict[str, Metrics]:
    """Write metrics.json and report.html, and return the pooled metrics by estimator name.

    Several bags are processed in parallel. Each worker process first calls `configure_worker`,
    which must be picklable.
    """
    paths = list({path.resolve(): path for path in bag_paths}.values())
    for path in paths:
        if not path.exists():
            raise MdsanError(f"the bag {path} does not exist")
    if replay_options.boxes_path and len(paths) > 1:
        raise ArgumentError(
            f"{replay_options.boxes_path} applies to one bag, but there are {len(paths)}: "
            "evaluate them one at a time",
            "boxes",
        )
    inputs = [*paths, *list_inputs(parameters, replay_options)]
    with stage_outputs(
        output_directory, [METRICS_FILE, REPORT_FILE], overwrite, inputs=inputs
    ) as staging:
        if len(paths) == 1:
            replay = Replay(paths[0], parameters, replay_options)
            series_by_name = compare_estimators(replay, make_estimator_variants(parameters))
            return write_report(staging, str(paths[0]), series_by_name)
        results = _evaluate_in_parallel(paths, parameters, replay_options, configure_worker)
        flights, sections = zip(*results, strict=True)
        pooled = {
            name: concatenate_series([flight[name] for flight in flights]) for name in flights[0]
        }
        return write_report(staging, f"{len(paths)} bags", pooled, sections)


def _evaluate_in_parallel(
    paths: list[Path],
    parameters: Parameters,
    replay_options: ReplayOptions,
    configure_worker: Callable[[], None] | None,
) -> list[_BagResult]:
    core_count = os.cpu_count() or 1
    worker_count = min(len(paths), core_count)
    parameters = replace(parameters, threads=min(core_count // worker_count, _MAX_THREAD_COUNT))
    evaluate_bag = partial(_evaluate_in_worker, parameters, replay_options)
    context = multiprocessing.get_context("spawn")  # ONNX Runtime and CUDA are not fork-safe
    pool = ProcessPoolExecutor(worker_count, context, _initialize_worker, (configure_worker,))
    try:
        results = pool.map(evaluate_bag, paths)
        return list(tqdm(results, "evaluating", len(paths), unit="bag", disable=None))
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(configure_worker: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends the worker without a traceback
    if configure_worker:
        configure_worker()


def _evaluate_in_worker(
    parameters: Parameters, replay_options: ReplayOptions, path: Path
) -> _BagResult:
    replay = Replay(path, parameters, replay_options, show_progress=False)
    try:
        series_by_name = compare_estimators(replay, make_estimator_variants(parameters))
    except MdsanError as error:
        error.args = (f"{path}: {error}",)  # preserves the error's type and attributes
        raise
    return series_by_name, render_bag_section(str(path), series_by_name)
