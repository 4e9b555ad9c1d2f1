"""Sources that read one file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...core.image import Image, Region
from ...core.location import Location
from ...storage.file import InputFile, LocalFile, cut_short
from ...storage.flat import SCRATCH, read_array, span_of
from ..base import Shortfall, Source


class FileSource(Source):
    """A source that owns one input file."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.files = file.files

    def close(self) -> None:
        self.file.close()


class FlatSource(FileSource):
    """`stored` is the type in the file, with its byte order; values are cast to that of `image`.

    `order` lists the axes from the slowest in the file to the fastest. `strides`, in bytes for each axis
    of the image, replaces it where there are gaps. With `partial`, a file that ends early has a shortfall,
    provided that some of its first slices are whole.
    """

    scratch = SCRATCH

    def __init__(
        self,
        file: InputFile,
        image: Image,
        offset: int,
        stored: DTypeLike,
        *,
        format: str,
        order: Sequence[int] = (),
        strides: Sequence[int] = (),
        partial: bool = False,
    ) -> None:
        super().__init__(file)
        self.image, self.offset, self.stored, self.format = image, offset, np.dtype(stored), format
        axes = range(len(image.shape))
        self.order = tuple(sorted(axes, key=lambda axis: -strides[axis]) if strides else order or axes)
        self.strides = tuple(strides) or tuple(
            self.stored.itemsize * math.prod(image.shape[a] for a in self.order[self.order.index(axis) + 1 :])
            for axis in axes
        )
        self._end = (
            offset + span_of(image.shape, self.strides, self.stored.itemsize) if all(image.shape) else 0
        )
        if not partial:
            file.require(self._end)
        elif file.size < self._end:
            self.shortfall = self.shortfall_of(file.size)
        self.details = {"compression": "none", "stored_bytes": file.size}

    def shortfall_of(self, size: int) -> Shortfall:
        """What is whole in data that ends early, after `size` bytes. If nothing is, that is an error."""
        shape, name = self.image.shape, self.file.name
        slowest = next((axis for axis in self.order if shape[axis] > 1), self.order[0])
        whole = shape[slowest] + (size - self._end) // self.strides[slowest]
        if whole < 1:
            raise cut_short(name, size, self._end)
        axis = self.image.axes[slowest]
        cause = f"{name} is cut short: it declares {shape[slowest]:,} along {axis}, and holds {whole:,}."
        return Shortfall(cause, axis, whole)

    def read(self, region: Region, out: NDArray[Any]) -> None:
        read_array(self.file, self._start(region), self.strides, self.stored, out)

    def file_location(self, region: Region) -> Location | None:
        if not isinstance(self.file, LocalFile):
            return None
        strides = dict(zip(self.image.axes, self.strides, strict=True))
        return Location(self.file.descriptor, self._start(region), strides, self.stored)

    def _start(self, region: Region) -> int:
        return self.offset + sum(part.start * step for part, step in zip(region, self.strides, strict=True))
