"""One block from start to end: read it, compute it, store it. Every job goes through here."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.build_modes import SEAMS
from ...core.cube import fill_around
from ...core.frozen import replace
from ...core.image import Region
from ...core.laplacian import subtract
from ...core.plan import Block, Frames, Pass, level_carry
from ...core.stage import Box, Step, box_shape, box_within
from ...core.warp.room import Room
from ...core.warp.stage import WarpStage
from ...core.work import Work
from ...engines.base import DeviceCodecs, Engine, IntakeError, Output, Pending
from ...formats.base import Append, Receipt, Sink, Source
from ...formats.views.borders import read_bordered
from ...system.turns import Turn
from .calls import Calls
from .carry import Carry
from .frames import LevelWriter, Reader, Writer, copies_chunks, is_workable, source_reader
from .workspace import Workspace

_LEAST_PACKED_BYTES = 1 << 20
"""A smaller result has too few chunks to occupy a GPU's codec."""
_LEAST_PACKED_FRAME = 1 << 16
"""Compressed chunks are written frame by frame, which does not pay for a smaller frame."""
_LARGE_FRAME = 1 << 20
"""The bytes that are worth an engine's reading them by itself."""
_AT_ONCE: Turn = nullcontext()
"""A block holds its turn while it takes its places in a sink that appends."""


class BlockRunner:
    """Runs any block of one pass, from any thread."""

    def __init__(
        self,
        work: Work,
        a_pass: Pass,
        source: Source | None,
        sink: Sink,
        carries: Mapping[str, Carry],
        engine: Engine,
        fields: Sequence[Source] = (),
    ) -> None:
        """`fields` are the displacement fields of the work's warp."""
        self._work, self._pass, self._carries, self._engine = work, a_pass, carries, engine
        self._reader: Reader = (
            source_reader(source, work) if source and a_pass.reads is None else carries[a_pass.reads or ""]
        )
        self._levels: dict[int, Writer] = {
            level: carries[level_carry(level)]
            if level in a_pass.holds_back
            else LevelWriter(sink, level, work)
            for level in a_pass.levels
        }
        if source and 0 in self._levels and copies_chunks(work, source, sink):
            self._levels[0] = LevelWriter(sink, 0, work, source)
        first = a_pass.base or a_pass.stages[0]
        (self._parts, self._dtype), self._lanes = first.input_layout, first.arithmetic.lanes
        self._finishes = {n: work.finish_of(n) for n in a_pass.levels if n not in a_pass.holds_back}
        self._textures = None
        if source and a_pass.reads is None and not (work.narrowing or work.finish):
            self._textures = engine.textures_for(first, source.linear_textures)
        self._fields = None
        if a_pass.room and isinstance(first, WarpStage) and first.route.fields:
            from .fields import Fields

            self._fields = Fields(first, a_pass.room, fields, engine.arrays)
        codecs = (
            engine.codecs if not (a_pass.holds_back or a_pass.subtracts or work.finish) else DeviceCodecs()
        )
        self._packings = {
            n: packing for n in a_pass.levels if n in codecs.encodes and (packing := sink.packing(n))
        }
        self._filters = not all(stage.is_copy for stage in a_pass.stages)
        self._decodes = codecs.decodes and self._filters and a_pass.reads is None and not work.narrowing
        is_flat = a_pass.reads is None and source is not None and not (source.chunk or work.narrowing)
        self._streams = is_flat and self._filters and bool(self._packings)
        """Whether the engine reads for itself, since no voxel of the input is needed on the host."""
        self._locates = is_flat and self._filters and engine.reads_files_for(a_pass.stages[0])
        """Whether it reads the file's cache for itself. One miss ends that, since more would follow."""
        self._in_order = not (source and source.order)
        self.computes = self._filters or bool(a_pass.base and (self._packings or not a_pass.base.is_copy))
        """Whether the pass needs an engine at all."""
        self.copies_base = bool(a_pass.base and a_pass.base.is_copy and not (self._packings or self._decodes))
        """Whether level 0 needs no engine, so that `copy_base` applies."""
        self._appends = bool(sink.appends and a_pass.levels)
        self.saw_nan = False
        """Whether the coarsest level has NaN that nobody declared."""
        self._watched = _watched_level(a_pass) if engine.arrays is np else None

    def workspace(self, computes: bool = True) -> Workspace:
        return Workspace(self._engine, self._pass.buffer_bytes, computes and self.computes)

    def run(
        self, index: int, workspace: Workspace, with_base: bool = True, turn: Turn = _AT_ONCE
    ) -> list[Receipt]:
        """Do a block, and return the receipts of its writes. Without base, `copy_base` has done level 0.

        Nothing is stored before all is computed, so a block that the engine fails on can be run again.
        """
        block = self._pass.block(index)
        block = block if with_base else replace(block, base=None)
        try:
            receipts = self._run(block, workspace, self._decodes)
        except IntakeError:
            self._locates = False
            receipts = self._run(block, workspace, False)
        return self._appended(receipts, turn)

    def copy_base(self, index: int, workspace: Workspace, turn: Turn = _AT_ONCE) -> list[Receipt]:
        block = self._pass.block(index)
        assert block.base is not None
        return self._appended(
            self._run(Block(block.frames, block.base.own, block.base, ()), workspace, False), turn
        )

    def _appended(self, receipts: list[Receipt], turn: Turn) -> list[Receipt]:
        """Complete the writes that wait for their place."""
        if not self._appends:
            return receipts
        with turn:
            for each in receipts:
                if isinstance(each, Append):
                    each.reserve()
        return [each.write() if isinstance(each, Append) else each for each in receipts]

    def _run(self, block: Block, workspace: Workspace, decodes: bool) -> list[Receipt]:
        block, slabs = self._split_warp(block, self._pass.room) if self._pass.room else (block, [])
        workspace.clear()
        calls = Calls(
            self._work, block if self._filters else replace(block, steps=()), workspace, self._packings
        )
        pending: Sequence[Pending] | None = None
        data = self._warped(block, slabs, calls, workspace) if slabs else None
        if data is None and self._is_inside(block.source):
            data, pending = self._leave_to_engine(block, calls, decodes)
        if data is None:
            data = self._textures or self._read(block, calls, workspace)
        computed: list[Output] = []
        writes: list[tuple[Writer, Output]] = []
        for writer, output in self._outputs(block):
            own, is_copy = output.step.own, self._is_copy(output.step, block)
            if is_copy and pending is None and output.packing is None:
                output.array = data[box_within(own, block.source)]
            else:
                computed.append(output)
                parts, dtype = output.layout
                is_final = output.is_cells or not self._finishes.get(output.step.stage.level or 0)
                if workspace.in_place and is_final and not self._pass.subtracts:
                    output.array = writer.view(block.frames, own)
                if is_workable(output.array, dtype):
                    continue
                # An engine has taken the input by the time that it writes a copy over it.
                output.array = calls.take(parts, own, self._lanes, dtype, over_first=is_copy)
            writes.append((writer, output))
        compressed = {}
        if workspace.worker and computed:
            found = calls.run(workspace.worker, data, pending, computed)
            compressed = dict(zip(map(id, computed), found, strict=True))
        receipts = [
            writer.write(frames, output.step.own, piece)
            for writer, output in writes
            for frames, piece in calls.pieces(
                self._finished(block, output, calls), compressed.get(id(output), {})
            )
        ]
        return [receipt for receipt in receipts if receipt is not None]

    def _split_warp(self, block: Block, room: Room) -> tuple[Block, list[Step]]:
        """The block with the source box that its displacement fields lead to.

        If its warp takes several calls, this gives the rest of the block, and the warp's slabs.
        """
        first, *later = block.steps
        slabs = room.slabs(first)
        if len(slabs) == 1 and (step := self._fields.follow(first) if self._fields else first):
            return replace(block, source=step.source, steps=(step, *later)), []
        if self._pass.carries and not later:
            copy = Step(first.stage.storing, first.box, first.box, first.own)
            return Block(block.frames, first.box, None, (copy,)), slabs
        base = Step(first.stage.storing, first.own, first.own, first.own)
        rest = Block(block.frames, first.box, None if first.stage.level is None else base, tuple(later))
        return rest, slabs

    def _warped(self, block: Block, slabs: Sequence[Step], calls: Calls, workspace: Workspace) -> Any:
        """The voxels of a warp, as the input of the rest of its block."""

        def compute(step: Step, voxels: NDArray[Any]) -> None:
            assert workspace.worker
            part = Block(block.frames, step.source, None, (step,))
            own = Calls(self._work, part, workspace, {})
            with workspace.scope():
                own.run(
                    workspace.worker, self._read(part, own, workspace), None, [Output(step, array=voxels)]
                )

        data = calls.take(1, block.source, self._lanes, slabs[0].stage.arithmetic.result)
        for slab in slabs:
            voxels = data[box_within(slab.box, block.source)]
            if step := self._fields.follow(slab) if self._fields else slab:
                compute(step, voxels)
            elif self._fields:
                self._fields.by_points(slab, voxels, compute)
        return data

    def _leave_to_engine(
        self, block: Block, calls: Calls, decodes: bool
    ) -> tuple[Any | None, Sequence[Pending] | None]:
        """Room for a block's input, and what the engine fills that from. No room if it does not.

        It reads frame by frame, so small frames do not pay.
        """
        room = partial(calls.take, 1, block.source, self._lanes, self._dtype)
        if decodes:
            if (packed := calls.read_packed(self._reader, data := room())) is None:
                self._reader.read(block.frames, block.source, data)
            return data, packed
        is_large = math.prod(box_shape(block.source)) * self._lanes * self._dtype.itemsize >= _LARGE_FRAME
        if self._streams and (block.frame_count == 1 or (self._in_order and is_large)):
            return room(), calls.readers(self._reader)
        may_locate = self._locates and block.base is None and is_large
        if may_locate and (places := calls.locations(self._reader, self._lanes, self._dtype)):
            return room(), places
        return None, None

    def _is_copy(self, step: Step, block: Block) -> bool:
        """Whether a step gives a part of the block's input as it is."""
        return step.stage.is_copy and (step is block.base or not self._filters)

    def _outputs(self, block: Block) -> Iterator[tuple[Writer, Output]]:
        for step in block.stored:
            level = step.stage.level or 0
            nbytes = math.prod(box_shape(step.own)) * self._lanes * step.stage.arithmetic.result.itemsize
            packs = (
                (self._filters or step is block.base)
                and level != self._watched
                and nbytes >= max(_LEAST_PACKED_BYTES // block.frame_count, _LEAST_PACKED_FRAME)
            )
            yield self._levels[level], Output(step, self._packings.get(level) if packs else None)
        if self._pass.carries and block.steps:
            yield self._carries[self._pass.name], Output(block.steps[-1], is_cells=True)

    def _finished(self, block: Block, output: Output, calls: Calls) -> Any:
        """What is stored of an output."""
        level, rules = output.step.stage.level, output.step.stage.arithmetic
        if output.is_cells or level is None:
            return output.array
        if level == self._watched and not self.saw_nan and _has_nan(output.array):
            self.saw_nan = True
        if finish := self._finishes.get(level):
            texels = calls.take(1, output.step.own, finish.lanes, finish.dtype)
            finish.apply(level, (*block.frames, *output.step.own), output.array, texels)
            return texels
        if not self._pass.subtracts:
            return output.array
        fine = calls.take(1, output.step.own, self._lanes, rules.result)
        self._carries[level_carry(level)].read(block.frames, output.step.own, fine)
        subtract(fine, output.array if level + 1 in self._work.levels else None, rules.nodata)
        return fine

    def _is_inside(self, box: Box) -> bool:
        return all(0 <= a < b <= n for (a, b), n in zip(box, self._pass.extent, strict=True))

    def _read(self, block: Block, calls: Calls, workspace: Workspace) -> Any:
        frames, box = block.frames, block.source
        inside = self._is_inside(box)
        data = self._reader.view(frames, box) if inside and workspace.in_place else None
        if data is None or not is_workable(data, self._dtype):
            data = calls.take(self._parts, box, self._lanes, self._dtype)
            (self._reader.read if inside else self._read_bordered)(frames, box, data)
        if self._work.narrowing and self._pass.reads is None:
            self._work.narrowing.check(data)
        return data

    def _read_bordered(self, frames: Frames, box: Box, data: NDArray[Any]) -> None:
        extent, borders = self._pass.extent, self._pass.stages[0].borders

        def faces(part: Box) -> NDArray[Any]:
            copy = self._engine.arrays.empty((*data.shape[:3], *box_shape(part), self._lanes), self._dtype)
            self._reader.read(frames, part, copy)
            return copy

        def read(region: Region, out: NDArray[Any]) -> None:
            z, y, x = ((part.start, part.stop) for part in region[3:6])
            self._reader.read(frames, (z, y, x), out)

        if SEAMS in borders:
            fill_around(faces, box, extent[2], data)
        else:
            spans = (*((0, n) for n in data.shape[:3]), *box, (0, self._lanes))
            outside = [0, 0, 0, *(0 if each in ("ignore", "fill") else each for each in borders), 0]
            shape = (*data.shape[:3], *extent, self._lanes)
            read_bordered(read, shape, tuple(slice(*span) for span in spans), outside, data)


def _watched_level(a_pass: Pass) -> int | None:
    """The coarsest level, if this pass makes it and NaN in it would be NaN that nobody declared."""
    if a_pass.carries or a_pass.subtracts or not a_pass.stages:
        return None
    last = a_pass.stages[-1]
    rules = last.arithmetic
    return last.level if rules.nodata is None and rules.source.kind == rules.result.kind == "f" else None


def _has_nan(block: NDArray[Any]) -> bool:
    if block.dtype == np.float16:  # NumPy compares these one by one; their bits are as telling.
        return bool(block.view(np.int16).max() > 0x7C00 or block.view(np.uint16).max() > 0xFC00)
    return bool(np.isnan(block.max()))
