"""`pyramid sample`: points from a file, through textures, into a table."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from ..core.borders import along, number_in
from ..core.errors import PyramidError, UsageError
from ..core.frozen import Frozen, replace
from ..core.options import Options
from ..core.place import PATIENT, in_world
from ..core.types import holds
from ..formats.base import Source
from ..formats.points import Batch, Points, open_points
from ..formats.points.out import CsvTable, NpyTable
from ..formats.views.base import View, with_axes
from ..run.budget import Claim, room_for
from ..run.output import destination
from ..run.source import input_name
from ..system import machine
from . import loading
from .backend import Backend
from .blocks import BYTES_A_READ
from .chain import Chain
from .choice import gpu_pays
from .columns import Columns
from .grid import gives_ids
from .query import Query, WrongVolumeError, make_query
from .spool import answer_all
from .texture_set import check_alike

_PARSING_BYTES = 20 << 20
"""What reading and writing the smallest batch of points takes."""
_BATCH_POINTS = 1 << 20
"""The most points in a batch."""


class Asked(Frozen):
    """The options that only `sample` has."""

    points: str
    columns: tuple[str, ...] | None = None
    decimal: str | None = None
    coords: str = "voxel"
    lod: float | None = None
    mix: tuple[float, ...] | None = None
    gradient: bool = False


class SampleJob(contextlib.ExitStack):
    """Making one reads headers and the first points, and refuses all that it can."""

    def __init__(self, inputs: Sequence[str], output: str | None, options: Options, asked: Asked) -> None:
        super().__init__()
        self._options, self._asked = options, asked
        self.output = None if output == "-" else output
        self.to_stdout = self.output is None
        self._npy = (output or "").lower().endswith(".npy")
        self.notes: list[str] = []
        self.device = ""
        try:
            self._prepare(inputs)
        except BaseException:
            self.close()
            raise

    def _prepare(self, inputs: Sequence[str]) -> None:
        options, asked = self._options, self._asked
        if asked.points == "-" and "-" in inputs:
            raise UsageError(
                "The image and the points cannot both come from standard input. Name a file for one."
            )
        sources = [self.enter_context(loading.open_data(path, options)) for path in inputs]
        names = [input_name(path) for path in inputs]
        self._place = None
        if self.output is not None:
            read = [path for source in sources for path in source.files] + [asked.points] * (
                asked.points != "-"
            )
            self._place = destination(self.output, options, read)
            self._place.check()
            self.to_stdout = self._place.to_stdout
        self._points: Points = open_points(asked.points, asked.columns, asked.decimal)
        self.callback(self._points.close)

        self._batches = self._points.batches()
        self._first = list(itertools.islice(self._batches, 2))
        first = self._first[0] if self._first else Batch(np.empty((0, self._points.width)), np.empty(0, int))
        self.notes = self._points.notes  # Reading the rest of the points may add to them.

        images = [source.image for source in sources]
        self._columns = columns = Columns(self._points, first, images, names[0], options.cube, asked.coords)
        if asked.lod is not None and "lod" in columns.names:
            raise UsageError(
                f"{self._points.name} has a column lod, so --lod cannot apply. Give one of them."
            )
        self.notes += [note for source in sources for note in source.notes] + columns.notes
        self._mipmaps = "lod" in columns.names or bool(asked.lod)
        if not options.cube:
            sources = [_along(source, columns.kept) for source in sources]
        if asked.coords == "world":
            sources = self._in_one_frame(sources, names)
        if self._wants_whole_ids(sources):
            options = replace(options, labels=True)
        described = [
            loading.describe(source, name, options, self._mipmaps)
            for source, name in zip(sources, names, strict=True)
        ]
        self._grids, self._sources = [grid for grid, _ in described], [source for _, source in described]
        check_alike(self._grids)
        self.notes += [note for grid in self._grids for note in grid.notes]
        if asked.coords == "world":
            lacking = (grid.name for grid in self._grids if not grid.image.calibrated)
            self.notes += [
                f"{name} has no voxel size, so its world is counted in voxels. See --spacing."
                for name in lacking
            ]
        self._model = self._query(first)

    def _in_one_frame(self, sources: list[Source], names: list[str]) -> list[Source]:
        """Scans restated in the patient's frame that the points name, or else in that of the first."""
        world = self._points.world or next(filter(None, (source.image.world for source in sources)), None)
        images = [in_world(source.image, world) for source in sources]
        if not self._points.world and len({source.image.world for source in sources} & set(PATIENT)) > 1:
            self.notes.append(f"The points are taken to be in {world}, as {names[0]} is.")
        return [View(source, image) for source, image in zip(sources, images, strict=True)]

    def _wants_whole_ids(self, sources: list[Source]) -> bool:
        """Whether `nearest` is to print 64-bit integers, which a float would round."""
        options, asked = self._options, self._asked
        dtype = sources[0].image.dtype
        plain = not (self._npy or self._mipmaps or asked.gradient or asked.mix) and options.nodata is None
        number = number_in(options.border)
        border = "ignore" not in along(options.border, "xyz") if number is None else holds(dtype, number)
        alike = all(source.image.dtype == dtype and source.image.nodata is None for source in sources)
        alike &= not any(band.is_calibrated for source in sources for band in source.image.bands)
        return (
            options.filter == "nearest"
            and dtype.kind in "iu"
            and dtype.itemsize == 8
            and plain
            and border
            and alike
        )

    def _query(self, batch: Batch) -> Query:
        asked, columns = self._asked, self._columns
        lod = columns.optional(batch.numbers, "lod")
        try:
            return make_query(
                self._grids,
                np.asarray,
                columns.points(batch, self._grids[0].order),
                lod=asked.lod if lod is None else lod,
                volume=columns.optional(batch.numbers, "volume"),
                mix=asked.mix,
                coords=asked.coords,
                filter=self._options.filter,
                gradient=asked.gradient,
                precision=self._options.precision,
            )[0]
        except WrongVolumeError as error:
            points = self._points
            raise PyramidError(
                f"{points.name}, {points.place} {batch.places[error.point]}, {error.cause}"
            ) from None

    def names(self) -> list[str]:
        """The header: every value, then the gradient of each."""
        tails = [f"_{i}" for i in range(self._model.columns)] if self._model.columns > 1 else [""]
        slopes = [f"d{axis}{tail}" for tail in tails for axis in self._columns.axes] * self._asked.gradient
        return [f"value{tail}" for tail in tails] + slopes

    def run(self, stdout: BinaryIO, progress: Callable[[int, int], None] | None = None) -> int:
        """Write the table, and return the number of points."""
        if self._place is None:
            return self._stream(stdout, None, progress)
        with self._place as place:
            place.open()
            with open(place.path, "wb") as file:
                count = self._stream(file, place.folder, progress)
            place.commit()
        return count

    def _stream(self, file: BinaryIO, folder: str | None, progress: Callable[[int, int], None] | None) -> int:
        grid, names, whole = self._grids[0], self.names(), gives_ids(self._grids)
        # Two batches were read ahead, so fewer means that these are all the points there are.
        few = sum(len(batch.numbers) for batch in self._first) if len(self._first) < 2 else math.inf
        sparse = [not self._mipmaps and few * BYTES_A_READ < each.level_bytes(0) for each in self._grids]
        backend = self._backend()
        self.device = backend.device
        table = (NpyTable if self._npy else CsvTable)(
            file, names, grid.image.dtype if whole else self._model.real
        )
        count = 0
        with backend.current():
            chains, room = self._load(backend, sparse, folder)
            most = room // (240 + 40 * len(names))
            most = max(1, min(most, _BATCH_POINTS))
            queries = map(self._query, _regrouped(itertools.chain(self._first, self._batches), most))
            for query, (values, *gradient) in answer_all(chains, queries, most):
                if whole:
                    ids = grid.ids(values)
                    masked = (ids == grid.no_id) & (grid.image.mask is not None)
                    table.write(ids, masked | np.isnan(query.points).any(axis=1, keepdims=True))
                else:
                    slopes = [part[:, :, grid.order].reshape(query.count, -1) for part in gradient]
                    table.write(np.concatenate([values, *slopes], axis=1) if slopes else values)
                count += query.count
                if progress and self._points.size:
                    progress(min(self._points.position(), self._points.size), self._points.size)
        table.finish()
        return count

    def _backend(self) -> Backend:
        """The first points tell how many the file holds. Of a pipe, only they count."""
        options, points = self._options, self._points
        count: float = sum(len(batch.numbers) for batch in self._first)
        if points.size and count:
            count *= max(points.size / points.position(), 1)
        threads = options.threads or machine.usable_cores()
        if options.device == "auto" and not gpu_pays(self._model, count, len(self._grids), threads):
            options = replace(options, device="cpu")
        return loading.choose_backend(options)

    def _load(self, backend: Backend, sparse: list[bool], folder: str | None) -> tuple[list[Chain], int]:
        """The chains, and the bytes that are left for a batch of points."""
        pairs = list(zip(self._grids, self._sources, strict=True))
        least = [loading.least_room(grid, source, backend) for grid, source in pairs]
        claim = Claim(self._grids[0].name, self._options.memory, True, sum(s.memory for s in self._sources))
        needed = sum(least) + _PARSING_BYTES + loading.LEAST_ROOM
        spare = room_for(claim, needed) - needed
        wishes = [loading.ample_room(grid, source, backend) for grid, source in pairs]
        share = 1.0 if sum(wishes) <= spare else spare / 2 / sum(wishes)
        chains = []
        for (grid, source), base, wish, skip in zip(pairs, least, wishes, sparse, strict=True):
            chains.append(
                loading.load(grid, source, backend, base + int(wish * share), sparse=skip, folder=folder)
            )
            self.callback(chains[-1].close)
        return chains, loading.LEAST_ROOM + spare - int(sum(wishes) * share)


def _along(source: Source, axes: str) -> Source:
    """The source without those spatial axes of length 1 that the points lack."""
    image = source.image
    return with_axes(
        source, "".join(a for a in image.axes if a in axes or a not in "xyz" or image.size(a) > 1)
    )


def _regrouped(batches: Iterator[Batch], most: int) -> Iterator[Batch]:
    """The same points, in batches of up to `most`."""
    held: list[Batch] = []
    count = 0

    def joined() -> Batch:
        batch = Batch.join(held)
        held.clear()
        return batch

    for batch in batches:
        for first in range(0, len(batch.numbers), most):
            part = Batch(batch.numbers[first : first + most], batch.places[first : first + most])
            if count + len(part.numbers) > most:
                yield joined()
                count = 0
            held.append(part)
            count += len(part.numbers)
    if held:
        yield joined()
