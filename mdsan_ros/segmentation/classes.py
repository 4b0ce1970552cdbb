"""Class names, and the palette that displays them."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

IGNORE_INDEX = 255  # label value that is excluded from losses and metrics
_HUE_COUNT = 8


@dataclass(frozen=True)
class Classes:
    """The classes of a model or dataset, indexed by class id. The fields are JSON keys."""

    names: Sequence[str]
    palette_rgb: Sequence[Sequence[int]]
    ignored: Sequence[int] = ()  # class ids that are treated as IGNORE_INDEX

    @classmethod
    def from_names(cls, names: Sequence[str], ignored: Sequence[int] = ()) -> "Classes":
        """Create classes with a generated palette, in which class 0 is black."""
        palette_rgb = [[0, 0, 0], *map(_generate_color_rgb, range(len(names) - 1))]
        return cls(list(names), palette_rgb, list(ignored))


def _generate_color_rgb(index: int) -> list[int]:
    """Cycle through eight hues. Each cycle shifts the hues and lowers the saturation."""
    cycle = index // _HUE_COUNT
    hue = (3 * index + 5 + cycle / 3) / _HUE_COUNT % 1
    saturation = 0.75 ** (cycle % 4)
    return [round(level) for level in colorsys.hsv_to_rgb(hue, saturation, 255)]
