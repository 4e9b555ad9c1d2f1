"""Between blocks, whose axes are (part, frame, frame, z, y, x, lane), and images with axes of their own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...core.finish import slab_of
from ...core.image import SPACE, Image, Region, arrange
from ...core.location import Location
from ...core.normals import Normals
from ...core.packing import Packed
from ...core.plan import Frames
from ...core.slabs import slabs
from ...core.stage import Box
from ...core.work import Work
from ...formats.base import Receipt, Sink, Source


class Placement:
    """Finds a box of some frames in an image that has the work's axes in any order."""

    def __init__(self, work: Work, image: Image) -> None:
        self._axes, spanned = image.axes, work.frame_axes + SPACE
        self._block_axes = "p" + spanned + (work.source.lane_axis or "l")
        self._whole = list(image.whole)
        self._places = [(image.axes.index(a), i) for i, a in enumerate(spanned) if a in image.axes]

    def region(self, frames: Frames, box: Box) -> Region:
        region, spans = self._whole.copy(), (*frames, *box)
        for place, axis in self._places:
            region[place] = slice(*spans[axis])
        return tuple(region)

    def outward(self, block: NDArray[Any]) -> NDArray[Any]:
        """A block with the image's axes."""
        return arrange(block, self._block_axes, self._axes)

    def inward(self, array: Any | None) -> NDArray[Any] | None:
        """A region of the image with a block's axes."""
        return None if array is None else arrange(array, self._axes, self._block_axes)


class Reader(ABC):
    """The input of a pass. Boxes lie inside it and are not empty."""

    @abstractmethod
    def read(self, frames: Frames, box: Box, out: NDArray[Any]) -> None:
        """Fill a block, which may have any strides."""

    def view(self, frames: Frames, box: Box) -> NDArray[Any] | None:
        """The block without a copy, if it lies in memory."""
        return None

    def read_packed(self, frames: Frames, box: Box, room: NDArray[Any]) -> Packed | None:
        """As `Source.read_packed`, for one frame."""
        return None

    def file_location(self, frames: Frames, box: Box) -> Location | None:
        """As `Source.file_location`, for one frame."""
        return None


class SourceReader(Reader):
    """The input of the first pass."""

    def __init__(self, source: Source, work: Work) -> None:
        self._source, self._placement = source, Placement(work, source.image)

    def read(self, frames: Frames, box: Box, out: NDArray[Any]) -> None:
        self._source.read(self._placement.region(frames, box), self._placement.outward(out))

    def view(self, frames: Frames, box: Box) -> NDArray[Any] | None:
        return self._placement.inward(self._source.view(self._placement.region(frames, box)))

    def read_packed(self, frames: Frames, box: Box, room: NDArray[Any]) -> Packed | None:
        return self._source.read_packed(self._placement.region(frames, box), room)

    def file_location(self, frames: Frames, box: Box) -> Location | None:
        return self._source.file_location(self._placement.region(frames, box))


class NormalsReader(Reader):
    """The x and y of a source as floats, with the z that they imply."""

    def __init__(self, pairs: Reader, dtype: np.dtype[Any], normals: Normals) -> None:
        self._pairs, self._dtype, self._normals = pairs, dtype, normals

    def read(self, frames: Frames, box: Box, out: NDArray[Any]) -> None:
        pairs = out.view(self._dtype)[..., :2]  # Each lies in the room of its own texel.
        self._pairs.read(frames, box, pairs)
        for index in slabs(out.shape[:-1], slab_of(out)):
            out[index][..., :2] = pairs[index].astype(out.dtype)
            self._normals.add_z(out[index])


def source_reader(source: Source, work: Work) -> Reader:
    reader, normals = SourceReader(source, work), work.finish and work.finish.normals
    return (
        NormalsReader(reader, source.image.dtype, normals) if normals and normals.components == 2 else reader
    )


class Writer(Protocol):
    """What takes a level, or the cells of a pass. Any thread may write its own box."""

    def write(self, frames: Frames, box: Box, block: Any) -> Receipt: ...

    def view(self, frames: Frames, box: Box) -> NDArray[Any] | None:
        """The memory of a box, if there is such. Filling it takes the place of `write`."""


class LevelWriter:
    """One level of the sink. It takes a block as an array, or one frame as compressed chunks.

    For a sink that appends, `write` gives an `Append` in place of a receipt.
    """

    def __init__(self, sink: Sink, level: int, work: Work, original: Source | None = None) -> None:
        """`original` is a source whose chunks the sink can copy."""
        self._sink, self._level, self._placement = sink, level, Placement(work, sink.levels[level])
        self._original = original

    def write(self, frames: Frames, box: Box, block: Any) -> Receipt:
        region = self._placement.region(frames, box)
        data = block if isinstance(block, Packed) else self._placement.outward(block)
        if self._sink.appends:
            return self._sink.start_append(self._level, region, data)
        if isinstance(data, Packed):
            return self._sink.write_packed(self._level, region, data)
        if self._original:
            return self._sink.write_copy(self._level, region, data, self._original)
        return self._sink.write(self._level, region, data)

    def view(self, frames: Frames, box: Box) -> NDArray[Any] | None:
        return self._placement.inward(self._sink.view(self._level, self._placement.region(frames, box)))


def copies_chunks(work: Work, source: Source, sink: Sink) -> bool:
    """Whether level 0 is made of the source's chunks as they are stored."""
    is_copy = work.base is not None and work.base.is_copy and not (work.laplacian or work.finish_of(0))
    return is_copy and 0 in sink.levels and sink.can_copy(0, source)


def is_workable(block: NDArray[Any] | None, dtype: np.dtype[Any]) -> bool:
    """Whether an engine can work on this block where it lies."""
    if block is None or block.dtype != dtype or not getattr(block.flags, "aligned", True):
        return False
    (width, lanes), (across, along) = block.shape[-2:], block.strides[-2:]
    return (lanes == 1 or along == dtype.itemsize) and (width == 1 or across == lanes * dtype.itemsize)
