"""A self-contained HTML page of tables and figures."""

import base64
import html
import io
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

REPORT_FILE = "report.html"
FIGURE_DPI = 110

Table = list[list[str]]  # the first row is the header

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } img { max-width: 100% } h1, h2 { overflow-wrap: anywhere }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
"""


def write_page(path: Path, title: str, sections: Mapping[str, str]) -> None:
    """Write a page. `sections` maps plain-text headings to HTML."""
    body = "\n".join(
        f"<h2>{html.escape(heading)}</h2>\n{content}" for heading, content in sections.items()
    )
    title = html.escape(title)
    page = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def render_table(table: Table) -> str:
    """Return a table of plain-text cells as HTML."""
    header, *rows = table
    body = "".join(_render_row(row, "td") for row in rows)
    return f"<table>{_render_row(header, 'th')}{body}</table>"


def _render_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def render_figure(figure: Figure) -> str:
    """Return a figure as an inline PNG image."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=FIGURE_DPI)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<p><img alt="" src="data:image/png;base64,{encoded}">'
