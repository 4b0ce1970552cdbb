"""A reader of MCAP files, which may be truncated or have corrupt chunks."""

import heapq
import itertools
import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk

from mdsan_ros.io.bag import ros1
from mdsan_ros.io.bag.record import CORRUPTION_ERRORS, Record, to_absolute_topic
from mdsan_ros.timestamps import format_stamp

_logger = logging.getLogger(__name__)
_RECORD_HEADER_BYTES = 9  # opcode and length


class McapStorage:
    """An MCAP file of CDR or ROS 1 messages. A corrupt chunk is skipped with a warning.

    Without an index, messages are read in file order, up to the first corrupt record.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._type_names: dict[int, str] = {}
        self._channels: dict[int, Channel] = {}
        self._chunk_indexes: list[ChunkIndex] = []
        self.counts: Counter[tuple[str, str]] = Counter()
        self.is_truncated = False
        counts_by_channel = self._read_summary() or Counter(
            message.channel_id for message in self._scan_messages()
        )
        for channel_id, count in counts_by_channel.items():
            self.counts[self._get_topic_and_type(channel_id)] += count

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        messages = self._merge_chunks(topics) if self._chunk_indexes else self._scan_messages()
        for message in messages:
            topic, type_name = self._get_topic_and_type(message.channel_id)
            if topic in topics:
                is_ros1 = self._channels[message.channel_id].message_encoding == "ros1"
                data = ros1.convert_to_cdr(message.data, type_name) if is_ros1 else message.data
                yield Record(topic, type_name, message.log_time, data)

    def _get_topic_and_type(self, channel_id: int) -> tuple[str, str]:
        channel = self._channels[channel_id]
        return to_absolute_topic(channel.topic), self._type_names.get(channel.schema_id, "")

    def _read_summary(self) -> dict[int, int]:
        """Store the schemas and channels, and return the message counts by channel, if present."""
        with self._path.open("rb") as file, suppress(*CORRUPTION_ERRORS, OSError):
            summary = SeekingReader(file).get_summary()
            if summary and summary.statistics:
                for entry in (*summary.schemas.values(), *summary.channels.values()):
                    self._store_definition(entry)
                self._chunk_indexes = summary.chunk_indexes
                counts = summary.statistics.channel_message_counts
                return {channel_id: counts.get(channel_id, 0) for channel_id in summary.channels}
        return {}

    def _store_definition(self, entry: McapRecord) -> None:
        if isinstance(entry, Schema):
            self._type_names[entry.id] = ros1.to_ros2_type(entry.name)
        elif isinstance(entry, Channel):
            self._channels[entry.id] = entry

    def _merge_chunks(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of the chunks that contain `topics`, in order of receive time."""
        channel_ids = {key for key in self._channels if self._get_topic_and_type(key)[0] in topics}
        indexes = sorted(
            (
                index
                for index in self._chunk_indexes
                if not index.message_index_offsets or channel_ids & set(index.message_index_offsets)
            ),
            key=lambda index: index.message_start_time,
        )
        next_starts_ns = [*(index.message_start_time for index in indexes[1:]), math.inf]
        heap: list[tuple[int, int, Message]] = []
        sequence = itertools.count()
        with self._path.open("rb") as file:
            for index, next_start_ns in zip(indexes, next_starts_ns, strict=False):
                for entry in self._read_chunk(file, index):
                    if isinstance(entry, Message) and entry.channel_id in channel_ids:
                        heapq.heappush(heap, (entry.log_time, next(sequence), entry))
                while heap and heap[0][0] <= next_start_ns:
                    yield heapq.heappop(heap)[2]

    def _read_chunk(self, file: BinaryIO, index: ChunkIndex) -> list[McapRecord]:
        try:
            file.seek(index.chunk_start_offset + _RECORD_HEADER_BYTES)
            return breakup_chunk(Chunk.read(ReadDataStream(file)), validate_crc=True)
        except CORRUPTION_ERRORS:
            start, end = map(format_stamp, (index.message_start_time, index.message_end_time))
            _logger.warning("%s has a corrupt chunk: skipping %s to %s s", self._path, start, end)
            return []

    def _scan_messages(self) -> Iterator[Message]:
        try:
            with self._path.open("rb") as file:
                for entry in StreamReader(file, validate_crcs=True).records:
                    self._store_definition(entry)
                    if isinstance(entry, Message) and entry.channel_id in self._channels:
                        yield entry
        except CORRUPTION_ERRORS:
            self.is_truncated = True
