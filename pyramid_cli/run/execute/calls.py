"""Gives an engine the frames of a block: in one call as a deeper image, or else in as few calls as can be."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.frozen import replace
from ...core.location import Location
from ...core.packing import Packed, Packing
from ...core.plan import Block, Frames
from ...core.stacking import can_stack_step, stacked_box, stacked_step
from ...core.stage import Box, Step, box_shape
from ...core.work import Work
from ...engines.base import Output, Pending, ReadBox, Worker
from .frames import Reader
from .workspace import Workspace

Apart = tuple[int, ...]
"""The frame axes along which each index has a call of its own."""
_BOTH: Apart = (0, 1)
_LONG_RUN = 1 << 14
"""The bytes that are worth a read of their own."""


class Calls:
    """The calls of one block. Its arrays have the axes (part, frame, frame, z, y, x, lane)."""

    def __init__(
        self, work: Work, block: Block, workspace: Workspace, packings: Mapping[int, Packing]
    ) -> None:
        """`packings` are those of the levels that the engine compresses."""
        self._work, self._block, self._workspace = work, block, workspace
        self._counts = [stop - start for start, stop in block.frames]
        self._apart = _BOTH
        if self._counts != [1, 1] and _can_stack(block, packings):
            self._apart = tuple(
                k
                for k, axis in enumerate(work.frame_axes)
                if axis == "c" and work.windows_differ(*block.frames[k])
            )

    def take(self, parts: int, box: Box, lanes: int, dtype: np.dtype[Any], over_first: bool = False) -> Any:
        """An array from the workspace, in which the share of each call is contiguous."""
        shape = (parts, *self._counts, *box_shape(box), lanes)
        first = [1 + k for k in self._apart]
        order = [*first, *(axis for axis in range(len(shape)) if axis not in first)]
        array = self._workspace.take([shape[axis] for axis in order], dtype, over_first)
        return array.transpose([order.index(axis) for axis in range(len(shape))])

    def read_packed(self, reader: Reader, data: NDArray[Any]) -> list[Packed] | None:
        """The compressed input of each call, in the room of its `data`. None unless all is to be had so."""
        found = []
        for frames in _split(self._block.frames, self._apart):
            room, used, parts = self._share(data, frames).reshape(-1).view(np.uint8), 0, []
            for frame in _split(frames, _BOTH):
                part = reader.read_packed(frame, self._block.source, room[used:])
                if part is None or (frame != frames and part.packing.chunk[0] > 1):
                    return None
                parts.append(part._replace(starts=part.starts + used))
                used += len(part.data)
            starts, sizes = (
                np.hstack([part.starts for part in parts]),
                np.hstack([part.sizes for part in parts]),
            )
            found.append(Packed(parts[0].packing, room[:used], starts, sizes))
        return found

    def readers(self, reader: Reader) -> list[ReadBox]:
        """For each call, a way to read any box of its input."""
        (top, bottom), _, _ = self._block.source

        def read(singles: Sequence[Frames], box: Box, out: NDArray[Any]) -> None:
            (start, stop), y, x = box
            if len(singles) == 1:
                return reader.read(singles[0], box, out[:, None, None])
            depth = bottom - top
            for k in range(start // depth, -(-stop // depth)):
                low, high = max(start, k * depth), min(stop, k * depth + depth)
                planes = top + low - k * depth, top + high - k * depth
                reader.read(singles[k], (planes, y, x), out[:, None, None, low - start : high - start])

        return [partial(read, [*_split(frames, _BOTH)]) for frames in _split(self._block.frames, self._apart)]

    def locations(self, reader: Reader, lanes: int, dtype: np.dtype[Any]) -> list[Location] | None:
        """Where each frame lies. None unless it has rows of these values, and in long runs."""
        _, height, width = box_shape(self._block.source)
        pixel, found = lanes * dtype.itemsize, []
        for frame in _split(self._block.frames, _BOTH):
            place = reader.file_location(frame, self._block.source)
            if place is None or place.dtype != dtype or place.strides.get("x") != pixel:
                return None
            if lanes > 1 and place.strides[self._work.source.lane_axis] != dtype.itemsize:
                return None
            rows = height if place.strides.get("y") == width * pixel else 1
            if rows * width * pixel < _LONG_RUN:
                return None
            found.append(place)
        return found

    def run(
        self, worker: Worker, data: Any, pending: Sequence[Pending] | None, outputs: Sequence[Output]
    ) -> list[dict[Frames, Packed]]:
        """Fill the outputs' arrays. Returns for each the frames that were compressed instead.

        `data` may be the textures of one frame.
        """
        compressed: list[dict[Frames, Packed]] = [{} for _ in outputs]
        apart = self._apart
        if self._workspace.in_place:
            apart = _BOTH if pending else self._fewest([data, *(each.array for each in outputs)])
        for number, frames in enumerate(_split(self._block.frames, apart)):
            block, steps = self._call(frames)
            shares = [
                Output(steps[id(each.step)], each.packing, each.is_cells, self._share(each.array, frames))
                for each in outputs
            ]
            given = data if isinstance(data, bytes) else self._share(data, frames)
            given = given if self._workspace.in_place else np.ascontiguousarray(given)
            worker.run_block(block, given, pending[number] if pending else None, shares)
            for share, found in zip(shares, compressed, strict=True):
                if share.packed:
                    singles = list(_split(frames, _BOTH))
                    depth = share.packed.sizes.shape[1] // len(singles)
                    for k, frame in enumerate(singles):
                        found[frame] = share.packed.part(np.s_[:, k * depth : (k + 1) * depth])
        return compressed

    def pieces(self, array: Any, compressed: Mapping[Frames, Packed]) -> Iterator[tuple[Frames, Any]]:
        """What is written of an output. Compressed chunks go frame by frame."""
        for frames in _split(self._block.frames, _BOTH if compressed else ()):
            yield frames, compressed.get(frames) or array[self._index(frames)]

    def _fewest(self, arrays: Sequence[Any]) -> Apart:
        """The split with the fewest calls for arrays used in place, whose frames must be evenly spaced."""
        if self._apart == _BOTH:
            return _BOTH
        choices = sorted([(), (0,), (1,)], key=lambda apart: math.prod(self._counts[k] for k in apart))
        allowed = (apart for apart in choices if set(self._apart) <= set(apart))
        return next((apart for apart in allowed if all(_is_even(each, apart) for each in arrays)), _BOTH)

    def _call(self, frames: Frames) -> tuple[Block, dict[int, Step]]:
        """The block as one call has it, and its steps by the ids of the original ones."""
        work, block, count = self._work, self._block, math.prod(stop - start for start, stop in frames)
        steps = {id(step): step for step in (block.base, *block.steps) if step}
        if count == 1 and not work.windows:
            return block, steps
        channel = dict(zip(work.frame_axes, frames, strict=True)).get("c", (0, 1))[0]
        for key, step in steps.items():
            step = replace(step, stage=work.in_channel(step.stage, channel)) if work.windows else step
            steps[key] = stacked_step(step, count) if count > 1 else step
        source = stacked_box(block.source, count) if count > 1 else block.source
        return Block(
            frames, source, steps.get(id(block.base)), tuple(steps[id(s)] for s in block.steps)
        ), steps

    def _index(self, frames: Frames) -> tuple[slice, ...]:
        (a, b), (c, d) = frames
        (i, _), (j, _) = self._block.frames
        return slice(None), slice(a - i, b - i), slice(c - j, d - j)

    def _share(self, array: Any, frames: Frames) -> Any:
        """Some frames of an array as an engine's (part, z, y, x, lane), without a copy."""
        part = array[self._index(frames)]
        return part.reshape(len(part), math.prod(part.shape[1:4]), *part.shape[4:])


def _can_stack(block: Block, packings: Mapping[int, Packing]) -> bool:
    """No step and no compressed chunk may reach from one frame into the next."""
    if block.base and block.base.source[0] != block.source[0]:
        return False
    chunked = ((step.own, packings.get(step.stage.level or 0)) for step in block.stored)
    if any(packing and box_shape(own)[0] % packing.chunk[0] for own, packing in chunked):
        return False
    return all(can_stack_step(step) for step in (block.base, *block.steps) if step)


def _split(frames: Frames, apart: Apart) -> Iterator[Frames]:
    first, second = (
        [(i, i + 1) for i in range(*span)] if k in apart else [span] for k, span in enumerate(frames)
    )
    return itertools.product(first, second)


def _is_even(array: Any, apart: Apart) -> bool:
    """Whether the planes of a call follow each other at one stride."""
    axes = [k for k in (1, 2, 3) if k - 1 not in apart and array.shape[k] > 1]
    return all(array.strides[a] == array.shape[b] * array.strides[b] for a, b in itertools.pairwise(axes))
