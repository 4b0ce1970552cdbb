"""Bags that were converted, damaged or interrupted."""

import os
import struct

import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1

from mdsan_ros.io.bag import mcap_storage
from mdsan_ros.io.bag.reader import Bag, deserialize_record
from mdsan_ros.messages.from_ros import parse_detections
from mdsan_ros.messages.topics import DETECTIONS_TYPE
from mdsan_ros.messages.typestore import get_typestore

from support.flights import get_default_messages


@pytest.fixture(scope="module")
def records():
    messages = enumerate(get_default_messages())
    return [message._replace(time_ns=10**12 + index).to_record() for index, message in messages]


def read_all_records(path):
    bag = Bag(path)
    return list(bag.read_records(bag.types))


def convert_to_ros1(record):
    data = bytes(get_typestore().cdr_to_ros1(record.data, record.type))
    return record._replace(type=record.type.replace("/msg/", "/"), data=data)


def write_mcap(path, records, encoding="cdr", compression=CompressionType.ZSTD):
    with path.open("wb") as file:
        writer, channels = Writer(file, 100_000, compression), {}
        writer.start("ros2" if encoding == "cdr" else "ros1")
        for topic, type_name, time_ns, data in records:
            if topic not in channels:
                schema = writer.register_schema(type_name, "", b"")
                channels[topic] = writer.register_channel(topic, encoding, schema)
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()
    return path


def test_bag_reads_mcap_with_ros1_encoding(records, tmp_path):
    path = write_mcap(tmp_path / "a.mcap", map(convert_to_ros1, records), "ros1")
    assert read_all_records(path) == records


def test_bag_orders_mcap_messages_by_receive_time(records, tmp_path):
    assert read_all_records(write_mcap(tmp_path / "a.mcap", sorted(records))) == records


@pytest.mark.parametrize("compression", CompressionType)
def test_bag_skips_and_reports_corrupt_mcap_chunk(compression, records, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(mcap_storage._logger, "warning", lambda *args: warnings.append(args))
    path = write_mcap(tmp_path / "a.mcap", records, compression=compression)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 2000)
    actual = read_all_records(path)
    assert set(actual) < set(records)
    assert (actual[-1], bool(warnings)) == (records[-1], True)


@pytest.mark.parametrize("compression", [None, *rosbag1.Writer.CompressionFormat])
def test_bag_reads_truncated_ros1_active_file(compression, records, tmp_path):
    writer, connections = rosbag1.Writer(tmp_path / "a.bag"), {}
    writer.chunk_threshold = 100_000
    if compression:
        writer.set_compression(compression)
    with writer:
        for record in records:
            if record.topic not in connections:
                connections[record.topic] = writer.add_connection(
                    record.topic, record.type, msgdef="", md5sum="0"
                )
            writer.write(connections[record.topic], record.time_ns, convert_to_ros1(record).data)
    path = (tmp_path / "a.bag").rename(tmp_path / "a.bag.active")
    os.truncate(path, path.stat().st_size // 2)
    actual = read_all_records(path)
    assert len(actual) > len(records) / 3
    assert actual == records[: len(actual)]


def test_bag_converts_ros1_detections(tmp_path):
    header = struct.pack("<IIII", 0, 1000, 5, 0)
    hypothesis = struct.pack("<qd", 3, 0.75) + bytes(8 * (7 + 36))
    box, empty_image = struct.pack("<5d", 100, 50, 0, 30, 12), header + bytes(21)
    one = struct.pack("<I", 1)
    data = header + one + header + one + hypothesis + box + empty_image
    path = write_mcap(tmp_path / "a.mcap", [("/boxes", DETECTIONS_TYPE, 1, data)], "ros1")
    message = deserialize_record(read_all_records(path)[0])
    detections, _ = parse_detections(message, "3")
    np.testing.assert_array_equal(detections.boxes, [[100, 50, 30, 12]])
    assert (detections.scores[0], message.header.stamp.sec) == (0.75, 1000)
