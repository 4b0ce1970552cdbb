"""A report without ground truth: each target's states and sigmas over time, and a top view."""

from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mdsan_ros.geometry.arrays import Array
from mdsan_ros.observations import SizeSource, Target
from mdsan_ros.observer import Result
from mdsan_ros.timestamps import to_seconds
from mdsan_ros.visualization.html_page import render_figure, render_table, write_page
from mdsan_ros.visualization.overlay import get_track_color_rgb

_STATE_LABELS = ("x (m)", "y (m)", "z (m)", "vx (m/s)", "vy (m/s)", "vz (m/s)")
_TIME, _STATE, _SIGMA, _WORLD_XY, _COLUMN_COUNT = 0, slice(1, 7), slice(7, 13), slice(13, 15), 15
_MAX_PLOTTED_TARGETS = 10
_MAX_PLOTTED_ROWS = 2000
_MIN_GAP_S = 1.0  # a longer interval between a target's rows breaks its line


class StateReport:
    """Collects each frame's targets, and writes them as a self-contained HTML page."""

    def __init__(self) -> None:
        self._first_stamp_ns: int | None = None
        self._values_by_id: dict[int, array[float]] = defaultdict(lambda: array("d"))
        self._latest_targets: dict[int, Target] = {}
        self._camera_xy_m = array("d")

    def add_frame(self, stamp_ns: int, result: Result) -> None:
        """Store one frame's targets and camera position."""
        if self._first_stamp_ns is None:
            self._first_stamp_ns = stamp_ns
        if result.observer_position_m is not None:
            self._camera_xy_m.extend(result.observer_position_m[:2])
        for target in result.targets:
            world_m = target.world_position_m
            self._latest_targets[target.id] = target
            self._values_by_id[target.id].extend(
                [
                    to_seconds(stamp_ns - self._first_stamp_ns),
                    *target.position_m,
                    *target.velocity_mps,
                    *np.sqrt(target.covariance.diagonal()),
                    *(target.position_m if world_m is None else world_m)[:2],
                ]
            )

    def write(self, path: Path, title: str) -> None:
        """Write a table of all targets, and plots of those that have the most frames."""
        rows_by_id = {
            target_id: np.array(values).reshape(-1, _COLUMN_COUNT)
            for target_id, values in self._values_by_id.items()
        }
        if not rows_by_id:
            write_page(path, title, {"Targets": "<p>No target was tracked."})
            return
        longest_ids = sorted(rows_by_id, key=lambda target_id: -len(rows_by_id[target_id]))
        plotted = {
            target_id: _decimate_rows(rows_by_id[target_id])
            for target_id in sorted(longest_ids[:_MAX_PLOTTED_TARGETS])
        }
        summary = self._render_summary(rows_by_id)
        if len(plotted) < len(rows_by_id):
            summary += f"<p>The {len(plotted)} targets with the most frames are plotted."
        sections = {"Targets": summary, "Top view": render_figure(self._plot_top_view(plotted))}
        for target_id, rows in plotted.items():
            figure = _plot_states(rows, _get_color(target_id))
            sections[f"Target {target_id}, relative to the camera"] = render_figure(figure)
        write_page(path, title, sections)

    def _render_summary(self, rows_by_id: dict[int, Array]) -> str:
        table = [["id", "time (s)", "frames", "range (m)", "median relative speed (m/s)", "size"]]
        for target_id, rows in rows_by_id.items():
            ranges_m, speeds_mps = np.linalg.norm(rows[:, _STATE].reshape(-1, 2, 3), axis=2).T
            target = self._latest_targets[target_id]
            table.append(
                [
                    str(target_id),
                    f"{rows[0, _TIME]:.1f} to {rows[-1, _TIME]:.1f}",
                    str(len(rows)),
                    f"{ranges_m.min():.1f} to {ranges_m.max():.1f}",
                    f"{np.median(speeds_mps):.2f}",
                    f"{target.size_m:.2f} m, {target.size_source.name.lower()}",
                ]
            )
        sources = {target.size_source for target in self._latest_targets.values()}
        note = "<p>Where the size is assumed, range and speed have an unknown scale."
        return render_table(table) + (note if SizeSource.ASSUMED in sources else "")

    def _plot_top_view(self, rows_by_id: dict[int, Array]) -> Figure:
        figure = Figure(figsize=(10, 5.5), layout="constrained")
        panel = figure.subplots()
        camera_xy_m = np.array(self._camera_xy_m or [0.0, 0.0]).reshape(-1, 2)
        panel.plot(*camera_xy_m.T, "k-^", lw=1, markevery=[0], label="camera")
        for target_id, rows in rows_by_id.items():
            color, label = _get_color(target_id), f"target {target_id}"
            panel.plot(*rows[:, _WORLD_XY].T, "-o", color=color, markevery=[0], label=label)
        frame = "In the world frame" if self._camera_xy_m else "Relative to the camera"
        panel.set(title=f"{frame}; a marker is a path's start", xlabel="x (m)", ylabel="y (m)")
        panel.set_aspect("equal", adjustable="datalim")
        panel.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
        return figure


def _get_color(target_id: int) -> tuple[float, ...]:
    """Return the overlay's color, darkened for a white page."""
    return tuple(0.8 * value / 255 for value in get_track_color_rgb(target_id, measured=True))


def _decimate_rows(rows: Array) -> Array:
    """Return at most about `_MAX_PLOTTED_ROWS` rows, with a NaN row in each gap."""
    stride = 1 + len(rows) // _MAX_PLOTTED_ROWS
    intervals_s = np.diff(rows[:, _TIME])
    is_gap = np.abs(intervals_s) > max(_MIN_GAP_S, 3 * np.median([0, *intervals_s]))
    separator = np.full(_COLUMN_COUNT, np.nan)
    segments = np.split(rows, np.flatnonzero(is_gap) + 1)
    return np.vstack([part for segment in segments for part in (segment[::stride], separator)])


def _plot_states(rows: Array, color: tuple[float, ...]) -> Figure:
    figure = Figure(figsize=(10, 6.5))
    figure.subplots_adjust(0.08, 0.08, 0.99, 0.94, wspace=0.32, hspace=0.12)
    panels = figure.subplots(3, 3, sharex=True).ravel()
    times_s, states, sigmas = rows[:, _TIME], rows[:, _STATE], rows[:, _SIGMA]
    for panel, label, values, sigma in zip(panels, _STATE_LABELS, states.T, sigmas.T, strict=False):
        panel.plot(times_s, values, color=color, lw=1.2, label="estimate")
        # The band is very wide in a track's first frames, so its median sets the limits.
        (bottom, top), margin = panel.get_ylim(), 2 * np.nanmedian(sigma)
        panel.set(ylabel=label, ylim=(bottom - margin, top + margin))
        lower, upper = values - 2 * sigma, values + 2 * sigma
        panel.fill_between(times_s, lower, upper, color=color, alpha=0.2, lw=0, label="2 sigma")
    panels[6].plot(times_s, np.linalg.norm(states[:, :3], axis=1), color=color, lw=1.2)
    panels[6].set(ylabel="range (m)", xlabel="time (s)")
    for panel, block, unit in ((panels[7], sigmas[:, :3], "m"), (panels[8], sigmas[:, 3:], "m/s")):
        panel.plot(times_s, block, lw=1, label=list("xyz"))
        panel.set(ylabel=f"sigma ({unit})", xlabel="time (s)", ylim=(0, None))
        panel.legend(ncols=3, frameon=False, columnspacing=1, handlelength=1)
    for panel in panels:
        panel.grid(alpha=0.3)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper center", ncols=2, frameon=False)
    return figure
