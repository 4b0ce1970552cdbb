"""Readers for labeled RGB-thermal datasets: CART, MVSeg, MFNet and plain directories."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mdsan_ros.datasets.splits import read_list_lines, read_split
from mdsan_ros.errors import MdsanError
from mdsan_ros.io.images import (
    find_images,
    index_images_by_name,
    read_image,
    read_labels,
    read_thermal,
)
from mdsan_ros.segmentation.classes import IGNORE_INDEX, Classes
from mdsan_ros.segmentation.resizing import format_image_size

MFNET_CLASSES = Classes.from_names(
    [
        *("unlabelled", "car", "person", "bike", "curve", "car stop", "guardrail"),
        *("colour cone", "bump"),
    ]
)
CART_CLASSES = Classes.from_names(
    [
        *("unknown", "background", "bare ground", "rocky terrain", "structures", "road"),
        *("shrubs", "trees", "sky", "water", "vehicles", "person"),
    ],
    ignored=(0, 1),
)
MVSEG_CLASSES = Classes.from_names(
    [
        *("background", "car", "bus", "motorcycle", "bicycle", "pedestrian", "motorcyclist"),
        *("bicyclist", "cart", "bench", "umbrella", "box", "pole", "street lamp", "traffic light"),
        *("traffic sign", "car stop", "colour cone", "sky", "road", "sidewalk", "curb"),
        *("vegetation", "terrain", "building", "ground"),
    ]
)

_SPLITS = ("train", "val", "test")
_SPLIT_FILE_PREFIXES = ("thermal8_", "thermal16_", "rgb_", "")  # a later one takes precedence
_MVSEG_REFERENCE_OFFSETS = (3, 6, 9)  # frames before the labeled one


class ImagePair(NamedTuple):
    rgb: Path
    thermal: Path


@dataclass(frozen=True)
class RgbtSample:
    images: ImagePair
    labels: Path
    references: tuple[ImagePair, ...] = ()  # of a video: the frames at REFERENCE_AGES_S

    def validate(self, class_count: int) -> None:
        """Raise MdsanError if a file is unreadable, or the labels' ids or size are invalid."""
        read_thermal(self.images.thermal)
        labels, bgr = read_labels(self.labels, class_count), read_image(self.images.rgb)
        if labels.shape != bgr.shape[:2]:
            raise MdsanError(
                f"{self.labels} is {format_image_size(labels)}, "
                f"but {self.images.rgb} is {format_image_size(bgr)}"
            )


@dataclass(frozen=True)
class RgbtDataset:
    classes: Classes | None  # None for a plain directory without classes.txt
    splits: dict[str, list[RgbtSample]]  # always has "train"; may have "val" and "test"


# Samples by the name under which split files list them: an image's, or a video's.
_SampleGroups = dict[str, list[RgbtSample]]


def read_rgbt_dataset(directory: Path) -> RgbtDataset:
    """Detect the dataset's layout, and list its samples without reading any image.

    Without a training split file, every sample that no other split lists is for training.
    """
    read_groups, classes = _detect_layout(directory)
    groups = read_groups(directory)
    paths = {
        path.name.lower(): path for path in [*directory.glob("splits/*"), *directory.iterdir()]
    }
    split_paths = {
        split: path
        for split in _SPLITS
        for prefix in _SPLIT_FILE_PREFIXES
        if (path := paths.get(f"{prefix}{split}.txt"))
    }
    splits = {
        split: [sample for group in read_split(path, groups) for sample in group]
        for split, path in split_paths.items()
    }
    if "train" not in splits:
        held_out = {sample for samples in splits.values() for sample in samples}
        splits["train"] = [
            sample for group in groups.values() for sample in group if sample not in held_out
        ]
    if "classes.txt" in paths:
        classes = _read_classes(paths["classes.txt"])
    return RgbtDataset(classes, splits)


def _detect_layout(directory: Path) -> tuple[Callable[[Path], _SampleGroups], Classes | None]:
    """Return the layout's reader and its classes."""
    layouts_by_subdirectory = {
        "annotations": (_read_cart, CART_CLASSES),
        "data": (_read_mvseg, MVSEG_CLASSES),
        "rgb": (_read_plain, None),
        "images": (_read_mfnet, MFNET_CLASSES),
    }
    for subdirectory, layout in layouts_by_subdirectory.items():
        if (directory / subdirectory).is_dir():
            return layout
    raise MdsanError(
        f"{directory} is not a CART, MVSeg or MFNet dataset, and has no rgb/, thermal/ and "
        "labels/ directories"
    )


def _read_plain(directory: Path) -> _SampleGroups:
    rgb, thermal = (index_images_by_name(directory / name) for name in ("rgb", "thermal"))
    groups = {}
    for name, path in index_images_by_name(directory / "labels").items():
        images = ImagePair(_find_match(rgb, name, path), _find_match(thermal, name, path))
        groups[name] = [RgbtSample(images, path)]
    return groups


def _read_mfnet(directory: Path) -> _SampleGroups:
    image_paths = index_images_by_name(directory / "images")
    groups = {}
    for name, path in index_images_by_name(directory / "labels").items():
        image_path = _find_match(image_paths, name, path)  # its fourth channel is thermal
        groups[name] = [RgbtSample(ImagePair(image_path, image_path), path)]
    return groups


def _read_cart(directory: Path) -> _SampleGroups:
    thermal_name = "thermal16" if (directory / "thermal16").is_dir() else "thermal8"
    rgb, thermal = (index_images_by_name(directory / name) for name in ("color", thermal_name))
    groups = {}
    for name, path in index_images_by_name(directory / "annotations").items():
        flight, _, number = name.rpartition("_mask-")
        images = ImagePair(
            _find_match(rgb, f"{flight}_eo-{number}", path),
            _find_match(thermal, f"{flight}_thermal-{number}", path),
        )
        groups[name] = [RgbtSample(images, path)]
    return groups


def _read_mvseg(directory: Path) -> _SampleGroups:
    video_directories = sorted(path.parent for path in directory.glob("data/*/label"))
    return {path.name: _read_mvseg_video(path) for path in video_directories}


def _read_mvseg_video(directory: Path) -> list[RgbtSample]:
    """The labeled frame replaces any reference frame that is missing."""
    rgb, thermal = (index_images_by_name(directory / name) for name in ("visible", "infrared"))
    samples = []
    for path in find_images(directory / "label"):
        if not (match := re.fullmatch(r"(.*)(\d{4})l", path.stem.lower())):
            raise MdsanError(f"{path}: the name of an MVSeg label must end in four digits and 'l'")
        prefix, number = match[1], int(match[2])
        images = ImagePair(
            _find_match(rgb, f"{prefix}{number:04d}v", path),
            _find_match(thermal, f"{prefix}{number:04d}i", path),
        )
        references = []
        for offset in _MVSEG_REFERENCE_OFFSETS:
            stem = f"{prefix}{number - offset:04d}"
            exists = f"{stem}v" in rgb and f"{stem}i" in thermal
            references.append(ImagePair(rgb[f"{stem}v"], thermal[f"{stem}i"]) if exists else images)
        samples.append(RgbtSample(images, path, tuple(references)))
    return samples


def _find_match(image_paths: Mapping[str, Path], name: str, label_path: Path) -> Path:
    if name not in image_paths:
        directory = next(iter(image_paths.values())).parent
        raise MdsanError(f"{label_path} has no matching image named '{name}' in {directory}")
    return image_paths[name]


def _read_classes(path: Path) -> Classes:
    names = [line for _, line in read_list_lines(path)]
    if not 2 <= len(set(names)) == len(names) <= IGNORE_INDEX:
        raise MdsanError(
            f"{path} lists {len(names)} names, {len(set(names))} of them distinct, but must list "
            f"2 to {IGNORE_INDEX} distinct names, one per line"
        )
    return Classes.from_names(names)
