"""What every list of points provides, and the meaning of the names of its columns."""

from __future__ import annotations

import contextlib
import re
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import PyramidError, UsageError
from ...core.units import normalise_unit

NAMES = ("x", "y", "z", "lod", "volume")
_DOUBTFUL = ("volume", "slice")
_FILLERS = {"position", "pos", "coordinate", "coord", "location", "centroid", "center", "centre"}
COUNTS = {"px", "pixel", "pixels", "voxel", "voxels"}


class Batch(NamedTuple):
    numbers: NDArray[Any]
    """Floats of shape (point, column)."""
    places: NDArray[Any]
    """The line or row of each point, for messages."""

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        return Batch(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))


class Heading(NamedTuple):
    """What a cell of a header says about its column."""

    name: str
    unit: str | None = None
    exact: bool = True
    """Whether the cell is the bare name, which wins over one such as "Position X"."""


class Points(ABC):
    """A list of points. Opening it reads its header only."""

    name: str
    names: tuple[str, ...] = ()
    """Which of `NAMES` each column is, or "slice". Empty if the file does not say."""
    doubtful: tuple[str, ...] = ()
    """Names from the header that may turn out not to matter. Their cells are NaN where they are no number."""
    width: int
    """The number of columns in a batch."""
    units: dict[str, str]
    """The units of length that the header gives."""
    world: str | None = None
    """The patient's frame, LPS or RAS, if the file names one, as 3D Slicer's do."""
    notes: list[str]
    place = "line"
    first_place = 1
    """The line of the header, or else of the first point."""
    by_position = False
    """Whether the format has no room for names, so that the place of a column must say what it is."""
    size = 0
    """Bytes in all, or 0 if that is not known."""
    tell: Callable[[], int]
    close: Callable[[], None]

    def __init__(self, name: str) -> None:
        self.name, self.units, self.notes = name, {}, []

    def position(self) -> int:
        """How many of the `size` bytes the batches so far stand for."""
        return self.tell()

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The points in order, a few MB at a time."""

    def adopt(self, cells: Sequence[str], where: str) -> list[int]:
        """Take the names from a header, and return the positions of the columns that matter."""
        found = headings(cells)
        chosen: dict[str, int] = {}
        for name in (*NAMES, "slice"):
            rivals = [i for i, heading in found.items() if heading.name == name]
            rivals = [i for i in rivals if found[i].exact] or rivals
            if len(rivals) > 1 and name != "slice":
                raise PyramidError(
                    f"{where} has {len(rivals)} columns for {name}. Rename all but one, or name the columns "
                    "by position with --columns, where _ skips one."
                )
            if rivals and (name != "slice" or "z" not in chosen):
                chosen[name] = rivals[0]
        if not chosen:
            return []
        self.names, self.width = tuple(chosen), len(chosen)
        self.doubtful = tuple(name for name in chosen if name in _DOUBTFUL)
        self.units = {name: unit for name, i in chosen.items() if (unit := found[i].unit)}
        if others := [
            cell.strip()[:30] for i, cell in enumerate(cells) if cell.strip() and i not in chosen.values()
        ]:
            listed = ", ".join(others[:8]) + ", ..." * (len(others) > 8)
            self.notes.append(f"These columns of {self.name} are not used: {listed}.")
        return list(chosen.values())

    def assign(self, columns: Sequence[str], width: int) -> list[int]:
        """Take the names of `--columns`, and return the positions of those that matter."""
        if len(columns) != width:
            raise UsageError(f"--columns names {len(columns)} columns, but {self.name} has {width}.")
        used = [i for i, name in enumerate(columns) if name != "_"]
        self.names, self.width = tuple(columns[i] for i in used), len(used)
        return used


def parse_columns(text: str) -> tuple[str, ...]:
    """The value of `--columns`."""
    names = tuple(name.strip().lower() or "_" for name in text.split(","))
    used = [name for name in names if name != "_"]
    if set(used) - set(NAMES) or len(set(used)) != len(used) or not used:
        raise UsageError(
            f"--columns {text!r} must be different names out of {', '.join(NAMES)}; _ skips a column."
        )
    return names


def headings(cells: Sequence[str]) -> dict[int, Heading]:
    """The cells of a header that name a column, such as "X", "x (µm)" or "Position X", by position."""
    plain = [unicodedata.normalize("NFKC", cell).strip(" \t\n#%\"'\ufeff\u200b").lower() for cell in cells]
    for prefix in ("axis-", "centroid-"):  # napari and scikit-image count axes in array order.
        numbered = [cell for cell in plain if re.fullmatch(rf"{prefix}\d", cell)]
        if numbered and sorted(numbered) == [f"{prefix}{i}" for i in range(min(len(numbered), 3))]:
            plain = ["xyz"[len(numbered) - 1 - int(cell[-1])] if cell in numbered else cell for cell in plain]
    return {i: heading for i, cell in enumerate(plain) if (heading := _heading(cell))}


def _heading(cell: str) -> Heading | None:
    if cell in (*NAMES, "slice"):
        return Heading(cell)
    if cell in ("xm", "ym"):  # Fiji's centre of mass.
        return Heading(cell[0], exact=False)
    # U+FFFD is what the µ of a Windows code page is decoded as.
    words = [word for word in re.split(r"[\s_./()\[\]-]+", cell.replace("\ufffd", "u")) if word]
    words = [word for word in words if word not in _FILLERS and word not in COUNTS]
    if not words or words[0] not in NAMES[:3] or len(words) > 2:
        return None
    unit = normalise_unit(words[1]) if len(words) == 2 else None
    return None if len(words) == 2 and unit is None else Heading(words[0], unit, exact=False)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Words the failures of reading, so that none is taken for one of writing."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise PyramidError(f"The points cannot be read from {name}: {cause}. Check --points.") from error
