"""A CSV reader that tolerates spreadsheet exports and manual edits.

It accepts a byte order mark, four delimiters, decimal commas, title lines, comments, blank rows
and repeated headers.
"""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from mdsan_ros.errors import MdsanError

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 20
# Spreadsheet error values, such as #REF! and #####, are not comments.
_COMMENT = re.compile(r"#(?!#*$|[A-Z/0]+[!?]$|N/A$)|#$")


@dataclass(frozen=True)
class Row:
    """A data row. Its accessors raise MdsanError with the file, line, column and value."""

    path: Path
    line_number: int  # from 1
    cells: dict[str, str]  # by column name, without the empty cells
    columns: Sequence[str]

    @property
    def location(self) -> str:
        return f"{self.path}, line {self.line_number}"

    def get_text(self, column: str) -> str:
        """Return a non-empty cell."""
        if column not in self.cells:
            raise MdsanError(f"{self.location}: {column} is empty")
        return self.cells[column]

    def parse_float(self, column: str, default: str = "") -> float:
        """Return a finite number. `default` is the text that replaces an empty cell."""
        try:
            value = float(self.cells.get(column, default).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            self._reject(column, "a number")
        return value

    def parse_positive(self, column: str) -> float:
        """Return a finite number greater than zero."""
        value = self.parse_float(column)
        if value <= 0:
            self._reject(column, "positive")
        return value

    def parse_int(self, column: str, default: str = "") -> int:
        """Return an integer, which may be written as `7.0`."""
        value = self.parse_float(column, default)
        if not value.is_integer() or value >= 2**31:
            self._reject(column, "an integer below 2^31")
        return int(value)

    def _reject(self, column: str, requirement: str) -> NoReturn:
        text = self.cells.get(column, "")
        raise MdsanError(f"{self.location}: {column} must be {requirement}, not '{text}'")


class _Header(NamedTuple):
    line_number: int  # from 1
    delimiter: str
    columns: list[str]


def read_text_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 file, which may start with a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise MdsanError(f"cannot read {path} as UTF-8 text: {error}") from None


def read_rows(
    path: Path, required_columns: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """Yield the data rows below the first line that names all of `required_columns`.

    `aliases` maps other snake_case column names to the standard ones. A row is one line.
    """
    lines, aliases = read_text_lines(path), aliases or {}
    header = _find_header(path, lines, required_columns, aliases)
    for line_number, line in enumerate(lines[header.line_number :], header.line_number + 1):
        location = f"{path}, line {line_number}"
        raw_cells = _split_line(line, header.delimiter)
        cells = [cell.strip() for cell in raw_cells]
        if not any(cells) or _COMMENT.match(cells[0]):
            continue
        if raw_cells[-1].endswith("\n"):
            raise MdsanError(f"{location}: a quote is not closed on this line")
        if _normalize_names(cells, aliases) == header.columns:
            continue
        if any(cells[len(header.columns) :]):
            raise MdsanError(
                f"{location}: {len(cells)} values for {len(header.columns)} columns; check for "
                "decimal commas"
            )
        named_cells = {
            name: cell for name, cell in zip(header.columns, cells, strict=False) if cell
        }
        yield Row(path, line_number, named_cells, header.columns)


def _split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells. After an unclosed quote, the last one ends with a newline."""
    return next(csv.reader([f"{line[: csv.field_size_limit() - 1]}\n"], delimiter=delimiter), [])


def _find_header(
    path: Path, lines: list[str], required_columns: Sequence[str], aliases: Mapping[str, str]
) -> _Header:
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for delimiter in _DELIMITERS:
            columns = _normalize_names(_split_line(line.lstrip("#"), delimiter), aliases)
            if not set(required_columns) <= set(columns):
                continue
            if repeated := [name for name in required_columns if columns.count(name) > 1]:
                raise MdsanError(f"{path}, line {line_number}: two columns give {repeated[0]}")
            return _Header(line_number, delimiter, columns)
    raise MdsanError(f"{path} needs a header with the columns {','.join(required_columns)}")


def _normalize_names(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    """Convert header cells to snake_case with American spelling, and resolve aliases."""
    names = (re.sub(r"[\s.-]+", "_", cell.strip().lower()) for cell in cells)
    return [aliases.get(name, name.replace("centre", "center")) for name in names]
