"""Read a bag from its storage files alone, because a power loss leaves no metadata.yaml."""

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

import zstandard

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.io.bag.record import Record
from mdsan_ros.io.bag.storage import Storage, open_storage
from mdsan_ros.io.images import make_natural_sort_key
from mdsan_ros.messages.factory import RosMessage
from mdsan_ros.messages.typestore import deserialize_message
from mdsan_ros.timestamps import SECOND_NS, format_stamp

_logger = logging.getLogger(__name__)
_STORAGE_FILENAME = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd)?")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_RATE_SAMPLE_COUNT = 30
_MIN_RATE_HZ, _DEFAULT_RATE_HZ, _MAX_RATE_HZ = 1.0, 30.0, 240.0


class Bag:
    """A ROS 1 or ROS 2 bag, possibly split, zstd-compressed or truncated.

    Args:
        path: The bag's directory, its metadata.yaml, or one storage file.
        storage: Replaces the storage files, to present a dataset at `path` as a bag.

    Attributes:
        types: Message type name by topic.
        counts: Message count by topic.
    """

    def __init__(self, path: Path, storage: Storage | None = None) -> None:
        self.path = path
        self._temporary_directory: tempfile.TemporaryDirectory[str] | None = None
        self._storages = {path: storage} if storage else self._open_storage_files()
        counts = sum((storage.counts for storage in self._storages.values()), Counter())
        if not counts:
            raise MdsanError(f"{path} contains no readable messages")
        self.types = dict(counts.keys())
        self.counts = {topic: count for (topic, _), count in counts.items()}

    def find_topics(self, *type_names: str) -> list[str]:
        """Return the sorted topics that have one of the message types."""
        return sorted(topic for topic, type_name in self.types.items() if type_name in type_names)

    def estimate_rate_hz(self, topic: str) -> float:
        """Return the inverse of the median interval between the topic's first messages."""
        records = islice(self.read_records({topic}), _RATE_SAMPLE_COUNT)
        times_ns = [record.time_ns for record in records]
        intervals_ns = [later - earlier for earlier, later in pairwise(times_ns) if later > earlier]
        if not intervals_ns:
            return _DEFAULT_RATE_HZ
        return min(max(SECOND_NS / median(intervals_ns), _MIN_RATE_HZ), _MAX_RATE_HZ)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the decompressed records of `topics`, and log where a truncated file ends."""
        for file, storage in self._storages.items():
            record = None
            for record in storage.read_records(topics):
                yield _decompress_record(record)
            if storage.is_truncated:
                end = (
                    f"at {format_stamp(record.time_ns)} s" if record else "before its first message"
                )
                _logger.warning("%s is truncated: it ends %s", file, end)

    def _open_storage_files(self) -> dict[Path, Storage]:
        files = _find_storage_files(self.path)
        return {file: open_storage(self._decompress_file(file)) for file in files}

    def _decompress_file(self, file: Path) -> Path:
        """Return a temporary decompressed copy of a `.zstd` file, and any other file itself."""
        if file.suffix != ".zstd":
            return file
        self._temporary_directory = self._temporary_directory or tempfile.TemporaryDirectory()
        copy = Path(self._temporary_directory.name, file.stem)
        # The data before any corruption is retained, and is then read as a truncated bag.
        with file.open("rb") as source, copy.open("wb") as target, suppress(zstandard.ZstdError):
            zstandard.ZstdDecompressor().copy_stream(source, target)
        return copy


def deserialize_record(record: Record) -> RosMessage:
    """Return the record's message. Raises FrameError, naming the topic, if it is corrupt."""
    if not _is_serialized(record):
        return record.data
    try:
        return deserialize_message(record.data, record.type)
    except FrameError:
        raise FrameError(f"a message on {record.topic} is not a valid {record.type}") from None


def _is_serialized(record: Record) -> bool:
    return isinstance(record.data, bytes | bytearray | memoryview)


def _decompress_record(record: Record) -> Record:
    if not _is_serialized(record) or record.data[:4] != _ZSTD_MAGIC:
        return record
    with suppress(zstandard.ZstdError):  # the corrupt message is reported when it is deserialized
        data = zstandard.ZstdDecompressor().decompressobj().decompress(record.data)
        return record._replace(data=data)
    return record


def _find_storage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise MdsanError(f"the bag {path} does not exist")
    directory = path.parent if path.name == "metadata.yaml" else path
    candidates = directory.iterdir() if directory.is_dir() else [path]
    files = {file.name: file for file in candidates if _STORAGE_FILENAME.fullmatch(file.name)}
    if not files:
        raise MdsanError(f"{path} is not a bag: no .mcap, .db3 or .bag file was found")
    # A recorder that was stopped during compression leaves an incomplete copy beside the file.
    names = files.keys() - {f"{name}.zstd" for name in files}
    return [files[name] for name in sorted(names, key=make_natural_sort_key)]
