"""Large TIFF volumes that are quick to make, and checks that sample what was made of them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from .harness import PYRAMID, Report, Timing, check_close, cores, time_process

MIB, GIB = 1 << 20, 1 << 30
TILE = 256
_PERIOD = 67
"""The number of different planes. A prime, so that a misplaced block shows, and more than a chunk holds."""


class Volume:
    """Smooth shapes under noise, as from a microscope: zstd about halves it as uint16."""

    def __init__(self, nbytes: int, dtype: str, side: int = 2048) -> None:
        self.dtype, self.nbytes = np.dtype(dtype), nbytes
        self.shape = (nbytes // (side * side * self.dtype.itemsize), side, side)
        wave = np.sin(np.arange(side, dtype="float32") / 90)
        smooth = 1500 + 400 * wave[:, None] * wave

        def plane(seed: int) -> NDArray[Any]:
            noise = np.random.default_rng(seed).standard_normal((side, side), "float32")
            return np.asarray(smooth + 25 * noise + seed, dtype)

        with ThreadPoolExecutor(cores()) as pool:
            self._planes = np.stack(list(pool.map(plane, range(_PERIOD))))

    def __str__(self) -> str:
        size = f"{self.nbytes / GIB:g} GiB" if self.nbytes >= GIB else f"{self.nbytes // MIB} MiB"
        return f"{size} {self.dtype}"

    def read(self, z: range, y: slice = slice(None), x: slice = slice(None)) -> NDArray[Any]:
        return self._planes[:, y, x][np.array(z) % _PERIOD]

    def save(self, path: Path) -> Path:
        """As an uncompressed TIFF."""
        planes = (self._planes[z % _PERIOD] for z in range(self.shape[0]))
        tifffile.imwrite(path, planes, **self._layout())
        return path

    def save_tiles(self, path: Path) -> Path:
        """As a TIFF of zstd tiles."""
        from imagecodecs import zstd_encode

        count = self.shape[1] // TILE

        def encode(plane: NDArray[Any]) -> list[bytes]:
            tiles = plane.reshape(count, TILE, count, TILE).swapaxes(1, 2).reshape(-1, TILE, TILE)
            return [bytes(zstd_encode(np.ascontiguousarray(tile), 1)) for tile in tiles]

        with ThreadPoolExecutor(cores()) as pool:
            planes = list(pool.map(encode, self._planes))
        tiles = (tile for z in range(self.shape[0]) for tile in planes[z % _PERIOD])
        tifffile.imwrite(path, tiles, tile=(TILE, TILE), compression="zstd", **self._layout())
        return path

    def _layout(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self.dtype, "photometric": "minisblack", "bigtiff": True}

    def check_plane(self, what: str, level: int, z: int, found: Any, steps: float = 0.5) -> None:
        """Compare one plane of a level with the mean of the voxels that it covers."""
        factor, side = 2**level, self.shape[1] >> level
        cells = self.read(range(z * factor, (z + 1) * factor)).mean(axis=0, dtype="float64")
        mean = cells.reshape(side, factor, side, factor).mean(axis=(1, 3))
        tolerance = 0 if not level else 0.02 if self.dtype.kind == "f" else steps
        check_close(f"{what}: level {level}, plane {z}", found, mean, tolerance)

    def samples(self, first: int = 0) -> list[tuple[int, int]]:
        """Levels and planes that are worth a look."""
        depth = self.shape[0]
        return [(0, depth // 3), (1, depth // 2 - 1), (3, depth // 16)][first:]

    def check_stacks(self, what: str, folder: Path, first: int = 0, steps: float = 0.5) -> None:
        for level, z in self.samples(first):
            self.check_plane(what, level, z, tifffile.imread(folder / f"level_{level}.tif", key=z), steps)


def delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Bring an input to disk, so that writing it back does not slow what is timed."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def time_making(result: Path, command: Sequence[str | Path], repeat: int = 2) -> Timing:
    """Time a whole process. What its last run made is left for a check."""
    return time_process(command, repeat, before=lambda: delete(result))


def time_making_in_turn(result: Path, commands: Sequence[Sequence[str | Path]], repeat: int) -> list[Timing]:
    """The same for several commands in turns, so that a machine whose speed drifts treats them alike."""
    rounds = [[time_making(result, command, 1) for command in commands] for _ in range(repeat)]
    return [Timing.joined(runs) for runs in zip(*rounds, strict=True)]


def time_job(words: str, source: Path, result: Path, repeat: int = 2) -> Timing:
    return time_making(result, [*PYRAMID, *words.split(), source, "-o", result], repeat)


def engines(report: Report) -> list[str]:
    """The kinds of engine that work here."""
    from pyramid_cli.engines import gpu

    if obstacle := gpu.driver.obstacle():
        report.peers[f"the GPU engine ({obstacle.cause})"] = None
        return ["cpu"]
    return ["cpu", "gpu"]


def peak_mib(timing: Timing) -> float:
    return (timing.peak_bytes or 0) / MIB
