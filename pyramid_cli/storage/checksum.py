"""The CRC-32 of a file whose pieces are written in any order.

A CRC is linear: that of a file is the XOR of one term for each piece, which depends only on the piece's
bytes and on where it ends. Terms can be taken by any thread or process, and their total does not depend
on how the file was cut. The result is the ordinary CRC-32 of zlib, gzip and PNG.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import NotBuiltError

try:
    from ._crc import multiply, shift
except ImportError as error:
    raise NotBuiltError(error) from error

_ONES = 0xFFFFFFFF


def crc32(data: Any, start: int = 0) -> int:
    """`zlib.crc32` of a flat buffer, by the processor's carry-less multiplication where that pays."""
    return zlib.crc32(data, start) if len(data) < 2048 else _hardware()(data, start)


def crc32c(data: Any) -> bytes:
    """The Castagnoli checksum, as Zarr stores it."""
    import google_crc32c

    return google_crc32c.value(bytes(data)).to_bytes(4, "little")


def remainder(data: Any, start: int = 0) -> int:
    """The CRC register after `data`, without the inversions that `crc32` makes before and after."""
    return crc32(data, start ^ _ONES) ^ _ONES


def term(register: int, end: int) -> int:
    """What a piece that ends at byte `end` adds to its file's total, given its `remainder`."""
    return multiply(register, shift(-end))


def spaced_term(registers: Sequence[int], stride: int, end: int) -> int:
    """The sum of the terms of pieces whose ends lie `stride` apart, the last at `end`."""
    factor = shift(stride)
    return term(functools.reduce(lambda total, one: multiply(total, factor) ^ one, registers), end)


def file_crc32(total: int, size: int) -> int:
    """The CRC-32 of a file of `size` bytes, from the XOR of all terms. Zero bytes need none."""
    return multiply(total ^ _ONES, shift(size)) ^ _ONES


@functools.cache
def _hardware() -> Callable[[Any, int], int]:
    import imagecodecs

    return imagecodecs.deflate_crc32 if imagecodecs.DEFLATE.available else zlib.crc32
