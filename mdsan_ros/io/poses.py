"""Pose files: TUM trajectories, and CSV files with named columns."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.io.table_reader import Row, read_rows, read_text_lines
from mdsan_ros.timestamps import format_stamp

_POSITION_COLUMNS, _QUATERNION_COLUMNS = ("x", "y", "z"), ("qx", "qy", "qz", "qw")
_TUM_COLUMNS = ("stamp", *_POSITION_COLUMNS, *_QUATERNION_COLUMNS)
_COLUMN_ALIASES = {
    **dict.fromkeys(("timestamp", "time", "t", "time_s", "stamp_s"), "stamp"),
    **{
        template.format(axis): axis
        for template in ("t{}", "p{}", "p_{}", "pos_{}", "position_{}", "{}_m")
        for axis in "xyz"
    },
    **{
        template.format(axis): f"q{axis}"
        for template in ("q_{}", "quat_{}", "orientation_{}")
        for axis in "xyzw"
    },
}
_MAX_STAMP_S = 2**31 - 1
_QUATERNION_NORM_TOLERANCE = 0.02


def read_poses(path: Path) -> Array:
    """Return (n, 8) rows, sorted by stamp: seconds, position in meters and quaternion xyzw.

    A CSV file without position columns gives zero positions, which mean attitude only.
    """
    lines = [line.strip() for line in read_text_lines(path)]
    first_line = next((line for line in lines if line and not line.startswith("#")), "")
    is_tum = re.fullmatch(r"[-+.,\deE]+(\s+[-+.,\deE]+)+", first_line) and ", " not in first_line
    required_columns = ("stamp", *_QUATERNION_COLUMNS)
    rows = (
        _split_tum_lines(path, lines)
        if is_tum
        else read_rows(path, required_columns, _COLUMN_ALIASES)
    )
    poses = sorted(((_parse_pose(row), row.location) for row in rows), key=lambda item: item[0][0])
    if not poses:
        raise MdsanError(f"{path} has no poses")
    for (previous, _), (pose, location) in pairwise(poses):
        if pose[0] == previous[0] and pose != previous:
            raise MdsanError(
                f"{location}: another pose has the same stamp, {pose[0]:.15g} s; check that the "
                "stamps were not rounded"
            )
    return np.array([pose for pose, _ in poses])


def format_tum_line(
    stamp_ns: int, position_m: Iterable[float], quaternion: Iterable[float] = (0, 0, 0, 1)
) -> str:
    """Return `stamp x y z qx qy qz qw`, with a newline."""
    values = " ".join(f"{value:.6f}" for value in (*position_m, *quaternion))
    return f"{format_stamp(stamp_ns)} {values}\n"


def _split_tum_lines(path: Path, lines: list[str]) -> Iterator[Row]:
    for line_number, line in enumerate(lines, 1):
        location = f"{path}, line {line_number}"
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) != len(_TUM_COLUMNS):
            raise MdsanError(
                f"{location}: a TUM pose has the 8 values {' '.join(_TUM_COLUMNS)}, not "
                f"{len(words)}"
            )
        yield Row(path, line_number, dict(zip(_TUM_COLUMNS, words, strict=True)), _TUM_COLUMNS)


def _parse_pose(row: Row) -> list[float]:
    stamp_s = row.parse_float("stamp")
    if abs(stamp_s) > _MAX_STAMP_S:
        raise MdsanError(f"{row.location}: stamp must be in seconds, not {row.get_text('stamp')}")
    has_position = not set(_POSITION_COLUMNS).isdisjoint(row.columns)
    position_m = [row.parse_float(axis) if has_position else 0.0 for axis in _POSITION_COLUMNS]
    quaternion = [row.parse_float(column) for column in _QUATERNION_COLUMNS]
    if abs((norm := math.hypot(*quaternion)) - 1) > _QUATERNION_NORM_TOLERANCE:
        raise MdsanError(f"{row.location}: the quaternion's norm must be 1, not {norm:.3g}")
    return [stamp_s, *position_m, *quaternion]
