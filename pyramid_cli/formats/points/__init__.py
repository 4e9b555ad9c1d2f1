"""Lists of points in, and tables of values out: CSV and `.npy`, of any length."""

from __future__ import annotations

import gzip
import os
import sys
from collections.abc import Sequence
from typing import Any

from ...core.errors import PyramidError
from .base import Batch, Points, reading
from .csv_in import CsvPoints
from .npy_in import NpyPoints

__all__ = ["Batch", "Points", "open_points"]


def open_points(path: str, columns: Sequence[str] | None = None, decimal: str | None = None) -> Points:
    """The points of a file, or of standard input for "-". `columns` names them by position."""
    name = "standard input" if path == "-" else path
    with reading(name):
        file: Any = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        try:
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            head = stream.peek(8)
            points: Points
            if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise PyramidError(f"{name} is a workbook or an archive. Save the points as CSV or .npy.")
            if head.startswith(b"\x93NUMPY"):
                points = NpyPoints(name, stream, columns, seekable=stream is file and file.seekable())
            else:
                points = CsvPoints(name, stream, columns, decimal)
        except BaseException:
            file.close()
            raise
    points.size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    points.tell, points.close = file.tell, file.close
    return points
