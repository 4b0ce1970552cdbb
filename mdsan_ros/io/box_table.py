"""External detections from a CSV file with the columns of replay's `detections.csv`."""

import logging
from pathlib import Path
from typing import NoReturn

import numpy as np

from mdsan_ros.detection.detections import Detections
from mdsan_ros.errors import MdsanError
from mdsan_ros.io.table_reader import Row, read_rows
from mdsan_ros.sync.frame_synchronizer import STAMP_TOLERANCE_NS
from mdsan_ros.timestamps import SECOND_NS, format_stamp, to_seconds

_logger = logging.getLogger(__name__)
_REQUIRED_COLUMNS = ("stamp", "center_x", "center_y", "width", "height")
_NO_TRACK_ID = "-1"  # the MOTChallenge convention
_ROW_DTYPE = np.dtype(
    [("stamp_s", float), ("track_id", float), ("box", float, 4), ("score", float), ("line", int)]
)
_ROUNDED_STAMPS = "every stamp is rounded to seconds: save the stamps with at least 3 decimals"


class BoxTable:
    """Detections by stamp. Track ids are used only if every row has one."""

    def __init__(self, path: Path) -> None:
        rows = np.array([_parse_row(row) for row in read_rows(path, _REQUIRED_COLUMNS)], _ROW_DTYPE)
        if not len(rows):
            raise MdsanError(f"{path} has no boxes")
        rows = rows[np.argsort(rows["stamp_s"], kind="stable")]
        track_ids = rows["track_id"].astype(int) if (rows["track_id"] >= 0).all() else None
        self.path = path
        self._line_numbers = rows["line"]
        self._stamps_s = rows["stamp_s"].copy()  # contiguous, or each search would copy it
        self._detections = Detections(rows["box"], rows["score"], track_ids)
        self._is_matched = np.zeros(len(rows), bool)
        self._may_be_rounded = not (self._stamps_s % 1).any() and 0 in np.diff(self._stamps_s)
        if (rows["box"] <= 1).all():
            self._reject(0, "every coordinate is from 0 to 1, but boxes must be in pixels")
        self._check_unique_ids()

    @property
    def has_matched(self) -> bool:
        """Whether any query has returned a box."""
        return bool(self._is_matched.any())

    def get_detections(self, stamp_ns: int) -> Detections:
        """Return the rows whose stamps are within `STAMP_TOLERANCE_NS` of `stamp_ns`."""
        if self._may_be_rounded and (stamp_ns + STAMP_TOLERANCE_NS) % SECOND_NS > SECOND_NS // 100:
            self._reject(0, f"an image is at {format_stamp(stamp_ns)} s, but {_ROUNDED_STAMPS}")
        min_stamp_s = to_seconds(stamp_ns - STAMP_TOLERANCE_NS)
        max_stamp_s = to_seconds(stamp_ns + STAMP_TOLERANCE_NS)
        start, stop = np.searchsorted(self._stamps_s, [min_stamp_s, max_stamp_s])
        self._is_matched[start:stop] = True
        return self._detections[start:stop]

    def check_image_size(self, width: int, height: int) -> None:
        """Raise MdsanError if no box has its center inside an image of this size."""
        centers_px = self._detections.boxes[:, :2]
        if not ((centers_px >= 0) & (centers_px < (width, height))).all(axis=1).any():
            x, y = centers_px[0]
            self._reject(
                0, f"the center ({x:g}, {y:g}) is outside the {width}×{height} image, as all are"
            )

    def report_unmatched_rows(self) -> None:
        """Raise if no query has matched a row. Warn of unmatched rows between matched ones."""
        tolerance = f"within {STAMP_TOLERANCE_NS / 1e6:g} ms of an image's stamp"
        if not self.has_matched:
            raise MdsanError(f"no stamp in {self.path} is {tolerance}")
        first, last = np.flatnonzero(self._is_matched)[[0, -1]]
        line_numbers = self._line_numbers[first:last][~self._is_matched[first:last]]
        if len(line_numbers):
            message = "%s, line %d: the stamp is not %s; %d such row(s) were ignored"
            _logger.warning(message, self.path, line_numbers[0], tolerance, len(line_numbers))

    def _check_unique_ids(self) -> None:
        if (track_ids := self._detections.track_ids) is None:
            return
        order = np.argsort(track_ids, kind="stable")
        is_same_frame = np.diff(self._stamps_s[order]) < to_seconds(STAMP_TOLERANCE_NS)
        for index in np.flatnonzero(is_same_frame & (np.diff(track_ids[order]) == 0))[:1]:
            first, second = order[index : index + 2]
            self._reject(
                second,
                f"track_id {track_ids[second]} already has a box at this stamp, on line "
                f"{self._line_numbers[first]}" + f"; {_ROUNDED_STAMPS}" * self._may_be_rounded,
            )

    def _reject(self, row_index: int, reason: str) -> NoReturn:
        raise MdsanError(f"{self.path}, line {self._line_numbers[row_index]}: {reason}")


def _parse_row(row: Row) -> tuple[float, int, list[float], float, int]:
    stamp_s = row.parse_float("stamp")
    track_id = row.parse_int("track_id", default=_NO_TRACK_ID)
    center = [row.parse_float("center_x"), row.parse_float("center_y")]
    size = [row.parse_positive("width"), row.parse_positive("height")]
    return stamp_s, track_id, center + size, row.parse_float("score", default="1"), row.line_number
