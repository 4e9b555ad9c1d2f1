"""Points in a `.npy` file: a table, a single column, or records with named fields."""

from __future__ import annotations

import tokenize
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ...core.errors import PyramidError
from .base import Batch, Points, reading

_BATCH_BYTES = 1 << 20


class NpyPoints(Points):
    place, first_place = "row", 0

    def __init__(self, name: str, file: BinaryIO, columns: Sequence[str] | None, seekable: bool) -> None:
        super().__init__(name)
        self._file, self._given = file, 0
        try:
            read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, by_columns, self._dtype = read(file)
        except (ValueError, SyntaxError, tokenize.TokenError) as error:
            raise PyramidError(f"{name} has a damaged .npy header. Save it again.") from error
        fields = self._dtype.names or ()
        if not 1 <= len(shape) <= 2 - bool(fields) or min(shape) < 0 or not 0 < (*shape, 1)[1] <= 4096:
            raise PyramidError(
                f"{name} has the shape {shape}, but must have one row for each point: (N, 3) in 3D."
            )
        self._count, self._stored = (*shape, 1)[:2]
        self._by_columns = by_columns and self._stored > 1
        if self._by_columns and not seekable:
            raise PyramidError(
                f"{name} is in Fortran order, which cannot be streamed. Give --points a plain file."
            )
        self._start = file.tell() if self._by_columns else 0

        self.width, self.by_position = len(fields) or self._stored, not fields
        self._used = list(range(self.width))
        if columns:
            self._used = self.assign(columns, self.width)
        elif fields:
            self._used = self.adopt(fields, name)
            if not self._used:
                raise PyramidError(f"{name} has no field x. Name its fields by position with --columns.")
        kinds = [self._dtype[i] for i in self._used] if fields else [self._dtype]
        if odd := next((kind for kind in kinds if kind.kind not in "fiu" or self._dtype.hasobject), None):
            raise PyramidError(f"{name} holds {odd}, but points must be real numbers.")
        self._real = (
            np.float32 if all(kind.kind == "f" and kind.itemsize <= 4 for kind in kinds) else np.float64
        )

    def _read(self, count: int) -> Any:
        with reading(self.name):
            data = self._file.read(count * self._dtype.itemsize)
        if len(data) < count * self._dtype.itemsize:
            raise PyramidError(
                f"{self.name} is cut short: its header promises {self._count} points. Save it again."
            )
        return np.frombuffer(data, self._dtype)

    def position(self) -> int:
        """By the points, since columns are not read in the file's order."""
        return -(-self.size * self._given // max(self._count, 1))

    def batches(self) -> Iterator[Batch]:
        step = max(1, min(_BATCH_BYTES // 8, _BATCH_BYTES // (self._stored * self._dtype.itemsize)))
        for first in range(0, self._count, step):
            count = min(step, self._count - first)
            numbers = np.empty((count, self.width), self._real)
            rows = None if self._by_columns else self._read(count * self._stored)
            for k, column in enumerate(self._used):
                if rows is None:
                    self._file.seek(self._start + (column * self._count + first) * self._dtype.itemsize)
                    numbers[:, k] = self._read(count)
                elif self._dtype.names:
                    numbers[:, k] = rows[self._dtype.names[column]]
                else:
                    numbers[:, k] = rows[column :: self._stored]
            self._given += count
            yield Batch(numbers, np.arange(first, first + count))
