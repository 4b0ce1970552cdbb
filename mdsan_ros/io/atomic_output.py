"""All-or-nothing output: results are written to a staging directory, then moved into place.

A run holds a lock on its staging directory, so an unlocked one belongs to a killed process.
"""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mdsan_ros.errors import ArgumentError
from mdsan_ros.io.output_manifest import MANIFEST_FILE, check_replaceable, stage_manifest

_STAGING_PATTERN = ".partial-*-????????"
_NAMES_FILE = ".names.json"


@contextmanager
def stage_outputs(
    output_directory: Path,
    names: Sequence[str],
    overwrite: bool = False,
    *,
    inputs: Sequence[Path] | None = None,
    pattern: str = "",
) -> Iterator[Path]:
    """Yield a staging directory, and move its entries `names` to `output_directory` on success.

    If the block raises, `output_directory` is left as it was.

    Args:
        inputs: The run's input paths. Unless it is None, the outputs are recorded in a manifest,
            and `overwrite` replaces only unmodified, recorded files that are not inputs.
        pattern: A glob for more outputs, whose number varies. They replace all earlier matches.

    Raises:
        ArgumentError: An output exists and may not be replaced, or another run is writing it.
    """

    def list_names(directory: Path) -> list[str]:
        matches = sorted(path.name for path in directory.glob(pattern)) if pattern else []
        return [name for name in (*names, *matches) if os.path.lexists(directory / name)]

    def check_existing_outputs() -> None:
        existing_names = list_names(output_directory)
        if existing_names and not overwrite:
            raise ArgumentError(
                f"{output_directory} already contains {', '.join(existing_names)}: choose another "
                "output directory, or allow overwriting",
                "out",
                "overwrite",
            )
        if inputs is not None:
            check_replaceable(output_directory, existing_names, inputs)

    check_existing_outputs()
    with _create_staging(output_directory, names) as staging:
        yield staging
        with _lock_directory(output_directory):
            check_existing_outputs()  # again, because a run can take hours
            old_names = list_names(output_directory)
            new_names = list(dict.fromkeys([*names, *list_names(staging)]))
            if inputs is not None:
                stage_manifest(output_directory, staging, old_names + new_names)
                new_names.append(MANIFEST_FILE)
            for name in old_names:  # a rename cannot replace a non-empty directory
                if name not in new_names or (output_directory / name).is_dir():
                    (output_directory / name).replace(staging / f"{name}.replaced")
            for name in new_names:
                (staging / name).replace(output_directory / name)


def remove_stale_staging(output_directory: Path, names: Sequence[str]) -> None:
    """Remove killed runs' staging directories. Raise if a live run writes one of `names`."""
    for staging in filter(Path.is_dir, output_directory.glob(_STAGING_PATTERN)):
        with suppress(FileNotFoundError), _lock_directory(staging, fcntl.LOCK_NB) as is_stale:
            if is_stale:
                shutil.rmtree(staging, ignore_errors=True)
            elif shared := set(names) & set(json.loads((staging / _NAMES_FILE).read_bytes())):
                raise ArgumentError(
                    f"another run is writing {', '.join(sorted(shared))} in {staging}: wait for "
                    "it, or choose another output directory",
                    "out",
                )


@contextmanager
def _create_staging(output_directory: Path, names: Sequence[str]) -> Iterator[Path]:
    with ExitStack() as stack:
        if not output_directory.exists():
            output_directory.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_empty, output_directory)
        with _lock_directory(output_directory):
            remove_stale_staging(output_directory, names)
            prefix = f".partial-{names[0][:40]}-"
            staging = Path(tempfile.mkdtemp(prefix=prefix, dir=output_directory))
            stack.enter_context(_lock_directory(staging))
            stack.callback(shutil.rmtree, staging)
            (staging / _NAMES_FILE).write_text(json.dumps(list(names)))
        yield staging


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _lock_directory(directory: Path, flags: int = 0) -> Iterator[bool]:
    """Yield whether the lock was acquired. Some network file systems have no locks."""
    descriptor, is_locked = os.open(directory, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
