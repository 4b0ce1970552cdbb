import subprocess
import sys

import pytest

from mdsan_ros.errors import ArgumentError
from mdsan_ros.io.atomic_output import stage_outputs
from mdsan_ros.io.output_manifest import MANIFEST_FILE


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


def test_stage_outputs_replaces_only_the_named_entries(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/old.png").touch()
    (tmp_path / "notes.txt").touch()
    with stage_outputs(tmp_path, ["labels"], overwrite=True) as staging:
        (staging / "labels").mkdir()
        (staging / "labels/new.png").touch()
        (staging / "temporary.bin").touch()
    assert list_files(tmp_path) == ["labels", "labels/new.png", "notes.txt"]


def test_stage_outputs_removes_new_directory_on_error(tmp_path):
    with pytest.raises(KeyboardInterrupt), stage_outputs(tmp_path / "out", ["a.csv"]) as staging:
        (staging / "a.csv").touch()
        raise KeyboardInterrupt
    assert list_files(tmp_path) == []


def write_outputs(directory, names, **options):
    with stage_outputs(directory, names[:1], True, inputs=[], **options) as staging:
        for name in names:
            (staging / name).write_text("result")


def test_stage_outputs_removes_earlier_matches_of_pattern(tmp_path):
    write_outputs(tmp_path, ["a.csv", "1.tum", "2.tum"], pattern="*.tum")
    write_outputs(tmp_path, ["a.csv", "1.tum"], pattern="*.tum")
    assert list_files(tmp_path) == [MANIFEST_FILE, "1.tum", "a.csv"]


def test_stage_outputs_does_not_replace_modified_output(tmp_path):
    write_outputs(tmp_path, ["a.csv"])
    (tmp_path / "a.csv").write_text("edited")
    with pytest.raises(ArgumentError, match="a.csv has been modified"):
        write_outputs(tmp_path, ["a.csv"])
    assert (tmp_path / "a.csv").read_text() == "edited"


def test_stage_outputs_rejects_concurrent_run_only_for_same_names(tmp_path):
    with stage_outputs(tmp_path, ["a.csv"], inputs=[]) as staging:
        with pytest.raises(ArgumentError, match="another run is writing a.csv"):
            write_outputs(tmp_path, ["a.csv"])
        write_outputs(tmp_path, ["b.csv"])
        (staging / "a.csv").write_text("first")
    assert (tmp_path / "a.csv").read_text() == "first"
    write_outputs(tmp_path, ["b.csv"])  # the later manifest still lists it


def test_stage_outputs_removes_staging_of_killed_run(tmp_path):
    code = (
        "import os, sys, pathlib, mdsan_ros.io.atomic_output as m\n"
        "with m.stage_outputs(pathlib.Path(sys.argv[1]), ['b.csv']): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=False)
    assert list(tmp_path.glob(".partial-*"))
    write_outputs(tmp_path, ["a.csv"])
    assert list_files(tmp_path) == [MANIFEST_FILE, "a.csv"]
