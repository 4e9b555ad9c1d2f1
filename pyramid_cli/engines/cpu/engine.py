"""The engine and its workers."""

from __future__ import annotations

import math
import os
import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import NotBuiltError, UsageError
from ...core.frozen import replace
from ...core.location import Location
from ...core.long_taps import FOLD_BYTES
from ...core.plan import Block
from ...core.stage import Box, Stage, Step, box_shape, box_within
from ...core.warp.stage import WarpStage
from ..base import Engine, InPlaceWorker, IntakeError, Output, Pending, Worker
from . import tables
from .sweeps import Sweep, sweeps

try:
    from . import _kernels
except ImportError as error:
    raise NotBuiltError(error) from error

_MOST_TOGETHER = 3
"""Halvings that share slabs. After three, the cells are too few to matter."""

Link = tuple[Sweep, Step, Any]
"""A sweep, its boxes, and the array for its voxels if they are stored."""


class _Unread(NamedTuple):
    """An input that the kernels read by themselves."""

    room: NDArray[Any]
    file: tuple[int, int, int, int]
    """As `File` in `kernels/cpu/job.h`."""


class CpuEngine(Engine):
    """PYRAMID_SIMD names an instruction set to use in place of the best one."""

    kind = "cpu"
    device = "cpu"
    overhead = tables.CACHE_BYTES + (2 << 20)
    block_bytes = 16 << 20

    def __init__(self, instruction_set: str | None = None) -> None:
        usable = _kernels.instruction_sets()
        self.instruction_set = instruction_set or os.environ.get("PYRAMID_SIMD") or usable[-1]
        if self.instruction_set not in usable:
            raise UsageError(
                f"PYRAMID_SIMD is {self.instruction_set!r}, but this machine runs only {', '.join(usable)}."
            )

    def reads_files_for(self, stage: Stage) -> bool:
        """A halving is bound by memory, and gains from reading slabs that stay in a core's cache."""
        return hasattr(os, "RWF_NOWAIT") and not isinstance(stage, WarpStage) and sweeps(stage)[0].halves

    def describe(self) -> str:
        return f"{_processor()} ({self.instruction_set})"

    def worker(self) -> Worker:
        return CpuWorker(_kernels.instruction_sets().index(self.instruction_set))


class CpuWorker(InPlaceWorker):
    def __init__(self, instruction_set: int) -> None:
        self._set = instruction_set
        self._arena = _kernels.arena()
        self._buffers: dict[object, NDArray[np.uint8]] = {}

    def reserve(self, nbytes: int) -> NDArray[np.uint8]:
        return self._buffer("block", nbytes)

    def run_block(self, block: Block, data: Any, pending: Pending | None, outputs: Sequence[Output]) -> None:
        if isinstance(pending, Location):
            descriptor, offset, strides, _ = pending
            data = _Unread(data, (descriptor, offset, strides.get("z", 0), strides.get("y", 0)))
        try:
            super().run_block(block, data, None, outputs)
        except BlockingIOError:
            raise IntakeError from None

    def run(self, steps: Sequence[Step], data: Any, results: Sequence[Any | None], cells: Any | None) -> None:
        count = next((k for k, step in enumerate(steps, 1) if step.stage.rounds), 0)
        if not count:
            return self._run(steps, data, results, cells)
        step, result, later = steps[count - 1], results[count - 1], steps[count:]
        targets = [each for each in (result, None if later else cells) if each is not None]
        if targets and step.own == step.box:
            voxels = targets.pop()
        else:
            voxels = self._block(("voxels", len(later)), step)
        if isinstance(step.stage, WarpStage):
            from .warping import warp

            warp(self._arena, self._set, step, data, voxels)
        else:
            self._run(
                [*steps[: count - 1], replace(step, own=step.box)],
                data,
                [*results[: count - 1], voxels],
                None,
            )
        for target in targets:
            target[...] = voxels[box_within(step.own, step.box)]
        return self.run(later, voxels, results[count:], cells) if later else None

    def _run(
        self, steps: Sequence[Step], data: Any, results: Sequence[Any | None], cells: Any | None
    ) -> None:
        """The same for steps that hand on cells."""
        chain = [link for step, result in zip(steps, results, strict=True) for link in _links(step, result)]
        array, file = data if isinstance(data, _Unread) else (data, None)
        source: tuple[Any, ...] | None = (array, steps[0].source)
        jobs: list[tuple[Any, ...]] = []
        turn = 0
        for k, (sweep, step, result) in enumerate(chain):
            if k + 1 == len(chain):
                target = None if cells is None else (cells, step.own)
            elif len(jobs) + 1 < _MOST_TOGETHER and _share_slabs(chain[k], chain[k + 1]):
                target = None
            else:
                turn = 1 - turn
                target = (self._block(turn, step), step.box)
            stored = None if result is None else (result, step.own)
            if sweep.is_long:
                self._run_long(sweep, step.box, (source, target, stored))
            for piece in () if sweep.is_long else sweep.pieces(step.box):
                jobs.append((sweep.recipe, *piece, source, target, stored, file))
                if target or k + 1 == len(chain):
                    _kernels.run(self._arena, self._set, jobs)
                    jobs = []
            source, file = target, None

    def _run_long(self, sweep: Sweep, box: Box, arrays: tuple[Any, ...]) -> None:
        for taps, part, is_first, is_last in sweep.long_pieces(box):
            folds = self._buffer(
                "folds", FOLD_BYTES * math.prod(box_shape(part)) * sweep.stage.arithmetic.lanes
            )
            _kernels.run_piece(
                self._arena, self._set, (sweep.recipe, taps, part, *arrays), folds, is_first, is_last
            )

    def close(self) -> None:
        self._buffers.clear()
        self._arena = _kernels.arena()

    def _block(self, name: object, step: Step) -> NDArray[Any]:
        """Reused memory for the output of a step."""
        parts, dtype = step.stage.output_layout
        shape = (parts, *box_shape(step.box), step.stage.arithmetic.lanes)
        return np.ndarray(shape, dtype, self._buffer(name, math.prod(shape) * dtype.itemsize))

    def _buffer(self, name: object, nbytes: int) -> NDArray[np.uint8]:
        """Reused memory that starts on a cache line."""
        if name not in self._buffers or len(self._buffers[name]) < nbytes:
            self._buffers.pop(name, None)
            memory = np.empty(nbytes + 64, np.uint8)
            self._buffers[name] = memory[-memory.ctypes.data % 64 :]
        return self._buffers[name][:nbytes]


def _links(step: Step, result: Any) -> list[Link]:
    *first, last = sweeps(step.stage)
    if not first:
        return [(last, step, result)]
    between = last.stage.needs(step.box)
    return [
        (first[0], Step(first[0].stage, step.source, between, between), None),
        (last, Step(last.stage, between, step.box, step.own), result),
    ]


def _share_slabs(link: Link, following: Link) -> bool:
    """Whether both are halvings, and the second draws on exactly the cells of the first."""
    (first, step, _), (second, after, _) = link, following
    return first.halves and second.halves and after.stage.needs(after.box) == step.box


@cache
def _processor() -> str:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    except (OSError, StopIteration):
        return platform.machine()
