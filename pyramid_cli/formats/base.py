"""What every format provides: a Source to read regions from, a Sink to write regions to, or both."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from ..core.facts import Fact
from ..core.frozen import Frozen
from ..core.image import Image, Region
from ..core.location import Location
from ..core.options import Options
from ..core.packing import Packed, Packing
from .series import SeriesList

Receipt = Any
"""What a sink must remember of one write, as plain JSON data: offsets, byte counts, checksums."""


class Append(Frozen):
    """A region that is encoded, and waits for its place at the end of a file."""

    reserve: Callable[[], object]
    """Takes the place. The order of these calls is the order of the file."""
    write: Callable[[], Receipt]

    @classmethod
    def of_all(cls, parts: Sequence[Append]) -> Append:
        return cls(lambda: [part.reserve() for part in parts], lambda: [part.write() for part in parts])

    def complete(self) -> Receipt:
        self.reserve()
        return self.write()


class Shortfall(Frozen):
    """An input holds less than its header declares, as after an acquisition that was stopped early."""

    cause: str
    """A sentence that names the file, and says what was declared and what was found."""
    axis: str
    """The slowest axis in storage that is longer than 1."""
    whole: int
    """How many of the first indices along that axis are there in full."""


class Source(ABC):
    """An image that is read a region at a time. Opening one reads headers only."""

    image: Image
    format: str
    """The name that `--format` has for it, where it can be written; else any short name."""
    files: Sequence[str] = ()
    """Every local file or folder that is read, so that none is written to and a change is noticed."""
    version: str | None = None
    """Stands for a remote input, and changes with it."""
    notes: Sequence[str] = ()
    """Sentences for the user on how the file was understood."""
    shortfall: Shortfall | None = None
    """What the file lacks of `image`. Only a `--region` inside its whole part is then read."""
    levels: Sequence[Image] = ()
    """All levels, finest first, where the file is itself a pyramid."""
    series: SeriesList = SeriesList.of([])
    """All images of the input, and which of them this is. A reader of one image may leave it empty."""
    details: Mapping[str, Any] = {}
    """More JSON data for `info`, such as compression and stored bytes."""

    chunk: tuple[int, ...] = ()
    """The piece that is decoded as one, for each axis. Empty where any region costs only its own bytes."""
    order: tuple[int, ...] = ()
    """Indices of the axes from the slowest in storage to the fastest. Empty for the order of `image`."""
    memory: int = 0
    """Most bytes held from `prepare` to `close`, such as a picture that can only be decoded whole."""
    scratch: int = 0
    """Most bytes that each thread needs during `read`, besides `out`."""
    spool: int = 0
    """Bytes of temporary disk space that `prepare` needs."""
    on_device: bool = False
    """Whether `read` fills CuPy's arrays."""

    def prepare(self, folder: str | None) -> None:  # noqa: B027
        """Do the heavy work that must precede `read`. Unnamed temporary files go into `folder`."""

    @abstractmethod
    def read(self, region: Region, out: NDArray[Any]) -> None:
        """Fill `out`, which may have any strides, with a region inside the image.

        Thread-safe. It may use as many threads as `system.threads` allows, and so may a sink's `write`.
        """

    def packing(self) -> Packing | None:
        """How the image is stored, if `read_packed` can give its chunks."""
        return None

    def read_packed(self, region: Region, room: NDArray[Any]) -> Packed | None:
        """The stored chunks that a region of one frame touches, in a buffer. None if only `read` will do."""
        return None

    def view(self, region: Region) -> Any | None:
        """The region without a copy, if the image is an array in memory."""
        return None

    def file_location(self, region: Region) -> Location | None:
        """Where a region lies, if a local file holds its values as one plain array. It is not for plug-ins.

        This stands in for `read`, so a subclass that changes what `read` does must change it too.
        """
        return None

    def linear_textures(self, border: float | None) -> tuple[int, ...]:
        """CUDA textures of four lanes each, if the image lies in such. None as the border clamps."""
        return ()

    def label_images(self) -> Mapping[str, Callable[..., Source]]:
        """By name, what opens each image of ids that belongs to this one, on this one's grid in the file.

        Given the number of one of its stored levels, that opens the level as it is.
        """
        return {}

    def close(self) -> None:  # noqa: B027
        """Release files and memory."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class Sink(ABC):
    """A result that is written a region at a time, in any order, from any thread.

    The constructor touches no file: it refuses what the format cannot hold and settles the layout.
    The run then calls `open`, `write` for every region, `finish` and `close`. It opens the sink under a
    temporary path, and it alone syncs the result and gives it its name.
    """

    folder: ClassVar[bool] = False
    """Whether the result is a folder."""
    resumable: ClassVar[bool] = False
    """Whether `open(resume=True)` and `restore` work."""

    fields: ClassVar[frozenset[Fact]] = frozenset()
    """The facts that it writes where other programs find them."""
    recorded: ClassVar[frozenset[Fact]] = frozenset()
    """Those that it writes into a record that only `pyramid` reads."""
    takes_nan: ClassVar[bool] = False
    """Whether it holds floats, so that NaN can stand for missing values."""
    takes_shear: ClassVar[bool] = False
    """Whether its readers understand a sheared grid. If not, an image is resampled onto an orthogonal one."""

    levels: dict[int, Image]
    """The levels by number, with the axes in the order in which they are stored."""
    notes: Sequence[str] = ()
    sidecars: Mapping[str, bytes] = {}
    """Small files that belong beside the result, by the suffix that is added to its name."""
    documents: Collection[str] = ()
    """The files inside a folder that are neither levels nor the metadata that every result has."""
    memory: int = 0
    """Most bytes held from `open` to `close`."""
    scratch: int = 0
    """Most bytes that each thread needs during `write`, besides `data`."""
    appends: float = 0
    """Where the order of writes would show in the result: what `start_append` may hold for each byte."""
    slowness: int = 0
    """For a very slow codec, its time as a multiple of a copy's. Small blocks then share it evenly."""

    def __init__(self, levels: Mapping[int, Image], options: Options) -> None:
        """A resampled image is level 0; with `--skip-base` there is no level 0."""
        self.levels = dict(levels)
        self.options = options

    @classmethod
    def joins_channels(cls, image: Image) -> bool:
        """Whether it takes the channels of this image as the samples of its pixels."""
        return False

    @classmethod
    def settle(cls, image: Image, options: Options) -> tuple[Options, list[str]]:
        """The options with what the format implies for the values of this source, and notes for the user."""
        return options, []

    @classmethod
    def cannot_hold(cls, image: Image, options: Options) -> Collection[Fact]:
        """Which of its facts it cannot write for this image, such as scales that differ between channels."""
        return ()

    @property
    def stored_levels(self) -> dict[int, Image]:
        """The levels as a reader will find them."""
        return self.levels

    def unit(self, level: int) -> tuple[int, int, int]:
        """Along z, y and x, what regions start and end on multiples of, except at the image's far edge."""
        return 1, 1, 1

    def times_in_unit(self, level: int) -> int:
        """The same along t, in time points."""
        return 1

    def disk_bytes(self) -> tuple[int, int]:
        """The least and the most space that writing takes."""
        size = sum(image.nbytes for image in self.levels.values())
        return size, size

    def path_of(self, level: int) -> str | None:
        """Where a level lies inside a folder."""
        return None

    @abstractmethod
    def open(self, path: str, resume: bool = False) -> None:
        """Create the file or folder, or with `resume` reopen what a broken run left there."""

    @abstractmethod
    def write(self, level: int, region: Region, data: NDArray[Any]) -> Receipt:
        """Store a region, which spans all samples and any number of time points and channels.

        `data` may have any strides, and is reused afterwards.
        """

    def packing(self, level: int) -> Packing | None:
        """How a level is stored, if `write_packed` can take its chunks."""
        return None

    def write_packed(self, level: int, region: Region, packed: Packed) -> Receipt:
        """As `write`, for a region of one frame that is compressed already."""
        raise NotImplementedError

    def can_copy(self, level: int, source: Source) -> bool:
        """Whether a source with the voxels of a level has them in the very chunks that are written."""
        return False

    def write_copy(self, level: int, region: Region, data: NDArray[Any], source: Source) -> Receipt:
        """As `write`, if it `can_copy`. `data` was decoded from the source's chunks, so they are sound."""
        raise NotImplementedError

    def start_append(self, level: int, region: Region, data: NDArray[Any] | Packed) -> Append:
        """The first half of `write` or `write_packed`, if it `appends`. `data` is reused afterwards."""
        raise NotImplementedError

    def view(self, level: int, region: Region) -> Any | None:
        """The memory of a region, if the result is an array. Filling it takes the place of `write`."""
        return None

    def restore(self, receipt: Receipt) -> None:  # noqa: B027
        """Take note of a `write` that another process did: an earlier run, or a worker of a cluster."""

    def holds(self, receipt: Receipt) -> bool:
        """Whether what an earlier run wrote is still there. If that is not known yet, `finish` checks."""
        return True

    def checkpoint(self) -> None:  # noqa: B027
        """Bring every finished `write` to disk, so that a journal may call it done."""

    @abstractmethod
    def finish(self, about: Mapping[str, Any]) -> Receipt:
        """Write what makes the result whole. `about` is the object of `pyramid.json`.

        Only the sink of a member returns anything, for its `CollectionSink`.
        """

    def close(self) -> None:  # noqa: B027
        """Release files. Called after a failure too."""
