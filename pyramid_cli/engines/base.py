"""What every engine provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import PyramidError
from ..core.location import Location
from ..core.packing import Packed, Packing
from ..core.plan import Block
from ..core.stage import Box, Stage, Step, box_within


class DeviceMemoryError(MemoryError):
    """The device could not allocate. The same job may succeed with smaller blocks."""


class KernelError(PyramidError):
    """A kernel could not be compiled or loaded for the device. Another engine may do the job."""


class IntakeError(Exception):
    """A worker could not take in its input by itself. The source can, or else says what is wrong."""


ReadBox = Callable[[Box, NDArray[Any]], None]
Pending = Packed | ReadBox | Location
"""An input that the worker takes in by itself: its chunks, a way to read any box of it, or its place."""


class DeviceCodecs(NamedTuple):
    """What an engine does of a job's compression."""

    encodes: frozenset[int] = frozenset()
    """The levels."""
    decodes: bool = False


@dataclass
class Output:
    """Something that a block is to give: the voxels of `step.own`, or its cells."""

    step: Step
    packing: Packing | None = None
    """Asks for compressed chunks in place of voxels."""
    is_cells: bool = False
    array: Any = None
    """Receives them, or is the room for the chunks."""
    packed: Packed | None = None
    """The chunks. Where they would not fit, this stays None and `array` has the voxels."""

    @property
    def layout(self) -> tuple[int, np.dtype[Any]]:
        """The number of parts and the type."""
        stage = self.step.stage
        return stage.output_layout if self.is_cells else (1, stage.arithmetic.result)


class Worker(ABC):
    """One thread's share of an engine, with the buffers that it reuses from block to block.

    Arrays have the axes (part, z, y, x, lane). Their x and lane axes are contiguous together and aligned for
    their type; the other strides are free.
    """

    def reserve(self, nbytes: int) -> NDArray[np.uint8]:
        """Host memory of the kind that it moves fastest, to carve blocks from. Valid until the next call."""
        return np.empty(nbytes, np.uint8)

    @abstractmethod
    def run_block(self, block: Block, data: Any, pending: Pending | None, outputs: Sequence[Output]) -> None:
        """Fill the outputs from `data`, which holds `block.source`. Cells come from the last step.

        With `pending`, `data` is only room of the input's shape. Only an engine that `reads_files_for` the
        first stage is given a `Location`, and only one with codecs anything else.
        """

    def close(self) -> None:  # noqa: B027
        """Free the buffers."""


class InPlaceWorker(Worker):
    """One that works on the arrays where they lie."""

    def run_block(self, block: Block, data: Any, pending: Pending | None, outputs: Sequence[Output]) -> None:
        assert pending is None
        results = {id(each.step): each.array for each in outputs if not each.is_cells}
        if (base := block.base) and id(base) in results:
            self.run([base], data[box_within(base.source, block.source)], [results[id(base)]], None)
        if block.steps:
            cells = next((each.array for each in outputs if each.is_cells), None)
            self.run(block.steps, data, [results.get(id(step)) for step in block.steps], cells)

    @abstractmethod
    def run(self, steps: Sequence[Step], data: Any, results: Sequence[Any | None], cells: Any | None) -> None:
        """Apply a chain of steps to `data`, which holds `steps[0].source`.

        `results[i]`, unless None, receives the voxels of `steps[i].own`. `cells`, unless None, receives
        the cells of `steps[-1].own`.
        """


class Engine(ABC):
    """A place to compute. Making one is cheap; `start` does the slow part."""

    kind: str
    """ "cpu" or "gpu"."""
    device: str
    """As `--device` spells it: "cpu", "gpu:0"."""
    arrays: Any = np
    """The library whose arrays its workers take: NumPy or CuPy."""
    starts_slowly: bool = False
    codecs = DeviceCodecs()
    in_place: bool = True
    """Whether `run` is as fast on any array as on memory from `reserve`."""
    overhead: int = 0
    """Resident bytes that starting the engine adds to the process."""
    block_bytes: int
    """The size of input block that it runs best on."""
    most_workers: int | None = None
    """Beyond so many, workers only wait for each other. Further threads go to codecs."""
    waiting_workers: int = 0
    """So many workers wait for the device at a time, and leave their cores to others."""
    max_extent: tuple[int, int, int] | None = None
    """The largest input box along z, y and x."""

    def has_codecs(self) -> bool:
        return False

    def use_codecs(self, codecs: DeviceCodecs) -> None:
        """Call this before `start`."""
        self.codecs = codecs

    def reads_files_for(self, stage: Stage) -> bool:
        """Whether its workers take the input of a first stage as a `Location`, of contiguous rows."""
        return False

    def textures_for(self, stage: Stage, find: Callable[[float | None], tuple[int, ...]]) -> Any | None:
        """What its workers take as the input of a first stage, if they can read a source's own textures.

        `find` is `Source.linear_textures`.
        """
        return None

    def check(self) -> None:  # noqa: B027
        """Raise PyramidError if the hardware cannot be used. `start` does this too, and takes more memory."""

    def start(self) -> None:  # noqa: B027
        """Get ready to make workers. May run in a thread while other work goes on."""

    @abstractmethod
    def describe(self) -> str:
        """The hardware in a few words, for people. Call it after `start`."""

    def free_memory(self) -> int | None:
        """Bytes that blocks may take on the device, or None if they live in host memory."""
        return None

    @abstractmethod
    def worker(self) -> Worker:
        """A worker for the calling thread."""
