"""From a path or an array to a chain of levels, within the memory that there is."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from ..core.borders import replaced
from ..core.errors import UsageError
from ..core.frozen import replace
from ..core.options import Options
from ..core.stage import Box, box_shape
from ..engines import choose_engine
from ..engines.base import DeviceMemoryError
from ..formats.base import Source
from ..formats.views.base import View
from ..formats.views.cube import cube_axes
from ..formats.views.values import calibrated
from ..run.budget import MIB
from ..run.source import open_input
from ..system import machine
from ..system.threads import allow_threads
from .backend import Backend
from .blocks import BlockChain
from .chain import Chain, MemoryChain
from .grid import DEFAULT_BORDER, Grid
from .storage import LEAST_BLOCK_ROOM

LEAST_ROOM = 4 * MIB
"""What sampling block by block needs."""
SLAB_BYTES = 64 << 20
"""The most that is read or converted at a time."""


def open_data(data: Any, options: Options) -> Source:
    """The source for a path, an array on the host, or a CuPy array."""
    if options.cube:
        options = cube_axes(data, options)
    return open_input(data, replace(options, border=replaced(options.border, (DEFAULT_BORDER,), "ignore")))


def describe(source: Source, name: str, options: Options, mipmaps: bool) -> tuple[Grid, Source]:
    """What a source is as a texture, and the source of its values: calibrated, unless they are ids."""
    if source.image.slices:
        raise UsageError(
            f"The slices of {name} are unevenly spaced, and a texture's are even. Resample it first, with "
            "--scale 1, or give --spacing z=STEP to take them as even."
        )
    grid = Grid(source.image, name, options, mipmaps)
    if grid.labels or not any(band.is_calibrated for band in source.image.bands):
        return grid, source
    nodata = grid.nodata if grid.skip_nan else None
    source = calibrated(View(source, replace(source.image, nodata=nodata)))
    border = replaced(options.border, (nodata,), DEFAULT_BORDER)
    return Grid(source.image, name, replace(options, nodata=None, border=border), mipmaps), source


def choose_backend(options: Options, array: Any = None) -> Backend:
    """`auto` takes any usable GPU. `array` is the input, if that is on a GPU."""
    threads = options.threads or machine.usable_cores()
    device = options.device
    if array is not None:
        home = f"gpu:{array.device.id}"
        if device not in ("auto", "gpu", home):
            raise UsageError(
                f"The array is on {home}, so it cannot be sampled on {device}. Move it there first."
            )
        device = home
    engine, _ = choose_engine(device, None, options.memory)
    if engine.kind == "cpu":
        return Backend(threads)
    from .gpu import open_backend

    return open_backend(engine, threads, or_cpu=device == "auto")


def on_gpu(data: Any) -> Any | None:
    """The data as a CuPy array, if it is on a GPU."""
    if isinstance(data, np.ndarray) or not (
        hasattr(data, "__dlpack__") or hasattr(data, "__cuda_array_interface__")
    ):
        return None
    from ..engines.gpu.interop import as_cupy, on_device

    return as_cupy(data) if on_device(data) else None


def callers_stream(data: Any) -> contextlib.AbstractContextManager[object]:
    """Puts work on the stream that a torch tensor on the GPU is used on."""
    if not getattr(data, "is_cuda", False):
        return contextlib.nullcontext()
    from ..engines.gpu.interop import callers_stream

    return callers_stream(data)


def least_room(grid: Grid, source: Source, backend: Backend) -> int:
    """A cube map is never cut into blocks."""
    whole = grid.cube and backend.xp is np
    return source.memory + source.scratch + LEAST_ROOM + (_chain_bytes(grid) if whole else 0)


def ample_room(grid: Grid, source: Source, backend: Backend) -> int:
    """What, on top of `least_room`, lets a texture be loaded whole and at full speed."""
    slabs = min(4 * SLAB_BYTES, 2 * grid.level_bytes(0)) + MIB
    return slabs + (_chain_bytes(grid) if backend.xp is np and not grid.cube else 0)


def _chain_bytes(grid: Grid) -> int:
    return sum(map(grid.level_bytes, range(len(grid.sizes))))


def load(
    grid: Grid,
    source: Source,
    backend: Backend,
    room: int,
    *,
    resident: bool = False,
    sparse: bool = False,
    folder: str | None = None,
) -> Chain:
    """The chain, which closes the source once it has no more use for it. `room` is at least `least_room`.

    `resident`: the source is on the GPU. `sparse`: so few points will come that loading all does not pay.
    """
    spare = min(room - least_room(grid, source, backend), grid.level_bytes(0))
    threads = min(backend.threads, 1 + spare // 4 // source.scratch) if source.scratch else backend.threads
    room -= source.memory + source.scratch * threads
    with allow_threads(threads):
        source.prepare(folder)
    slab_bytes = min(SLAB_BYTES, max(MIB, room // 8))

    chain: Chain | None = None
    if backend.xp is np and (borrowed := _borrow(grid, source)) is not None:
        if _chain_bytes(grid) - grid.level_bytes(0) <= room:
            chain = MemoryChain(grid, backend, slab_bytes, borrowed)
    elif grid.cube or not sparse:
        with allow_threads(threads):
            chain = _read_whole(grid, source, backend, room, slab_bytes, resident)
    if chain is None:
        blocks = BlockChain(grid, backend, source, min(room, backend.free_memory() or room), folder)
        blocks.read_threads = threads
        return blocks
    source.close()
    return chain


def _read_whole(
    grid: Grid, source: Source, backend: Backend, room: int, slab_bytes: int, resident: bool
) -> Chain | None:
    if backend.xp is np:
        if _chain_bytes(grid) + MIB > room:
            return None
        chain = MemoryChain(grid, backend, min(slab_bytes, room - _chain_bytes(grid)))
        source.read(grid.image.whole, grid.as_image(chain.get(0, grid.whole())))
        return chain

    from .gpu.chains import upload

    most = min(max(slab_bytes, LEAST_BLOCK_ROOM), grid.level_bytes(0))
    staging = None if resident else backend.staging(most)

    def read(box: Box) -> Any:
        shape = (*box_shape(box), grid.lanes)
        if staging is None:
            voxels = backend.xp.empty(shape, grid.dtype)
        else:
            backend.wait()
            voxels = staging[: math.prod(shape) * grid.dtype.itemsize].view(grid.dtype).reshape(shape)
        source.read(grid.region(box), grid.as_image(voxels))
        return voxels

    try:
        return upload(grid, backend, slab_bytes, read)
    except DeviceMemoryError:
        if grid.cube or resident:
            raise
        return None


def _borrow(grid: Grid, source: Source) -> Any | None:
    """The caller's array as level 0, if the kernels can read it where it lies."""
    array = source.view(grid.image.whole)
    if not isinstance(array, np.ndarray) or array.dtype != grid.image.dtype or not array.flags.aligned:
        return None
    return grid.as_voxels(array)
