"""Search a full frame a few tiles at a time, on worker threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Generic, TypeVar

from mdsan_ros.detection.detections import Detections
from mdsan_ros.geometry.arrays import Array

TileT = TypeVar("TileT")

_VGA_PIXEL_COUNT = 640 * 480
_PERIOD_EXPONENT = 0.39  # the period grows with the pixel count, to bound the processor load
_FULL_SEARCH_GAP_S = 1.0  # a longer gap between frames triggers a full-frame search


class TileScheduler(Generic[TileT]):
    """Distributes tiles over frames, round robin, so that a 640×480 image takes `vga_period_s`.

    A frame's tiles run while the caller tracks and estimates. The next frame collects them.
    `max_tiles_per_frame` keeps one slow frame from making the next one slower.
    """

    def __init__(
        self,
        generate_tiles: Callable[[int, int], Sequence[TileT]],
        vga_period_s: float,
        max_tiles_per_frame: int,
        executor: Executor,
    ) -> None:
        self._generate_tiles, self._vga_period_s = generate_tiles, vga_period_s
        self._max_tiles_per_frame, self._executor = max_tiles_per_frame, executor
        self._pending: list[Future[Detections]] = []
        self.reset()

    def reset(self) -> None:
        wait(self._pending)
        self._shape: tuple[int, ...] = ()
        self._tiles: Sequence[TileT] = ()
        self._position = 0.0  # in tiles, fractional
        self._pending = []
        self._previous_frame_restarted = False

    def submit_tiles(
        self, image: Array, elapsed_s: float, search_tile: Callable[[Array, TileT], Detections]
    ) -> bool:
        """Start `search_tile` on the tiles that are due `elapsed_s` after the previous frame.

        Returns:
            Whether all tiles were started, as on the first frame, after a size change and after a
            long gap. The caller should then collect them at once.
        """
        # On a slow computer a full search causes the next gap, which must not trigger another.
        follows_gap = elapsed_s > _FULL_SEARCH_GAP_S and not self._previous_frame_restarted
        restart = self._previous_frame_restarted = image.shape != self._shape or follows_gap
        if restart:
            self._shape, self._position = image.shape, 0.0
            self._tiles = self._generate_tiles(image.shape[1], image.shape[0])
        tiles = self._tiles if restart else self._pop_due_tiles(elapsed_s)
        if tiles and not restart:
            image = image.copy()  # the caller may reuse its memory before the tiles run
        self._pending = [self._executor.submit(search_tile, image, tile) for tile in tiles]
        return restart

    def collect_detections(self) -> Detections:
        """Wait for the submitted tiles, and return their detections."""
        futures, self._pending = self._pending, []
        return Detections.concatenate(future.result() for future in futures)

    def _pop_due_tiles(self, elapsed_s: float) -> list[TileT]:
        relative_area = max(1.0, self._shape[0] * self._shape[1] / _VGA_PIXEL_COUNT)
        period_s = self._vga_period_s * relative_area**_PERIOD_EXPONENT
        start, tile_count = int(self._position), len(self._tiles)
        self._position += min(
            tile_count * elapsed_s / period_s, tile_count, self._max_tiles_per_frame
        )
        return [self._tiles[index % tile_count] for index in range(start, int(self._position))]
