import logging
import re
import tracemalloc

import numpy as np
import pytest
import zstandard
from rosbags import rosbag1
from rosbags.rosbag2 import StoragePlugin
from rosbags.typesys import Stores, get_types_from_msg
from rosbags.typesys import get_typestore as get_standard_typestore

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.messages.typestore import get_typestore
from mdsan_ros.parameters import Parameters
from mdsan_ros.replay.source import Replay
from mdsan_ros.simulation.recording import IMAGE_TOPIC

from support.flights import get_default_messages, write_messages
from support.message_edits import convert_to_raw

STORAGE_PLUGINS = {"mcap": StoragePlugin.MCAP, "db3": StoragePlugin.SQLITE3}


def read_frame_digests(path):
    """Return each localized frame's stamp, pixel sum and camera position."""
    return [
        (frame.stamp_ns, int(image.sum()), *frame.view.pose.position_m)
        for frame, image in Replay(path, Parameters())
        if frame.view
    ]


def write_storage_file(messages, directory, suffix):
    write_messages(messages, directory, storage=STORAGE_PLUGINS[suffix])
    return next(directory.glob(f"*.{suffix}"))


@pytest.fixture(scope="module")
def bag_path(tmp_path_factory):
    return write_messages(get_default_messages(), tmp_path_factory.mktemp("flight") / "bag")


@pytest.fixture(scope="module")
def expected_digests(bag_path):
    digests = read_frame_digests(bag_path)
    assert len(digests) == 45
    return digests


@pytest.mark.parametrize("suffix", STORAGE_PLUGINS)
def test_bag_opens_directory_storage_file_and_zstd_file(suffix, expected_digests, tmp_path):
    file = write_storage_file(get_default_messages(), tmp_path / "bag", suffix)
    directory = file.parent.rename(tmp_path / "a b#?")
    file = directory / file.name
    compressed_file = tmp_path / f"flight.{suffix}.zstd"
    compressed_file.write_bytes(zstandard.compress(file.read_bytes()))
    for path in (directory, file, compressed_file):
        assert read_frame_digests(path) == expected_digests


@pytest.mark.parametrize("suffix", STORAGE_PLUGINS)
def test_bag_reads_split_files_in_natural_order(suffix, expected_digests, tmp_path):
    (tmp_path / "bag").mkdir()
    messages = get_default_messages()
    for index in range(12):
        part = messages[index * len(messages) // 12 : (index + 1) * len(messages) // 12]
        file = write_storage_file(part, tmp_path / str(index), suffix)
        file.rename(tmp_path / f"bag/bag_{index}.{suffix}")
    assert read_frame_digests(tmp_path / "bag") == expected_digests


def test_bag_ignores_compressed_copy_of_a_storage_file(expected_digests, tmp_path):
    file = write_storage_file(get_default_messages(), tmp_path / "bag", "mcap")
    file.with_name(f"{file.name}.zstd").write_bytes(zstandard.compress(file.read_bytes()))
    assert read_frame_digests(file.parent) == expected_digests


@pytest.mark.parametrize("suffix", STORAGE_PLUGINS)
def test_bag_reads_truncated_file_and_logs_its_end(
    suffix, expected_digests, tmp_path, caplog, monkeypatch
):
    # A command run earlier in this process has replaced the handlers and stopped propagation.
    monkeypatch.setattr(logging.getLogger("mdsan_ros"), "handlers", [caplog.handler])
    file = write_storage_file(convert_to_raw()(get_default_messages()), tmp_path / "bag", suffix)
    (file.parent / "metadata.yaml").unlink()
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    digests = read_frame_digests(file.parent)
    assert 20 < len(digests) < 45
    assert digests == expected_digests[: len(digests)]
    end_s = float(re.search(r"is truncated: it ends at ([\d.]+) s", caplog.text)[1])
    assert end_s == pytest.approx(digests[-1][0] / 1e9, abs=0.1)


def test_bag_opens_ros1_file(expected_digests, tmp_path):
    noetic = get_standard_typestore(Stores.ROS1_NOETIC)
    noetic.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    with rosbag1.Writer(tmp_path / "flight.bag") as writer:
        connections = {}
        for index, message in enumerate(get_default_messages()):
            topic, type_name, time_ns, cdr = message.to_record()
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=noetic)
            data = get_typestore().cdr_to_ros1(cdr, type_name)
            writer.write(connections[topic], time_ns + index, data)
    assert read_frame_digests(tmp_path / "flight.bag") == expected_digests


def test_bag_is_streamed_and_not_loaded_into_memory(tmp_path):
    file = write_storage_file(convert_to_raw()(get_default_messages()), tmp_path / "bag", "mcap")
    read_frame_digests(file)  # fills the caches of message types
    tracemalloc.start()
    read_frame_digests(file)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < file.stat().st_size / 3


def test_estimate_rate_hz_returns_frame_rate(bag_path):
    assert Bag(bag_path).estimate_rate_hz(IMAGE_TOPIC) == pytest.approx(30)


def test_deserialize_record_names_topic_of_corrupt_message(bag_path):
    record = next(Bag(bag_path).read_records({IMAGE_TOPIC}))
    with pytest.raises(FrameError, match=f"on {IMAGE_TOPIC} is not a valid .*CompressedImage"):
        deserialize_record(record._replace(data=record.data[:20]))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("x.mcap", "x.mcap contains no readable messages"),
        ("x.mcap.zstd", "x.mcap.zstd contains no readable messages"),
        ("x.db3", "cannot read the bag .*x.db3"),
        ("x.bag", "cannot read the bag .*x.bag"),
        ("x.txt", "x.txt is not a bag"),
    ],
)
@pytest.mark.parametrize("byte_count", [0, 5000])
def test_bag_rejects_invalid_file(name, expected_message, byte_count, tmp_path):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(byte_count))
    with pytest.raises(MdsanError, match=expected_message):
        Bag(tmp_path / name)
