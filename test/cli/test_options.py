import subprocess
import sys
from pathlib import Path

import pytest

from mdsan_ros.cli.options import build_parser

TRAINING_COMMANDS = ["train detector", "train mdsan", "train mstf --data set", "adapt bag"]
OTHER_COMMANDS = ["demo", "replay", "evaluate", "detect", "segment", "simulate"]


def parse_command(command_line):
    return build_parser().parse_args(command_line.split())


def test_build_parser_does_not_import_numpy():
    code = "import sys, mdsan_ros.cli.main as m; m.build_parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("command", [*OTHER_COMMANDS, *TRAINING_COMMANDS])
def test_help_is_printed_for_each_command(command, capsys):
    with pytest.raises(SystemExit) as exit_info:
        parse_command(f"{command} --help")
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: mdsan {command.split()[0]}")


@pytest.mark.parametrize("command", TRAINING_COMMANDS)
def test_training_command_accepts_steps(command):
    assert parse_command(f"{command} --out models").steps == 0
    assert parse_command(f"{command} --out models --steps 20").steps == 20


def test_train_detector_accepts_several_video_directories():
    assert parse_command("train detector --out models").videos == []
    assert parse_command("train detector --out models --videos a b").videos == [
        Path("a"),
        Path("b"),
    ]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("simulate --rate 500", "--rate: must be a number from 1 to 240, not '500'"),
        ("simulate --targets 1.5", "--targets: must be an integer from 0 to 64, not '1.5'"),
        ("train mdsan --steps -1", "--steps: must be an integer from 0 to 1000000000, not '-1'"),
        ("train mstf --data set --width 100", "--width: must be a multiple of 32, not 100"),
    ],
)
def test_invalid_number_is_reported_with_its_limits(command, expected_message, capsys):
    with pytest.raises(SystemExit):
        parse_command(f"{command} --out directory")
    assert expected_message in capsys.readouterr().err
