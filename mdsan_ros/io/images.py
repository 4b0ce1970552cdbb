"""Find, match and read image files."""

import io
import logging
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from mdsan_ros.errors import FrameError, MdsanError
from mdsan_ros.geometry.arrays import Array
from mdsan_ros.messages.auto_gain import AutoGain
from mdsan_ros.messages.image_codec import read_encoded_size
from mdsan_ros.segmentation.classes import IGNORE_INDEX
from mdsan_ros.segmentation.thermal_normalization import to_single_channel

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pnm"),
}

_logger = logging.getLogger(__name__)
_MAX_REPORTED_FILES = 5


def find_images(directory: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the sorted, non-hidden files with one of `suffixes`, searching recursively."""
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    )
    if not paths:
        raise MdsanError(f"there are no images in {directory}")
    return paths


def report_other_files(directory: Path, used_paths: Iterable[Path]) -> None:
    """Log the non-hidden files below `directory` that are not among `used_paths`."""
    other_paths = filter(Path.is_file, set(directory.rglob("[!.]*")).difference(used_paths))
    if names := sorted(path.relative_to(directory).as_posix() for path in other_paths):
        examples = ", ".join(names[:_MAX_REPORTED_FILES])
        _logger.warning(
            "ignoring %d other file(s) in %s, such as %s", len(names), directory, examples
        )


def make_natural_sort_key(name: str) -> list[str]:
    """Return a key that compares digit sequences by value, so that 2 sorts before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def index_images_by_name(directory: Path) -> dict[str, Path]:
    """Map each image's lowercase relative path, without suffix, to its path, in natural order."""
    paths: dict[str, Path] = {}
    for path in find_images(directory):
        name = path.relative_to(directory).with_suffix("").as_posix().lower()
        if paths.setdefault(name, path) != path:
            raise MdsanError(f"{paths[name]} and {path} have the same name: remove one")
    return {name: paths[name] for name in sorted(paths, key=make_natural_sort_key)}


class FilenameMatcher:
    """Find the image in `directory` that corresponds to each of `query_names`.

    Equal names match. If the names on each side differ only in their digits, then equal numbers
    also match: `eo-001` matches `thermal-001`, but among day and night images `1D` is not `1N`.
    """

    def __init__(self, directory: Path, query_names: Iterable[str]) -> None:
        self._paths_by_name = index_images_by_name(directory)
        self._paths_by_numbers: dict[tuple[int, ...], Path] = {}
        if _differ_only_in_digits(self._paths_by_name) and _differ_only_in_digits(query_names):
            self._paths_by_numbers = {
                numbers: path
                for name, path in self._paths_by_name.items()
                if (numbers := _extract_numbers(name))
            }

    def find_match(self, name: str) -> Path | None:
        """Return the image for a relative path without suffix, or None if there is none."""
        exact_match = self._paths_by_name.get(name.lower())
        return exact_match or self._paths_by_numbers.get(_extract_numbers(name))


def _differ_only_in_digits(names: Iterable[str]) -> bool:
    return len({re.sub(r"\d+", "", name.lower()) for name in names}) <= 1


def _extract_numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", name)))


def read_image(path: Path) -> Array:
    """Decode an image file to (height, width, 3) uint8 BGR. Deeper samples are scaled."""
    return convert_to_bgr(read_samples(path), AutoGain(), stamp_ns=0)


def read_samples(path: Path) -> Array:
    """Decode an image file at its bit depth, to shape (height, width) or BGR (height, width, 3)."""
    # Unlike IMREAD_UNCHANGED, these flags apply the EXIF orientation.
    return _decode_file(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)


def convert_to_bgr(samples: Array, auto_gain: AutoGain, stamp_ns: int) -> Array:
    """Convert mono or BGR samples of any depth to uint8 BGR, as for an image message."""
    is_mono = samples.ndim == 2
    if samples.dtype != np.uint8:
        samples = auto_gain.convert_to_uint8(stamp_ns, samples, is_mono)
    return cv2.cvtColor(samples, cv2.COLOR_GRAY2BGR) if is_mono else samples


def _decode_file(path: Path, flags: int) -> Array:
    image = cv2.imdecode(np.frombuffer(_read_validated_bytes(path), np.uint8), flags)
    if image is None:
        raise MdsanError(f"{path}: the image is corrupt or truncated")
    return image


def read_thermal(path: Path) -> Array:
    """Decode a thermal image file to shape (height, width), at the file's bit depth."""
    image = read_samples(path)
    # MFNet stores thermal in a PNG's alpha channel. A constant channel is ordinary opacity.
    if image.ndim == 3 and path.suffix.lower() == ".png":
        alpha = _decode_file(path, cv2.IMREAD_UNCHANGED)[..., 3:]
        if alpha.size and np.ptp(alpha):
            return np.ascontiguousarray(alpha[..., 0])
    return to_single_channel(image)


def read_labels(path: Path, class_count: int) -> Array:
    """Return (height, width) uint8 class ids from a PNG's gray values or palette indices."""
    try:
        # OpenCV would convert palette indices to colors.
        class_ids = np.asarray(PngImageFile(io.BytesIO(_read_validated_bytes(path))))
    except (SyntaxError, OSError):
        raise MdsanError(f"{path}: labels must be a complete PNG file") from None
    if class_ids.ndim == 3:
        if (class_ids[..., :3] != class_ids[..., :1]).any():
            raise MdsanError(
                f"{path} contains colors: labels must be class ids, as gray values or palette "
                "indices"
            )
        class_ids = class_ids[..., 0]
    max_id = class_ids.max(initial=0, where=class_ids != IGNORE_INDEX)
    if max_id >= class_count:
        raise MdsanError(
            f"{path} contains class id {max_id}, but there are {class_count} classes: to train "
            "on other classes, list them in classes.txt"
        )
    return class_ids.astype(np.uint8)


def _read_validated_bytes(path: Path) -> bytes:
    """Read an image file, rejecting an invalid header or an excessive size before decoding."""
    data = path.read_bytes()
    try:
        read_encoded_size(data)
    except FrameError as error:
        raise MdsanError(f"{path}: {error}") from None
    return data
