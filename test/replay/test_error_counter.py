from mdsan_ros.replay.error_counter import ErrorCounter


def test_error_counter_groups_messages_that_differ_only_in_decimals():
    errors = ErrorCounter()
    errors.add("no pose for 'camera_1' at 1.0 s")
    for stamp in ("1.5", "2.25", "10.125"):
        errors.add(f"no pose for 'camera_2' at {stamp} s")
    assert errors.total == 4
    assert errors.get_most_common(5) == [
        ("no pose for 'camera_2' at 1.5 s", 3),
        ("no pose for 'camera_1' at 1.0 s", 1),
    ]
