"""The record of the files that earlier runs wrote, which alone may be overwritten."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from mdsan_ros.errors import ArgumentError

MANIFEST_FILE = ".mdsan-outputs.json"

_BLOCK_BYTES = 1 << 20


def check_replaceable(directory: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Raise ArgumentError unless the entries `names` are unmodified outputs, and not `inputs`."""
    checksums, input_paths = _read_checksums(directory), [path.resolve() for path in inputs]
    for name in names:
        if any(path.is_relative_to((directory / name).resolve()) for path in input_paths):
            raise _make_error(directory / name, "is, or contains, an input of this run")
        for key, path in _list_files(directory, name).items():
            if key not in checksums:
                raise _make_error(path, "is not from an earlier run of mdsan")
            if not path.is_file() or checksums[key] != _compute_checksum(path):
                raise _make_error(path, "has been modified since mdsan wrote it")


def stage_manifest(directory: Path, staging: Path, names: Iterable[str]) -> None:
    """Write to `staging` the manifest that `directory` needs once `names` are replaced."""
    names = set(names)
    checksums = {
        key: checksum
        for key, checksum in _read_checksums(directory).items()
        if key.partition("/")[0] not in names
    }
    for name in names:
        files = _list_files(staging, name)
        checksums |= {key: _compute_checksum(path) for key, path in files.items()}
    (staging / MANIFEST_FILE).write_text(json.dumps(checksums, indent=0, sort_keys=True))


def _make_error(path: Path, reason: str) -> ArgumentError:
    return ArgumentError(
        f"{path} {reason}, and will not be replaced: move it, or choose another output directory",
        "out",
    )


def _read_checksums(directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((directory / MANIFEST_FILE).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _list_files(directory: Path, name: str) -> dict[str, Path]:
    """Return the files and links at or below `directory / name`, by relative path."""
    paths = [directory / name, *(directory / name).rglob("*")]
    return {
        path.relative_to(directory).as_posix(): path
        for path in paths
        if path.is_symlink() or (path.exists() and not path.is_dir())
    }


def _compute_checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()} bytes, CRC-32 {crc:08x}"
