"""Matplotlib figures of estimates against the ground truth."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from mdsan_ros.evaluation.metrics import StateSeries

_STATE_LABELS = ("x (m)", "y (m)", "z (m)", "vx (m/s)", "vy (m/s)", "vz (m/s)")
_MAX_BIN_COUNT = 1000


def plot_states(series: StateSeries, name: str, as_errors: bool = False) -> Figure:
    """Plot each state component over time with its 2-sigma band.

    The estimate is drawn with the truth or, if `as_errors` is true, minus the truth.
    """
    series = _decimate_series(series)
    has_true_velocity = np.isfinite(series.truth[:, 3]).any()
    row_count = 2 if has_true_velocity or not as_errors else 1
    height = 0.9 + 2 * row_count
    figure = Figure(figsize=(10, height))
    # Fixed margins: a layout engine would double the time that a report takes.
    figure.subplots_adjust(0.08, 0.5 / height, 0.99, 1 - 0.4 / height, wspace=0.36, hspace=0.1)
    panels = figure.subplots(row_count, 3, sharex=True, squeeze=False).ravel()
    times_s = series.times_s
    for index, panel in enumerate(panels):
        estimate, truth = series.estimate[:, index], series.truth[:, index]
        panel.plot(times_s, estimate - truth if as_errors else estimate, lw=1.2, label=name)
        if not as_errors:
            panel.plot(times_s, truth, "k--", lw=1, label="truth")

        # The band is very wide in a track's first frames, so its median sets the limits.
        center = np.zeros_like(truth) if as_errors else estimate
        band = 2 * series.sigma[:, index]
        median_band = np.median(np.nan_to_num(band))
        bottom, top = panel.get_ylim()
        panel.set_ylim(bottom - median_band, top + median_band)
        panel.fill_between(times_s, center - band, center + band, alpha=0.2, lw=0, label="2 sigma")
        panel.set_ylabel(f"error in {_STATE_LABELS[index]}" if as_errors else _STATE_LABELS[index])
        panel.grid(alpha=0.3)
    for panel in panels[-3:]:
        panel.set_xlabel("time (s)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="upper center", ncols=3, frameon=False
    )
    return figure


def plot_trajectories(series_by_name: Mapping[str, StateSeries]) -> Figure:
    """Plot top and side views of each estimator's relative positions in one flight."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    top_panel, side_panel = figure.subplots(1, 2)
    decimated = {name: _decimate_series(series) for name, series in series_by_name.items()}
    true_positions_m = next(iter(decimated.values())).truth[:, :3]
    margin_m = 0.25 * np.nanmax(np.linalg.norm(true_positions_m, axis=1))
    min_m = np.nanmin(true_positions_m, axis=0) - margin_m
    max_m = np.nanmax(true_positions_m, axis=0) + margin_m
    for panel, axis, title in ((top_panel, 1, "Top view"), (side_panel, 2, "Side view")):
        for index, (name, series) in enumerate(decimated.items()):
            panel.plot(*series.estimate.T[[0, axis]], lw=1, label=name, zorder=9 - index)
        panel.plot(*true_positions_m.T[[0, axis]], "k--", lw=1, label="truth", zorder=10)
        panel.set(title=title, xlabel=_STATE_LABELS[0], ylabel=_STATE_LABELS[axis], aspect="equal")
        panel.set(xlim=(min_m[0], max_m[0]), ylim=(min_m[axis], max_m[axis]))
    figure.legend(
        *top_panel.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def plot_error_distributions(series_by_name: Mapping[str, StateSeries]) -> Figure:
    """Draw box plots of each estimator's position errors and, if known, velocity errors."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    all_errors = {
        "position error (m)": [series.position_error_m for series in series_by_name.values()],
        "velocity error (m/s)": [series.velocity_error_mps for series in series_by_name.values()],
    }
    errors_by_label = {
        label: errors for label, errors in all_errors.items() if np.isfinite(np.array(errors)).any()
    }
    names = list(series_by_name)
    panels = figure.subplots(1, max(len(errors_by_label), 1), squeeze=False).ravel()
    for panel, (label, errors) in zip(panels, errors_by_label.items(), strict=False):
        panel.boxplot([values[np.isfinite(values)] for values in errors], showfliers=False)
        panel.set_xticks(range(1, len(names) + 1), names, rotation=30, ha="right")
        panel.set(ylabel=label, yscale="log")
        panel.grid(alpha=0.3, axis="y")
    return figure


def _decimate_series(series: StateSeries) -> StateSeries:
    """Retain the first frame and the largest position error of each bin, to preserve spikes."""
    errors_m = np.nan_to_num(series.position_error_m)
    bins = np.array_split(np.arange(len(errors_m)), min(len(errors_m), _MAX_BIN_COUNT))
    rows = np.unique([(indices[0], indices[errors_m[indices].argmax()]) for indices in bins])
    return replace(
        series,
        times_s=series.times_s[rows],
        truth=series.truth[rows],
        estimate=series.estimate[rows],
        sigma=series.sigma[rows],
    )
