"""Columns, row formats and writers of the CSV and JSON output files."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mdsan_ros.observations import Target, Track
from mdsan_ros.timestamps import format_stamp

ESTIMATES_FILE = "estimates.csv"
DETECTIONS_FILE = "detections.csv"

STATE_COLUMNS = ("x", "y", "z", "vx", "vy", "vz")
BOX_COLUMNS = ("center_x", "center_y", "width", "height", "score")
DETECTION_COLUMNS = ("stamp", "track_id", *BOX_COLUMNS)
FILE_DETECTION_COLUMNS = ("source", "frame", "track_id", *BOX_COLUMNS)
SEGMENTATION_COLUMNS = ("name", "stamp", "rgb", "thermal")
ESTIMATE_COLUMNS = (
    *("stamp", "track_id", *STATE_COLUMNS, *(f"sigma_{axis}" for axis in STATE_COLUMNS)),
    *("size", "size_source", "measured"),
    *(*(f"world_{axis}" for axis in STATE_COLUMNS), "score"),
)

OutputRow = Sequence[str | int]


@contextmanager
def write_table(
    path: Path, columns: Iterable[str]
) -> Iterator[Callable[[Iterable[OutputRow]], None]]:
    """Create a CSV file with a header, and yield a function that appends rows."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        yield writer.writerows


def write_json(path: Path, value: object) -> None:
    """Write `value` as indented JSON."""
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def format_box(box: Iterable[float], score: float) -> list[str]:
    """Return the cells of `BOX_COLUMNS`."""
    return [f"{value:.3f}" for value in (*box, score)]


def format_detection_rows(stamp_ns: int, tracks: Iterable[Track]) -> list[OutputRow]:
    """Return a row of `DETECTION_COLUMNS` for each track that is not coasting."""
    return [
        [format_stamp(stamp_ns), track.id, *format_box(track.box, track.score)]
        for track in tracks
        if track.measured
    ]


def format_estimate_rows(stamp_ns: int, targets: Iterable[Target]) -> list[OutputRow]:
    """Return a row of `ESTIMATE_COLUMNS` for each target."""
    return [_format_estimate(stamp_ns, target) for target in targets]


def _format_estimate(stamp_ns: int, target: Target) -> OutputRow:
    sigmas = np.sqrt(target.covariance.diagonal())
    values = (*target.position_m, *target.velocity_mps, *sigmas, target.size_m)
    world_cells = [""] * len(STATE_COLUMNS)
    if target.world_position_m is not None and target.world_velocity_mps is not None:
        world_state = (*target.world_position_m, *target.world_velocity_mps)
        world_cells = [f"{value:.5f}" for value in world_state]
    return [
        format_stamp(stamp_ns),
        target.id,
        *(f"{value:.5f}" for value in values),
        target.size_source.name.lower(),
        int(target.measured),
        *world_cells,
        f"{target.score:.3f}",
    ]
