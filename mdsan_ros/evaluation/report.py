"""Evaluation results as a text table, as metrics.json, and as a self-contained HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

from mdsan_ros.evaluation import plots
from mdsan_ros.evaluation.metrics import (
    FRAME_INTERVALS,
    ErrorStatistics,
    Metrics,
    StateSeries,
    compute_metrics,
)
from mdsan_ros.io.tables import STATE_COLUMNS, write_json
from mdsan_ros.visualization.html_page import (
    REPORT_FILE,
    Table,
    render_figure,
    render_table,
    write_page,
)

METRICS_FILE = "metrics.json"


@dataclass(frozen=True)
class BagSection:
    """One bag's part of a report on several bags."""

    bag_name: str
    metrics: dict[str, Metrics]  # by estimator name
    html: str


def write_report(
    directory: Path,
    title: str,
    series_by_name: Mapping[str, StateSeries],
    bag_sections: Sequence[BagSection] = (),
) -> dict[str, Metrics]:
    """Write metrics.json and report.html, and return the metrics by estimator name.

    For several bags, `series_by_name` is pooled, and `bag_sections` replace the detailed plots.
    """
    metrics = {name: compute_metrics(series) for name, series in series_by_name.items()}
    document = {name: asdict(estimator_metrics) for name, estimator_metrics in metrics.items()}
    for name, entry in document.items():
        entry["bags"] = {
            section.bag_name: asdict(section.metrics[name]) for section in bag_sections
        }
    write_json(directory / METRICS_FILE, document)

    sections = _render_summary_sections(series_by_name, metrics)
    if bag_sections:
        sections |= {f"Bag {section.bag_name}": section.html for section in bag_sections}
    else:
        sections |= _render_flight_sections(series_by_name)
    write_page(directory / REPORT_FILE, title, sections)
    return metrics


def render_bag_section(bag_name: str, series_by_name: Mapping[str, StateSeries]) -> BagSection:
    """Return a bag's metrics, with its trajectories and the first estimator's errors as HTML."""
    metrics = {name: compute_metrics(series) for name, series in series_by_name.items()}
    first_name, first_series = next(iter(series_by_name.items()))
    content = (
        render_table(_make_summary_table(metrics))
        + render_figure(plots.plot_trajectories(series_by_name))
        + render_figure(plots.plot_states(first_series, first_name, as_errors=True))
    )
    return BagSection(bag_name, metrics, content)


def format_summary(metrics_by_name: Mapping[str, Metrics]) -> str:
    """Return a text table with one row of errors and coverage per estimator."""
    return format_text_table(_make_summary_table(metrics_by_name))


def format_text_table(table: Table) -> str:
    """Align the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )


def _make_summary_table(metrics_by_name: Mapping[str, Metrics]) -> Table:
    header = ["estimator", "ADE (m)", "AVE (m/s)", "D-RMSE (m)", "coverage", "false tracks / frame"]
    return [header] + [
        [
            name,
            *map(_format_cell, (metrics.ade_m, metrics.ave_mps, metrics.d_rmse_m)),
            _format_cell(metrics.coverage, ".0%"),
            _format_cell(metrics.false_tracks_per_frame),
        ]
        for name, metrics in metrics_by_name.items()
    ]


def _format_cell(value: float | None, format_spec: str = ".3f") -> str:
    return "-" if value is None else format(value, format_spec)


def _format_statistics(statistics: ErrorStatistics) -> str:
    return " / ".join(map(_format_cell, astuple(statistics)))


def _render_summary_sections(
    series_by_name: Mapping[str, StateSeries], metrics_by_name: Mapping[str, Metrics]
) -> dict[str, str]:
    interval_table = [["estimator", *FRAME_INTERVALS]]
    calibration_table = [["estimator", *STATE_COLUMNS]]
    for name, metrics in metrics_by_name.items():
        interval_table.append([name, *map(_format_statistics, metrics.intervals.values())])
        fractions = metrics.within_2_sigma.values()
        calibration_table.append([name, *(_format_cell(value, ".0%") for value in fractions)])
    distributions = render_figure(plots.plot_error_distributions(series_by_name))
    return {
        "Errors": render_table(_make_summary_table(metrics_by_name)) + distributions,
        "ADE / AVE / D-RMSE, by frames since the first estimate": render_table(interval_table),
        "Errors within 2 sigma (95% if calibrated)": render_table(calibration_table),
    }


def _render_flight_sections(series_by_name: Mapping[str, StateSeries]) -> dict[str, str]:
    first_name, first_series = next(iter(series_by_name.items()))
    trajectories = render_figure(plots.plot_trajectories(series_by_name))
    sections = {
        "Trajectories relative to the camera": trajectories,
        f"States of {first_name}": render_figure(plots.plot_states(first_series, first_name)),
    }
    for name, series in series_by_name.items():
        errors = plots.plot_states(series, name, as_errors=True)
        sections[f"Errors of {name}"] = render_figure(errors)
    return sections
