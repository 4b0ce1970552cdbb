import re

import numpy as np
import pytest

from mdsan_ros.simulation.recording import IMAGE_TOPIC
from mdsan_ros.timestamps import to_nanoseconds

from support.field_cases import CASES, Case, make_oscillating_world
from support.flights import (
    assert_estimates_match_truth,
    get_default_messages,
    make_world,
    run_mdsan,
    run_replay,
    write_messages,
)
from support.message_edits import chain_edits, delay_topic, restamp_images

USABLE_CASES = [name for name, case in CASES.items() if case.min_frame_count]
UNUSABLE_CASES = [name for name in CASES if name not in USABLE_CASES]


def format_options(parameters):
    return [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]


def read_error_lines(capsys):
    """Return standard error, without the line that states the camera's orientation."""
    return [line for line in capsys.readouterr().err.splitlines() if "looks along" not in line]


@pytest.fixture(scope="module")
def baseline_bag(tmp_path_factory):
    return write_messages(get_default_messages(), tmp_path_factory.mktemp("baseline") / "bag")


@pytest.fixture(scope="module")
def baseline_rows(baseline_bag):
    return run_replay(baseline_bag, baseline_bag.parent / "out")


@pytest.mark.parametrize("name", USABLE_CASES)
def test_replay_estimates_target_in_field_case(name, baseline_rows, tmp_path, capsys):
    case = CASES[name]
    bag = write_messages(case.make_messages(), tmp_path / "bag")
    rows = run_replay(bag, tmp_path / "out", *format_options(case.parameters))
    assert_estimates_match_truth(rows, case.make_world(), case.min_frame_count, case.track_count)
    error_lines = read_error_lines(capsys)
    if case.expected_message:
        assert re.search(case.expected_message, "\n".join(error_lines))
    else:
        assert error_lines == []
    gap_start_s, gap_end_s = case.gap_s
    assert not ((gap_start_s < rows[:, 0]) & (rows[:, 0] < gap_end_s)).any()
    if case.matches_baseline:
        np.testing.assert_allclose(rows, baseline_rows, atol=0.02)


@pytest.mark.parametrize("name", UNUSABLE_CASES)
def test_replay_rejects_field_case_with_one_message(name, tmp_path, capsys):
    case = CASES[name]
    bag = write_messages(case.make_messages(), tmp_path / "bag")
    assert (
        run_mdsan("replay", bag, "--out", tmp_path / "out", *format_options(case.parameters)) == 1
    )
    (line,) = read_error_lines(capsys)
    assert case.expected_message
    assert re.match(f"mdsan: error: .*({case.expected_message})", line)
    assert not (tmp_path / "out").exists()


def test_replay_selects_the_only_pose_topic(baseline_rows, tmp_path):
    bag = write_messages(CASES["Odometry topic"].make_messages(), tmp_path / "bag")
    np.testing.assert_allclose(run_replay(bag, tmp_path / "out"), baseline_rows, atol=0.02)


def test_time_offset_compensates_for_late_image_stamps(tmp_path):
    delay_s = 0.15
    stamp_late = chain_edits(
        restamp_images(lambda message: message.time_ns + to_nanoseconds(delay_s)),
        delay_topic(IMAGE_TOPIC, delay_s),
    )
    messages = Case(stamp_late, make_world=make_oscillating_world).make_messages()
    bag = write_messages(messages, tmp_path / "bag")
    rows = run_replay(bag, tmp_path / "out", f"--time-offset={-delay_s}")
    rows[:, 0] -= delay_s
    assert_estimates_match_truth(rows, make_oscillating_world())


def test_replay_applies_static_transforms_from_before_start(baseline_bag, tmp_path):
    rows = run_replay(baseline_bag, tmp_path, "--start", 0.5)
    assert rows[0, 0] >= 0.5
    assert_estimates_match_truth(rows, make_world(), min_frame_count=20)


def test_replay_logs_optical_axis_in_body_frame(baseline_bag, tmp_path, capsys):
    run_replay(baseline_bag, tmp_path, "--end", 0.3)
    expected_message = r"'camera_optical' looks along x (0\.9|1\.0).* in base_link"
    assert re.search(expected_message, capsys.readouterr().err)
