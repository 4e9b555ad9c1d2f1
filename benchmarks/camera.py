"""A TIFF volume that compresses as a microscope's does, and checks of the pyramids made from it."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from .harness import check_close, cores

SIDE = 2048
PLANE_BYTES = 2 * SIDE * SIDE
_OFFSET, _BACKGROUND, _PEAK, _READ_VARIANCE = 100, 20, 1500, 4


def plane(z: int) -> NDArray[np.uint16]:
    """Bright spots that drift with depth over a dim background, with shot noise, read noise and an offset."""
    at = np.arange(SIDE, dtype="float32")
    down, across = (np.sin(at / period + z / drift).clip(0) ** 3 for period, drift in ((53, 71), (89, -37)))
    photons = _BACKGROUND + _PEAK * down[:, None] * across
    noise = np.random.default_rng(z).standard_normal(photons.shape, "float32")
    return (_OFFSET + photons + noise * np.sqrt(photons + _READ_VARIANCE)).astype("uint16")


def depth_of(gib: float) -> int:
    """The planes in about so many GiB: an even number, as `check_zarr` needs."""
    return 2 * round(gib * 2**30 / PLANE_BYTES / 2)


def save(path: Path, depth: int) -> Path:
    def planes() -> Iterator[NDArray[np.uint16]]:
        with ThreadPoolExecutor(cores()) as pool:
            for first in range(0, depth, 64):
                yield from pool.map(plane, range(first, min(first + 64, depth)))

    shape = depth, SIDE, SIDE
    tifffile.imwrite(path, planes(), shape=shape, dtype="uint16", photometric="minisblack", bigtiff=True)
    return path


def check_zarr(name: str, path: Path, tolerance: float = 0.5) -> int:
    """Judge the last planes of levels 0 and 1 as tensorstore reads them. Returns the size on disk."""
    import tensorstore

    base, half = (
        tensorstore.open({"driver": "zarr3", "kvstore": f"file://{path}/{level}/"}).result()
        for level in (0, 1)
    )
    depth = base.shape[0]
    planes = np.stack([plane(depth - 2), plane(depth - 1)])
    check_close(f"{name}: level 0", base[depth - 2 :].read().result(), planes)
    mean = planes.reshape(2, SIDE // 2, 2, SIDE // 2, 2).mean(axis=(0, 2, 4))
    check_close(f"{name}: level 1", half[depth // 2 - 1].read().result(), mean, tolerance)
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
