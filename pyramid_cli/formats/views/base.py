"""The wrapper that all views build on, and the view that only describes its source anew."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from ...core.frozen import replace
from ...core.image import Image, Region, arrange
from ...core.location import Location
from ...core.packing import Packed, Packing
from ..base import Source


class View(Source):
    """Another source under a description of its own. Axes of length 1 may come or go.

    `letters` are the inner source's names for the axes of `image`, where they differ. The view owns the
    inner source, and the `others` that a subclass reads.
    """

    def __init__(self, inner: Source, image: Image, letters: str = "", others: Sequence[Source] = ()) -> None:
        self.inner, self.image, self.letters = inner, image, letters or image.axes
        self._owned = inner, *others
        self.format, self.notes, self.details = inner.format, inner.notes, inner.details
        self.series, self.on_device = inner.series, inner.on_device
        self.levels, self.shortfall, self.scratch = inner.levels, inner.shortfall, inner.scratch
        self.chunk, self.order, self.version = inner.chunk, inner.order, inner.version
        self.files = list(dict.fromkeys(path for source in self._owned for path in source.files))
        self.memory = sum(source.memory for source in self._owned)
        self.spool = sum(source.spool for source in self._owned)
        if self.letters != (axes := inner.image.axes):
            chunk = dict(zip(axes, inner.chunk, strict=False))
            self.chunk = tuple(chunk.get(axis, 1) for axis in self.letters) if chunk else ()
            stored = "".join(axes[i] for i in inner.order) or axes
            self.order = tuple(sorted(range(len(image.axes)), key=lambda i: stored.find(self.letters[i])))

    def prepare(self, folder: str | None) -> None:
        for source in self._owned:
            source.prepare(folder)

    def label_images(self) -> Mapping[str, Callable[..., Source]]:
        return self.inner.label_images()

    def inner_region(self, region: Region, letters: str) -> Region:
        """The inner source's region, from spans along some of its axes. The others are taken whole."""
        spans, image = dict(zip(letters, region, strict=True)), self.inner.image
        return tuple(spans.get(axis, slice(0, image.size(axis))) for axis in image.axes)

    def read_inner(self, region: Region, out: NDArray[Any], letters: str) -> None:
        """Read a region of the inner source whose axes, and those of `out`, are `letters`."""
        self.inner.read(self.inner_region(region, letters), arrange(out, letters, self.inner.image.axes))

    def read(self, region: Region, out: NDArray[Any]) -> None:
        self.read_inner(region, out, self.letters)

    def close(self) -> None:
        for source in self._owned:
            source.close()


class Renamed(View):
    """The same voxels as one image, with other axes or metadata. They can still be had without a copy."""

    def __init__(self, inner: Source, image: Image, letters: str) -> None:
        super().__init__(inner, image, letters)
        self.levels, self.shortfall = (), None

    def view(self, region: Region) -> Any | None:
        array = self.inner.view(self.inner_region(region, self.letters))
        return None if array is None else arrange(array, self.inner.image.axes, self.letters)

    def file_location(self, region: Region) -> Location | None:
        if (found := self.inner.file_location(self.inner_region(region, self.letters))) is None:
            return None
        names = zip(self.image.axes, self.letters, strict=True)
        return found._replace(strides={ours: found.strides.get(inner, 0) for ours, inner in names})

    def packing(self) -> Packing | None:
        return self.inner.packing() if self.image.axes == self.letters == self.inner.image.axes else None

    def read_packed(self, region: Region, room: NDArray[Any]) -> Packed | None:
        return self.inner.read_packed(region, room)


def with_axes(source: Source, axes: str) -> Source:
    """A source without some of its axes of length 1."""
    return source if axes == source.image.axes else Renamed(source, source.image.with_axes(axes), axes)


def channels_as_samples(source: Source) -> Source:
    """A source whose channels travel together, for a format that stores them in one pixel."""
    image = source.image.with_axes(source.image.axes.replace("s", ""))
    joined = replace(image, axes=image.axes.replace("c", "s"), channels=(), samples=image.channels)
    return Renamed(source, replace(joined, calibrated=image.calibrated.replace("c", "")), image.axes)
