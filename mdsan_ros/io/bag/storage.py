"""Readers of one bag file, complete or truncated: MCAP, SQLite or ROS 1."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

from rosbags import rosbag1

from mdsan_ros.errors import MdsanError
from mdsan_ros.io.bag import ros1
from mdsan_ros.io.bag.mcap_storage import McapStorage
from mdsan_ros.io.bag.record import CORRUPTION_ERRORS, Record, to_absolute_topic


class Storage(Protocol):
    """A source of records. `is_truncated` may become true while the records are read."""

    counts: Counter[tuple[str, str]]  # messages by (topic, type)
    is_truncated: bool

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the records of `topics` in order of receive time."""


def open_storage(path: Path) -> Storage:
    """Open a `.db3`, `.bag`, `.bag.active` or `.mcap` file."""
    try:
        if path.suffix == ".db3":
            return _SqliteStorage(path)
        if path.suffix in (".bag", ".active"):
            return _open_ros1_file(path)
        return McapStorage(path)
    except (rosbag1.ReaderError, sqlite3.Error, OSError, UnicodeError) as error:
        raise MdsanError(f"cannot read the bag {path}: {error}") from None


def _open_ros1_file(path: Path) -> Storage:
    try:
        return _Ros1Storage(path)
    except CORRUPTION_ERRORS as error:
        if (storage := _UnindexedRos1Storage(path)).counts:
            return storage
        raise rosbag1.ReaderError(str(error)) from None


class _Ros1Storage:
    """A ROS 1 file with an intact index, read by rosbags."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_truncated = False
        self.counts: Counter[tuple[str, str]] = Counter()
        with rosbag1.Reader(path) as reader:
            for connection in reader.connections:
                key = to_absolute_topic(connection.topic), ros1.to_ros2_type(connection.msgtype)
                self.counts[key] += connection.msgcount

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        try:
            with rosbag1.Reader(self._path) as reader:
                connections = [
                    connection
                    for connection in reader.connections
                    if to_absolute_topic(connection.topic) in topics
                ]
                if not connections:  # rosbags would read every connection
                    return
                for connection, time_ns, data in reader.messages(connections):
                    type_name = ros1.to_ros2_type(connection.msgtype)
                    cdr = ros1.convert_to_cdr(data, type_name)
                    yield Record(to_absolute_topic(connection.topic), type_name, time_ns, cdr)
        except (*CORRUPTION_ERRORS, OSError):  # bz2 raises OSError
            self.is_truncated = True


class _UnindexedRos1Storage:
    """A ROS 1 file whose recording was interrupted, read up to the first corrupt record."""

    is_truncated = True

    def __init__(self, path: Path) -> None:
        self._path = path
        self.counts = Counter((record.topic, record.type) for record in self._scan_file())

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        for record in self._scan_file():
            if record.topic in topics:
                yield record._replace(data=ros1.convert_to_cdr(record.data, record.type))

    def _scan_file(self) -> Iterator[Record]:
        with self._path.open("rb") as file:
            for topic, type_name, time_ns, data in ros1.scan_messages(file):
                yield Record(to_absolute_topic(topic), type_name, time_ns, data)


class _SqliteStorage:
    """A rosbag2 SQLite file, read up to the first corrupt page."""

    def __init__(self, path: Path) -> None:
        # A write-ahead log contains the last messages. Without one, `immutable` creates no files.
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        self._uri = f"{path.resolve().as_uri()}?{mode}"
        self.is_truncated = False
        with closing(self._connect()) as database:
            self._channels = {
                topic_id: (to_absolute_topic(topic), type_name)
                for topic_id, topic, type_name in database.execute(
                    "SELECT id, name, type FROM topics"
                )
            }
        rows = self._select_messages("topic_id", "ORDER BY id")
        self.counts = Counter(self._channels[topic_id] for (topic_id,) in rows)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        topic_ids = ",".join(
            str(int(topic_id)) for topic_id, (topic, _) in self._channels.items() if topic in topics
        )
        order = "id" if self.is_truncated else "timestamp"  # the timestamp index may be lost
        clause = f"WHERE topic_id IN ({topic_ids}) ORDER BY {order}"
        for topic_id, time_ns, data in self._select_messages("topic_id, timestamp, data", clause):
            yield Record(*self._channels[topic_id], time_ns, data)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._uri, uri=True)
        database.execute("PRAGMA writable_schema = ON")  # makes SQLite accept a truncated file
        return database

    def _select_messages(self, columns: str, clause: str) -> Iterator[sqlite3.Row]:
        try:
            with closing(self._connect()) as database:
                yield from database.execute(f"SELECT {columns} FROM messages {clause}")
        except sqlite3.DatabaseError:
            self.is_truncated = True
