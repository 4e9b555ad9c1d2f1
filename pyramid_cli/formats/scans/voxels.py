"""The voxels behind a header: in place, in a file of their own, or in a compressed stream."""

from __future__ import annotations

import binascii
import math
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ...core.errors import PyramidError
from ...core.image import Image, Region
from ...core.limits import check_expansion, check_image, check_metadata
from ...core.location import Location
from ...core.options import Options
from ...storage.file import InputFile, Part, decoding, spool
from ..base import Shortfall
from ..common.sources import FlatSource

_PIECE = 1 << 20
_SURPLUS = 1 << 24
"""How much is unpacked beyond the declared voxels, for data that lies at the end of its stream."""


class _Pieces:
    """The pieces of a generator, as much of a stream as `spool` needs."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = self._until_cut(pieces), memoryview(b"")
        self.cut: EOFError | None = None
        """Set if the stream broke off before its own end."""

    def _until_cut(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from pieces
        except EOFError as error:
            self.cut = error

    def drain(self) -> None:
        for _ in self._pieces:
            pass

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            piece = next(self._pieces, None)
            if piece is None:
                return 0
            self._rest = memoryview(piece)
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _gzip(stream: BinaryIO, stored: np.dtype[Any]) -> Iterator[bytes]:
    import zlib

    data = stream.read(_PIECE)
    while True:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes gzip's wrapping and zlib's.
        while not inflater.eof:
            piece = inflater.decompress(data, _PIECE)
            data = inflater.unconsumed_tail or (b"" if inflater.eof else stream.read(_PIECE))
            if not (piece or data or inflater.eof):
                raise EOFError("the compressed data ends early")
            yield piece
        data = inflater.unused_data + stream.read(2)
        if not data.startswith(b"\x1f\x8b"):
            return


def _bzip2(stream: BinaryIO, stored: np.dtype[Any]) -> Iterator[bytes]:
    import bz2

    with bz2.open(stream) as unpacked:
        while piece := unpacked.read1(_PIECE):
            yield piece


def _text(stream: BinaryIO, stored: np.dtype[Any]) -> Iterator[bytes]:
    number = float if stored.kind == "f" else int
    while data := stream.read(1 << 16):
        while (byte := stream.read(1)).strip() and len(data) < _PIECE:
            data += byte
        yield np.array([number(word) for word in data.replace(b",", b" ").split()], stored).tobytes()


def _hex(stream: BinaryIO, stored: np.dtype[Any]) -> Iterator[bytes]:
    digits = b""
    while data := stream.read(_PIECE):
        digits = digits[len(digits) // 2 * 2 :] + b"".join(data.split())
        yield binascii.unhexlify(digits[: len(digits) // 2 * 2])


_UNPACKERS: dict[str, Callable[[BinaryIO, np.dtype[Any]], Iterator[bytes]]] = {
    "deflate": _gzip,
    "bzip2": _bzip2,
    "text": _text,
    "hex": _hex,
}


def inflating(stream: BinaryIO) -> _Pieces:
    """What a stream of zlib holds, for `spool`."""
    return _Pieces(_gzip(stream, np.dtype(np.uint8)))


def packing_of(file: InputFile) -> str | None:
    """How a whole file is compressed."""
    head = file.head(4)
    return "deflate" if head[:3] == b"\x1f\x8b\x08" else "bzip2" if head[:3] == b"BZh" else None


def unpacked_head(file: InputFile, count: int) -> bytes:
    """The first bytes of a file that may be compressed as a whole."""
    packing = packing_of(file)
    if packing is None:
        return file.head(count)
    head = b""
    for piece in _UNPACKERS[packing](file.stream(), np.dtype(np.uint8)):
        head += piece[: count - len(head)]
        if len(head) == count:
            break
    return head


class Voxels(FlatSource):
    """An array at `offset` of the data that begins at `start` of a file; -1 puts it at the data's end.

    Packed data allows no partial reading, so `prepare` unpacks it to a temporary file. Only then does it
    show whether all of it is there.
    """

    def __init__(
        self,
        file: InputFile,
        image: Image,
        stored: np.dtype[Any],
        format: str,
        options: Options,
        *,
        start: int = 0,
        offset: int = 0,
        packing: str | None = None,
        order: tuple[int, ...] = (),
        header: InputFile | None = None,
    ) -> None:
        check_image(image, (header or file).name)
        self._owned, self._packing, self._at_end = (header or file, file), packing, offset == -1
        self._options, self._size = options, math.prod(image.shape) * stored.itemsize
        self._unpacked_shortfall: Shortfall | None = None
        if offset < -1 or start < 0:
            raise ValueError("its data has a negative offset")
        if packing is None:
            data, offset = file, max(file.size - self._size, start) if self._at_end else start + offset
        else:
            check_metadata(offset, file.name)
            check_expansion(file.size - start, self._size, file.name)
            self._packed = Part(file, start, max(file.size - start, 0), file.name)
            data, offset = Part(file, 0, 0, file.name), max(offset, 0)
            self.spool = data.size = offset + self._size
            self.memory = 8 * _PIECE
        super().__init__(data, image, offset, stored, format=format, order=order, partial=not self._at_end)
        self.files = tuple(dict.fromkeys(path for each in self._owned for path in each.files))
        self.details = {"compression": packing or "none", "stored_bytes": file.size}

    def prepare(self, folder: str | None) -> None:
        if self._packing is None or not isinstance(self.file, Part):
            return
        with decoding(self.file.name):
            stream = _Pieces(_UNPACKERS[self._packing](self._packed.stream(), self.stored))
            self.file = copy = spool(stream, self.file.name, folder, self.spool + _SURPLUS)
            if self._at_end and copy.size == self.spool + _SURPLUS:
                raise PyramidError(f"{copy.name} holds far more data than its header describes.")
            if self._packing == "deflate":
                stream.drain()  # The checksum comes at the very end.
            if stream.cut and (self._at_end or copy.size >= self.spool):
                raise stream.cut
        if self._at_end:
            self.offset = max(copy.size - self._size, 0)
            copy.require(self._size)
        elif copy.size < self.spool:
            # The last number of a text may have lost digits.
            self._unpacked_shortfall = self.shortfall_of(copy.size - (self._packing == "text"))
            if not self._options.region:
                self._require(self.image.whole)

    def read(self, region: Region, out: NDArray[Any]) -> None:
        self._require(region)
        super().read(region, out)

    def file_location(self, region: Region) -> Location | None:
        self._require(region)
        return super().file_location(region)

    def _require(self, region: Region) -> None:
        if short := self._unpacked_shortfall:
            index, renamed = self.image.axes.index(short.axis), self._options.axes or ""
            if region[index].stop > short.whole:
                axis = renamed[index] if len(renamed) == len(region) else short.axis
                raise PyramidError(
                    f"{short.cause} To read the part that is whole, give --region {axis}=0:{short.whole}."
                )

    def close(self) -> None:
        for file in (self.file, *self._owned):
            file.close()
