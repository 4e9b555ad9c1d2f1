"""A part of a source, which may reach outside it, and the rules of `--region`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.borders import along, replaced
from ...core.errors import UsageError
from ...core.image import SPACE, Image, Region
from ...core.limits import check_image
from ...core.location import Location
from ...core.options import Border, Options, PerAxis
from ...core.vectors import region_of
from ..base import Source
from .base import View
from .borders import is_inside, read_bordered


class Cropped(View):
    """The part from a start to a stop along some axes. Outside the image, `border` gives the values."""

    def __init__(
        self, inner: Source, spans: Mapping[str, tuple[int, int]], border: Border | PerAxis = 0
    ) -> None:
        image = inner.image
        for axis, (start, stop) in spans.items():
            image = image.select(axis, start, stop)
        super().__init__(inner, image)
        self.levels, self.shortfall, self._borders = (), None, along(border, image.axes)
        self._starts = [spans.get(axis, (0, 0))[0] for axis in image.axes]

    def shifted(self, region: Region) -> Region:
        return tuple(slice(p.start + by, p.stop + by) for p, by in zip(region, self._starts, strict=True))

    def read(self, region: Region, out: NDArray[Any]) -> None:
        read_bordered(self.inner.read, self.inner.image.shape, self.shifted(region), self._borders, out)

    def view(self, region: Region) -> Any | None:
        region = self.shifted(region)
        return self.inner.view(region) if is_inside(region, self.inner.image.shape) else None

    def file_location(self, region: Region) -> Location | None:
        region = self.shifted(region)
        return self.inner.file_location(region) if is_inside(region, self.inner.image.shape) else None


def cropped(source: Source, options: Options, name: str) -> Source:
    """The part that `--region` names."""
    whole = source.image
    border = replaced(options.border, ("ignore",), whole.nodata or 0)
    part = Cropped(source, spans_of(whole, options, name), border)
    check_image(part.image, f"The region of {name}")
    reach = part.shifted(part.image.whole)
    for span, n, each in zip(reach, whole.shape, along(border, whole.axes), strict=True):
        if not isinstance(each, str) and not is_inside((span,), (n,)):
            _check_border(each, whole.dtype, name)
            if span.stop <= 0 or span.start >= n:
                part.notes = [*part.notes, f"--region lies wholly outside {name}, so it is all border."]
                break
    return part


def spans_of(image: Image, options: Options, name: str) -> dict[str, tuple[int, int]]:
    """Start and stop of `--region` along each axis that it names."""
    return {axis: _span(image, axis, a, b, name) for axis, (a, b) in region_of(options, image)}


def _span(image: Image, axis: str, start: int | None, stop: int | None, name: str) -> tuple[int, int]:
    if axis not in image.axes:
        raise UsageError(f"--region names {axis}, but the axes of {name} are {image.axes}. See --axes.")
    n = image.size(axis)
    start, stop = start or 0, n if stop is None else stop
    if stop <= start or (axis not in SPACE and not 0 <= start < stop <= n):
        raise UsageError(f"--region {axis}={start}:{stop} does not fit {name}, which has {axis}=0:{n}.")
    if max(-start, stop) > 1 << 60:
        raise UsageError(f"--region {axis}={start}:{stop} lies too far outside {name}.")
    return start, stop


def _check_border(value: int | float, dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "f":
        held = not math.isfinite(value) or abs(value) <= float(np.finfo(dtype).max)
    else:
        held = np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    if not held:
        raise UsageError(
            f"--region reaches outside {name}, whose type {dtype} cannot hold --border {value}. "
            "Choose a value that it can."
        )
