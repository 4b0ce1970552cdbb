"""Read a dataset's split lists, tolerating spreadsheet exports and manual edits."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TypeVar

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.images import IMAGE_SUFFIXES
from mdsan_ros.io.table_reader import read_text_lines

Entry = TypeVar("Entry")

_PADDING = " \t\xa0,;|\"'"
_MIRRORED_COPY_SUFFIX = "_flip"  # MFNet lists augmented copies that it does not contain


def read_list_lines(path: Path) -> list[tuple[int, str]]:
    """Return the number (from 1) and stripped text of each line that is not blank or a comment."""
    lines = (line.strip(_PADDING) for line in read_text_lines(path))
    return [
        (line_number, line)
        for line_number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]


def read_split(path: Path, entries: Mapping[str, Entry], part_count: int = 1) -> list[Entry]:
    """Return the entries that a split list names, in its order and without duplicates.

    Each key of `entries` is the last `part_count` components of a path, without suffix. Matching
    ignores case. Raises MdsanError for a line that names an unknown entry.
    """
    keys_by_name = _index_keys(entries)
    selected: dict[str, Entry] = {}
    for line_number, line in read_list_lines(path):
        is_single_name = _normalize_name(line, part_count) in keys_by_name
        cells = [line] if is_single_name else re.split(r"[,;|\s]+", line)
        names = [
            _normalize_name(cell, part_count)
            for cell in cells
            if not cell.endswith(_MIRRORED_COPY_SUFFIX)
        ]
        valid_names = [name for name in names if name in keys_by_name]
        unknown_names = [name for name in names if name not in keys_by_name]
        # Text above the first entry is a title, unless it is a single word with a digit.
        is_title = not selected and (len(cells) > 1 or not re.search(r"\d", line))
        # Beside a valid name, other cells are ignored, unless they have the same pattern.
        has_typo = set(map(_mask_digits, valid_names)) & set(map(_mask_digits, unknown_names))
        if has_typo or (unknown_names and not valid_names and not is_title):
            raise MdsanError(f"{path}, line {line_number}: the dataset has no '{line}'")
        selected |= {keys_by_name[name]: entries[keys_by_name[name]] for name in valid_names}
    if not selected:
        raise MdsanError(f"{path} lists none of the dataset's {len(entries)} entries")
    return list(selected.values())


def _index_keys(entries: Mapping[str, Entry]) -> dict[str, str]:
    """Map each accepted spelling to its key. A spreadsheet saves 00042 as 42."""
    lowercase = {key.lower(): key for key in entries}
    unpadded = {name.lstrip("0") or "0": key for name, key in lowercase.items()}
    return unpadded | lowercase


def _normalize_name(cell: str, part_count: int) -> str:
    path = PurePosixPath(cell.strip("\"'").replace("\\", "/").lower())
    if path.suffix in (*IMAGE_SUFFIXES, ".txt"):
        path = path.with_suffix("")
    return "/".join(path.parts[-part_count:])


def _mask_digits(name: str) -> str:
    return re.sub(r"\d", "0", name)
