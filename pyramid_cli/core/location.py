"""Where uncompressed voxels lie in an open file, for an engine that reads them by itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Location(NamedTuple):
    descriptor: int
    offset: int
    """Of a region's first value."""
    strides: Mapping[str, int]
    """In bytes, by axis."""
    dtype: np.dtype[Any]
    """With the file's byte order."""
