"""Recorded drone paths, as target motion for training and benchmarks."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mdsan_ros.errors import MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.simulation.trajectories import STEP_S

_ENU_COLUMNS, _NED_COLUMNS = ("t", "x", "y", "z"), ("time", "East", "North", "Down")


def read_recorded_path(csv_path: Path) -> Array:
    """Return (n, 3) z-up positions in meters, one row every `STEP_S`.

    The file has the columns `t,x,y,z`, or `time,North,East,Down`.
    """
    table = np.genfromtxt(csv_path, delimiter=",", names=True, ndmin=1)
    names = table.dtype.names or ()
    is_ned = "North" in names
    columns = _NED_COLUMNS if is_ned else _ENU_COLUMNS
    if not set(columns) <= set(names) or len(table) < 2:
        raise MdsanError(f"{csv_path} needs two or more rows with the columns {','.join(columns)}")
    recorded_s, *axes = (table[column] for column in columns)
    times_s = np.arange(recorded_s[0], recorded_s[-1], STEP_S)
    positions_m = np.column_stack([np.interp(times_s, recorded_s, axis) for axis in axes])
    # GNSS heights are quantized, and unsmoothed steps would resemble violent maneuvers.
    return gaussian_filter1d(positions_m * [1, 1, -1 if is_ned else 1], 6 if is_ned else 1, axis=0)
