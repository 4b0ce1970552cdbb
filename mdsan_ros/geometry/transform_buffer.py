"""A tree of rigid transforms over time, with the method names of tf2's Buffer.

Unlike tf2, it needs no ROS, and it does not interpolate across a gap of arbitrary length.
"""

import numpy as np

from mdsan_ros.errors import FrameError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.geometry.transform_history import (
    CACHE_DURATION_NS,
    StampedTransform,
    TransformHistory,
    pose_to_matrix,
)

_EVICTION_FRAME_COUNT = 256


def normalize_frame_id(frame_id: str) -> str:
    """Remove whitespace, and the leading slash that ROS 1 allowed."""
    return frame_id.strip().lstrip("/")


class TransformBuffer:
    """Stores static and time-varying transforms, and chains them between any two frames."""

    def __init__(self) -> None:
        self.edges: dict[str, TransformHistory] = {}  # by child frame

    def set_transform(self, transform: StampedTransform) -> None:
        edge = self.edges.get(transform.child_frame)
        if edge is None or edge.parent_frame != transform.parent_frame or edge.is_static:
            self._evict_stale_frames(transform.stamp_ns)
            edge = TransformHistory(transform.parent_frame, transform.child_frame)
            self.edges[transform.child_frame] = edge
        edge.insert(transform)

    def set_transform_static(self, transform: StampedTransform) -> None:
        if transform.is_valid():
            self.edges[transform.child_frame] = TransformHistory(
                transform.parent_frame,
                transform.child_frame,
                static_matrix=pose_to_matrix(transform.values),
                has_translation=True,
            )

    def lookup_transform(
        self, target_frame: str, source_frame: str, stamp_ns: int, max_gap_ns: int
    ) -> Array:
        """Return `target_from_source` (4, 4) at `stamp_ns`. Raises FrameError if unavailable."""
        target_edges, source_edges = self.find_path(target_frame, source_frame)
        matrix: Array = np.eye(4)
        for edge in source_edges:
            matrix = edge.interpolate_transform(stamp_ns, max_gap_ns) @ matrix
        for edge in reversed(target_edges):
            matrix = np.linalg.solve(edge.interpolate_transform(stamp_ns, max_gap_ns), matrix)
        return matrix

    def lookup_latest_transform(
        self, target_frame: str, source_frame: str, max_stamp_ns: int, max_gap_ns: int
    ) -> Array:
        """Return `target_from_source` at the latest common time, up to `max_stamp_ns`."""
        target_edges, source_edges = self.find_path(target_frame, source_frame)
        latest_ns = [edge.stamps_ns[-1] for edge in target_edges + source_edges if edge.stamps_ns]
        stamp_ns = min([max_stamp_ns, *latest_ns])
        return self.lookup_transform(target_frame, source_frame, stamp_ns, max_gap_ns)

    def get_parent_chain(self, frame: str) -> list[str]:
        """Return the frame, its parent, and so on to the root. A cycle ends the chain."""
        chain = [frame]
        while (edge := self.edges.get(chain[-1])) and edge.parent_frame not in chain:
            chain.append(edge.parent_frame)
        return chain

    def find_path(
        self, target_frame: str, source_frame: str
    ) -> tuple[list[TransformHistory], list[TransformHistory]]:
        """Return the edges from each of the two frames up to their lowest common ancestor."""
        target_chain = self.get_parent_chain(target_frame)
        source_chain = self.get_parent_chain(source_frame)
        if target_chain[-1] != source_chain[-1]:
            raise FrameError(f"TF has no transform from '{target_frame}' to '{source_frame}'")
        return (
            [self.edges[frame] for frame in target_chain if frame not in source_chain],
            [self.edges[frame] for frame in source_chain if frame not in target_chain],
        )

    def _evict_stale_frames(self, stamp_ns: int) -> None:
        """Bound the memory when another node publishes a new frame for each tracked object."""
        if len(self.edges) < _EVICTION_FRAME_COUNT:
            return
        parent_frames = {edge.parent_frame for edge in self.edges.values()}
        for frame, edge in list(self.edges.items()):
            is_stale = edge.stamps_ns and edge.stamps_ns[-1] < stamp_ns - CACHE_DURATION_NS
            if is_stale and frame not in parent_frames:
                del self.edges[frame]
