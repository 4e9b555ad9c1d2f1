"""`Texture`: an array or a file, with its mip levels, that can be read at any point."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..core.errors import PyramidError, UsageError
from ..core.frozen import replace
from ..core.image import Region
from ..core.indexing import Index
from ..core.options import READING, Options
from ..core.parse import check_keywords, make_options
from ..core.scalars import choice, flag
from ..core.value_rules import AVERAGES
from ..engines import choose_engine
from ..formats.array import as_array
from ..run.budget import Claim, room_for
from ..run.source import input_name
from . import loading, sampler
from .chain import Chain
from .grid import DEFAULT_BORDER, Grid
from .query import FILTERS
from .source import TextureSource

KEYWORDS = (
    *("border", "filter", "precision", "nodata", "labels", "cube", "device", "memory", "threads"),
    *READING,
)


def texture_options(**keywords: Any) -> Options:
    """The options that sampling takes, with its own defaults."""
    check_keywords("A texture", keywords, KEYWORDS)
    given = {key: value for key, value in keywords.items() if value is not None}
    if given.get("cube") and given.get("border", 0) != 0:
        raise UsageError("A cube map has no outside, so --border does not apply. Leave it out.")
    if "filter" in given:
        given["filter"] = choice("--filter", given["filter"], FILTERS)
    options = make_options(**given)
    return options if "border" in given else replace(options, border=DEFAULT_BORDER)


class Texture:
    """A 1D, 2D or 3D image, or a cube map, to be sampled at arbitrary points.

    `data` is a path, or an array from NumPy, CuPy or any library that speaks DLPack. On a GPU it becomes a
    mipmapped cudaArray. On the CPU a NumPy array is read in place: change it only through `update`.

    `border` is a number, or "clamp", "mirror", "wrap" or "ignore"; by default it is the nodata value, or
    else 0. "x=wrap,y=clamp" gives each axis its own.

    Other keywords are named after the options of `pyramid sample`. With `device="auto"` any usable GPU is
    taken. `memory` bounds what the texture holds. `anisotropy` is the most taps that `tex2DGrad` takes from
    its handle.
    """

    def __init__(
        self,
        data: Any,
        *,
        border: Any = None,
        mipmaps: bool = True,
        anisotropy: int = 1,
        **options: Any,
    ) -> None:
        self._options = texture_options(border=border, **options)
        if isinstance(anisotropy, bool) or anisotropy not in range(1, 17):
            raise UsageError(f"anisotropy= is a whole number from 1 to 16, not {anisotropy!r}.")
        array = loading.on_gpu(data)
        self._resident = array is not None
        data = os.fspath(data) if isinstance(data, os.PathLike) else array if self._resident else data
        backend = loading.choose_backend(self._options, array)
        with backend.current():
            source = loading.open_data(data, self._options)
            try:
                grid, source = loading.describe(
                    source, input_name(data), self._options, flag("mipmaps", mipmaps)
                )
                grid.anisotropy = int(anisotropy)
                claim = Claim(grid.name, self._options.memory, alone=False, held_whole=source.memory)
                room = room_for(claim, loading.least_room(grid, source, backend))
                chain = loading.load(grid, source, backend, room, resident=self._resident)
            except BaseException:
                source.close()
                raise
        self._adopt(chain)

    def _adopt(self, chain: Chain) -> None:
        self._chain: Chain | None = chain
        self._grid = chain.grid
        self._source: TextureSource | None = None
        self._nearest = self._options.filter == "nearest" or self._grid.labels
        self.device: str = chain.backend.device
        """ "cpu" or "gpu:N"."""
        self._release = weakref.finalize(self, chain.close)
        self._release.atexit = False

    @classmethod
    def from_opengl(cls, name: int, target: int | str, **options: Any) -> Self:
        """A texture of the current OpenGL context, which is read and changed in place.

        `target` is GL_TEXTURE_2D, GL_TEXTURE_3D or GL_TEXTURE_CUBE_MAP, or "2d", "3d" or "cube". The keywords
        are `border`, `filter`, `precision` and `device`. Close the result before you delete the texture.
        """
        from .opengl import GlTexture, require_nvidia

        check_keywords("from_opengl", options, ("border", "filter", "precision", "device"))
        shared, texture = GlTexture(name, target), cls.__new__(cls)
        texture._options, texture._resident = texture_options(cube=shared.cube, **options), True
        if options.get("device") == "cpu":
            raise UsageError("An OpenGL texture is shared on its GPU, so device='cpu' does not apply.")
        require_nvidia()
        choose_engine("gpu", 0, None)  # Its error says what to install.
        from .gpu.shared import SharedChain, context_device

        device = context_device(texture._options.device)
        backend: Any = loading.choose_backend(replace(texture._options, device=device))
        with backend.current():
            texture._adopt(SharedChain(shared, shared.grid(texture._options), backend))
        return texture

    def to_opengl(self) -> int:
        """The name of a new, complete texture of the current OpenGL context, with a copy of every level.

        It is yours to delete. To go on changing it, wrap it with `from_opengl`.
        """
        from .opengl import require_context, require_nvidia

        chain = self._open()
        require_context()
        require_nvidia()
        if self.device == "cpu":
            raise UsageError("A texture on the CPU cannot be shared with OpenGL. Make it with device='gpu'.")
        from .gpu.shared import export

        with chain.backend.current(), chain.mapped():
            return export(chain, self._nearest)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._grid.image.shape

    @property
    def axes(self) -> str:
        return self._grid.image.axes

    @property
    def ndim(self) -> int:
        """How many coordinates a point has."""
        return len(self._grid.order)

    @property
    def channels(self) -> int:
        return self._grid.lanes

    @property
    def levels(self) -> int:
        """The number of mip levels, level 0 counted."""
        return len(self._grid.sizes)

    @property
    def closed(self) -> bool:
        return self._chain is None

    @property
    def handles(self) -> tuple[int, ...]:
        """A `cudaTextureObject_t` for each group of four channels. They are valid until `close`."""
        chain = self._open()
        with chain.backend.current():
            return chain.handles(self._nearest)

    @property
    def handle(self) -> int:
        """The `cudaTextureObject_t` of the first four channels: float32, with coordinates from 0 to 1."""
        return self.handles[0]

    def sample(
        self,
        points: Any,
        lod: Any = None,
        *,
        coords: str = "voxel",
        filter: str | None = None,
        gradient: bool = False,
        mix: Any = None,
        precision: str | None = None,
    ) -> Any:
        """The values at points of shape (..., ndim), in array order; for a cube map, directions x, y, z.

        The result has the shape (...), or (..., channels), and lies where the points do. `lod` is one
        level of detail, or one for each point. With `gradient` the result is a pair, whose second array
        has one more axis, of length ndim.
        """
        return sampler.sample(
            [self._open()],
            points,
            keep_channels=bool(self._grid.channel_axes),
            lod=lod,
            volume=None,
            mix=mix,
            coords=coords,
            filter=filter or self._options.filter,
            gradient=gradient,
            precision=precision or self._options.precision,
        )

    def level(self, k: int) -> Any:
        """A copy of one mip level, in unrounded floats: CuPy if the data came from the GPU, else NumPy."""
        chain, grid = self._open(), self._grid
        if not isinstance(k, int | np.integer) or not -self.levels <= k < self.levels:
            raise UsageError(f"There is no level {k!r}: this texture has the levels 0 to {self.levels - 1}.")
        k %= self.levels
        with chain.backend.current(), chain.mapped():
            if k:
                chain.complete()
            voxels = chain.backend.xp.empty((*grid.sizes[k], grid.lanes), grid.real)
            chain.read(k, grid.whole(k), voxels)
            array = grid.as_image(voxels if self._resident else chain.backend.to_host(voxels))
            return array.astype(grid.image.dtype) if grid.labels else array

    def update(self, region: Any, data: Any) -> None:
        """Do what `array[region] = data` would, and refresh the part of each level that this affects.

        `region` holds slices without a step, or whole numbers, and spans all channels.
        """
        chain, grid = self._open(), self._grid
        backend = chain.backend
        spans, wanted = _spans(region, grid)
        shape = [span.stop - span.start for span in spans]
        with backend.current():
            array = loading.on_gpu(data)
            if array is not None and backend.xp is np:
                raise UsageError("The data is on the GPU, but the texture is on the CPU.")
            array = np.asarray(as_array(data)) if array is None else array
            array = _converted(array, grid.image.dtype)
            try:
                padded = (1,) * (array.ndim - len(wanted)) + wanted
                array = np.broadcast_to(array, padded).reshape(shape)
            except ValueError:
                raise UsageError(
                    f"The data has the shape {array.shape}, but the region has {wanted}."
                ) from None
            if array.size:
                with chain.mapped():
                    chain.update(grid.box(spans), backend.asarray(grid.as_voxels(array)))
                backend.wait()

    def build_mipmaps(self, filter: str = "mean", *, border: Any = None) -> None:
        """Fill the levels from level 0, in place, with any filter of `pyramid build`. `update` then keeps it.

        `border` says what a wide filter finds outside. By default it is the texture's if that is "clamp",
        "mirror" or "wrap", and else "ignore".
        """
        chain, grid = self._open(), self._grid
        if self.levels == 1 and max(grid.sizes[0][grid.cube :]) > 1:
            raise UsageError(
                f"The texture of {grid.name} has no room for levels. It needs mipmaps=True and no labels; in "
                "OpenGL, a GL_TEXTURE_MAX_LEVEL above 0, and storage for more than one level."
            )
        if border is None and filter != "mean" and not grid.cube:
            own = zip(grid.image.space, grid.borders, strict=False)
            border = {axis: "ignore" if each == "fill" else each for axis, each in own}
        asked = make_options("build", filter=filter, border=border, cube=grid.cube)
        linear_light = chain.srgb and (asked.filter or "mean") in AVERAGES
        settled = "ignore" if grid.cube else grid.border_of(asked, "ignore")
        with chain.backend.current():
            chain.rebuild(Options(filter=asked.filter or "mean", border=settled, srgb=linear_light))
            chain.backend.wait()

    def close(self) -> None:
        """Free the memory. Handles become invalid."""
        self._chain = self._source = None
        self._release()

    @contextlib.contextmanager
    def _as_source(self) -> Iterator[TextureSource]:
        """Level 0 as the source of `build` or `resample`."""
        chain = self._open()
        self._source = self._source or TextureSource(chain)
        with chain.backend.current(), chain.mapped():
            yield self._source

    def _open(self) -> Chain:
        if self._chain is None:
            raise PyramidError("The texture is closed. Use it inside its `with` block, or before close().")
        return self._chain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"on {self.device}"
        return f"<Texture {self.axes} {self.shape} {self._grid.image.dtype}, {self.levels} levels, {state}>"


def _spans(region: Any, grid: Grid) -> tuple[Region, tuple[int, ...]]:
    """An index as one slice for each axis, and the shape of what it picks."""
    image = grid.image
    parts = Index.of(region).on(image)
    spans = [range(part, part + 1) if isinstance(part, int) else part for part in parts]
    for axis in grid.channel_axes:
        if len(spans[image.axes.index(axis)]) != image.size(axis):
            raise UsageError(f"The region must span all {image.size(axis)} channels along {axis}.")
    shape = tuple(len(part) for part in parts if isinstance(part, range))
    return tuple(slice(span.start, span.start + len(span)) for span in spans), shape


def _converted(array: Any, dtype: np.dtype[Any]) -> Any:
    """New voxels in the texture's type, which must hold them."""
    if array.dtype.kind not in "fiub":
        raise UsageError(f"The data must be real numbers, not {array.dtype}.")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind != "f" and array.dtype != dtype and (converted != array).any():
        raise UsageError(
            f"The data has values that the texture's type, {dtype}, cannot hold. Convert it first."
        )
    return converted
