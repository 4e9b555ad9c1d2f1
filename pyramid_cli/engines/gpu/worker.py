"""One thread's stream, pinned buffer, device memory and textures."""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import PyramidError
from ...core.packing import Packed
from ...core.plan import Block
from ...core.stage import Box, box_shape
from ..base import IntakeError, Output, Pending, ReadBox, Worker
from . import codecs, textures
from .arguments import DeviceBlock
from .compiler import start
from .cuda import bind, check, cu, device_name
from .dispatch import Dispatch
from .launch import Launch
from .textures import TextureBlock

_PAGE = 1 << 16
"""A multiple of any system's, so that no page is pinned twice."""
_SLAB_BYTES = 4 << 20
_STAGING_BYTES = 1 << 20
_KEPT_TEXTURES = 6
_KEPT_TABLE_BYTES = 16 << 20


def open_device(index: int) -> str:
    bind(index)
    return device_name(index)


def free_memory(index: int) -> int:
    bind(index)
    return int(check(cu.cuMemGetInfo())[0])


def _pinned(nbytes: int) -> NDArray[np.uint8]:
    """NumPy asks for huge pages, which are pinned several times as fast as the driver's own."""
    memory = np.empty(nbytes + 2 * _PAGE, np.uint8)
    memory = memory[-memory.ctypes.data % _PAGE :][: nbytes + -nbytes % _PAGE]
    memory[::4096] = 0  # Else the pages would be made under the driver's lock.
    check(cu.cuMemHostRegister(memory.ctypes.data, memory.size, 0))
    return memory


class _Tables:
    """The tables used last, which all workers share."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, NDArray[Any]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            else:
                self._kept[key] = np.ascontiguousarray(make())
                self._bytes += self._kept[key].nbytes
            table = self._kept[key]
            while self._bytes > _KEPT_TABLE_BYTES:
                self._bytes -= self._kept.popitem(last=False)[1].nbytes
            return table


_tables = _Tables()


class GpuWorker(Worker):
    def __init__(self, index: int) -> None:
        self._index = index
        bind(index)
        self._stream = check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        flags = cu.CUevent_flags
        sleeping = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        self._event, *self._slab_events = (check(cu.cuEventCreate(sleeping)) for _ in range(3))
        self._pinned: NDArray[np.uint8] | None = None
        self._staging, self._staged = np.empty(0, np.uint8), 0
        self._buffers: list[tuple[int, int]] = []
        """Address and size. Blocks ask for the same buffers in the same order, so each is reused."""
        self._taken = 0
        self._textures: OrderedDict[Hashable, TextureBlock] = OrderedDict()

    def reserve(self, nbytes: int) -> NDArray[np.uint8]:
        bind(self._index)
        self._unpin()
        self._pinned = memory = _pinned(_STAGING_BYTES + nbytes)
        self._staging = memory[:_STAGING_BYTES]
        return memory[_STAGING_BYTES:]

    def run_block(self, block: Block, data: Any, pending: Pending | None, outputs: Sequence[Output]) -> None:
        bind(self._index)
        self._taken = self._staged = 0
        source = DeviceBlock.new(self, block.source, len(data), data.shape[4], data.itemsize)
        with self._waiting():
            if pending is None:
                check(cu.cuMemcpyHtoDAsync(source.address, data.ctypes.data, data.nbytes, self._stream))
            elif callable(pending):
                self._upload_slabs(pending, data, source)
            elif not (isinstance(pending, Packed) and codecs.decode(self, pending, source)):
                raise IntakeError
            made = [*zip(outputs, self._compute(block, source, outputs), strict=True)]
            codecs.encode(self, made)
            for output, place in made:
                if output.packed is None:
                    self._download_box(place, output.step.own, output.array)

    def _upload_slabs(self, read: ReadBox, room: NDArray[Any], target: DeviceBlock) -> None:
        """Two small slabs take turns. They stay in the cache, which makes reading twice as fast."""
        memory = room.reshape(-1)
        axis = 0 if room[0, 0].nbytes <= _SLAB_BYTES else 1
        step = max(1, _SLAB_BYTES // room[(0,) * (axis + 2)].nbytes)
        (z0, z1), (y0, y1), x = target.box
        boxes: list[Box] = [((z, min(z + step, z1)), (y0, y1), x) for z in range(z0, z1, step)]
        if axis:
            boxes = [
                ((z, z + 1), (y, min(y + step, y1)), x) for z in range(z0, z1) for y in range(y0, y1, step)
            ]
        second = math.prod(box_shape(boxes[0])) * room.shape[4]
        for turn, box in enumerate(boxes):
            shape = (1, *box_shape(box), room.shape[4])
            slab, event = (
                memory[turn % 2 * second :][: math.prod(shape)].reshape(shape),
                self._slab_events[turn % 2],
            )
            check(cu.cuEventSynchronize(event))
            read(box, slab)
            check(cu.cuMemcpyHtoDAsync(target.start(box), slab.ctypes.data, slab.nbytes, self._stream))
            check(cu.cuEventRecord(event, self._stream))

    def _compute(self, block: Block, source: DeviceBlock, outputs: Sequence[Output]) -> list[DeviceBlock]:
        """Start a block's kernels. Returns the place of each output on the device."""
        base, made = block.base, []
        for each in outputs:
            array, is_input = each.array, each.step is base and each.step.stage.is_copy
            made.append(
                source
                if is_input
                else DeviceBlock.new(self, each.step.box, len(array), array.shape[4], array.itemsize)
            )
        places = {(id(each.step), each.is_cells): place for each, place in zip(outputs, made, strict=True)}
        converts = base and not base.stage.is_copy and (id(base), False) in places
        for steps in filter(None, ([base] if base and converts else [], block.steps)):
            results = [places.get((id(step), False)) for step in steps]
            for launch in Dispatch(self, self).chain(
                steps, source, results, places.get((id(steps[-1]), True))
            ):
                self.launch(launch)
        return made

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Wait for the stream afterwards, after a failure too: it may still be using the caller's arrays."""
        try:
            yield
        finally:
            outcome = self._wait()
        check(outcome)

    def wait(self) -> None:
        check(self._wait())

    def _wait(self) -> Any:
        """Sleep until the stream is done. Waiting on the stream itself would keep a core spinning."""
        outcome = cu.cuEventRecord(self._event, self._stream)
        return outcome if outcome[0] else cu.cuEventSynchronize(self._event)

    @property
    def stream(self) -> int:
        return int(self._stream)

    def launch(self, launch: Launch) -> None:
        start(launch, self._stream, self._index)

    def upload(self, array: NDArray[Any]) -> int:
        address, staged = self.take(array.nbytes), self._stage(array.nbytes)
        if staged is not None:
            staged[:] = array.reshape(-1).view(np.uint8)
            array = staged
        # A copy from pageable memory has left the source by the time it returns.
        check(cu.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, self._stream))
        return address

    def download(self, address: int, array: NDArray[Any]) -> None:
        if array.size:
            check(cu.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, self._stream))

    def fetch(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        found = self._stage(nbytes)
        if found is None:
            found = np.empty(nbytes, np.uint8)
            self.wait()
        with self._waiting():
            self.download(address, found)
        return found

    def _stage(self, nbytes: int) -> NDArray[np.uint8] | None:
        """Pinned room for a table. A copy of pageable memory spins while it waits, and holds up others."""
        start = self._staged
        if start + nbytes > self._staging.size:
            return None
        self._staged += nbytes + -nbytes % 256
        return self._staging[start : start + nbytes]

    def close(self) -> None:
        """Errors are passed over: after one, every call fails, and the first has been reported."""
        with suppress(PyramidError):
            bind(self._index)
        cu.cuStreamSynchronize(self._stream)
        while self._textures:
            self._textures.popitem()[1].close()
        while self._buffers:
            cu.cuMemFree(self._buffers.pop()[0])
        self._unpin()
        for event in (self._event, *self._slab_events):
            cu.cuEventDestroy(event)
        cu.cuStreamDestroy(self._stream)

    def take(self, nbytes: int) -> int:
        if self._taken == len(self._buffers):
            self._buffers.append((0, 0))
        address, size = self._buffers[self._taken]
        if size < nbytes or not address:
            self._buffers[self._taken] = 0, 0
            if address:
                check(cu.cuMemFree(address))
            size = nbytes + nbytes // 8 + 4096
            address = int(check(cu.cuMemAlloc(size)))
            self._buffers[self._taken] = address, size
        self._taken += 1
        return address

    def constant(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> int:
        return self.upload(_tables.get(key, make))

    def largest(self, flat: bool) -> tuple[int, int, int]:
        return textures.largest(self._index, flat)

    def get(self, shape: tuple[int, int, int], lanes: int, flat: bool, border: float) -> TextureBlock:
        key = shape, lanes, flat, repr(border)
        if key not in self._textures:
            if len(self._textures) == _KEPT_TEXTURES:
                check(cu.cuStreamSynchronize(self._stream))
                self._textures.popitem(last=False)[1].close()
            self._textures[key] = TextureBlock(shape, lanes, flat, border)
        self._textures.move_to_end(key)
        return self._textures[key]

    def at_least(self, shape: tuple[int, int, int], lanes: int, flat: bool) -> TextureBlock:
        for key, kept in self._textures.items():
            if kept.holds(shape, lanes, flat):
                self._textures.move_to_end(key)
                return kept
        # With some room to spare, the next blocks fit too.
        z, y, x = (
            min(n + min(n // 8, -n % 32), most) for n, most in zip(shape, self.largest(flat), strict=True)
        )
        return self.get((z, y, x), lanes, flat, 0.0)

    def _unpin(self) -> None:
        if self._pinned is not None:
            cu.cuMemHostUnregister(self._pinned.ctypes.data)
            self._pinned, self._staging = None, np.empty(0, np.uint8)

    def _download_box(self, block: DeviceBlock, box: Box, array: NDArray[Any]) -> None:
        if box == block.box:
            self.download(block.address, array)
        else:
            part, plane, row, lanes = (stride * block.itemsize for stride in block.strides)
            copy = cu.CUDA_MEMCPY3D()
            copy.Depth, copy.Height, width = box_shape(box)
            copy.WidthInBytes = copy.dstPitch = width * lanes
            copy.srcMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
            copy.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_HOST
            copy.srcPitch, copy.srcHeight, copy.dstHeight = row, plane // row, copy.Height
            (z, _), (y, _), (x, _) = box
            (k, _), (j, _), (i, _) = block.box
            copy.srcZ, copy.srcY, copy.srcXInBytes = z - k, y - j, (x - i) * lanes
            for index, destination in enumerate(array):
                copy.srcDevice, copy.dstHost = block.address + index * part, destination.ctypes.data
                check(cu.cuMemcpy3DAsync(copy, self._stream))
