"""KTX2 inputs."""

from __future__ import annotations

import re
import struct
import threading
from typing import Any

from ....codecs import zstd_frame
from ....core.errors import PyramidError
from ....core.limits import check_expansion, check_metadata
from ....core.options import Options
from ....storage.file import InputFile, Part, damaged, decoding, spool
from ...base import Source
from ...scans.voxels import inflating
from ...views.upright import upright
from ..chain import Chain, Place
from ..color import PRIMARIES, declaring
from ..source import TextureSource, check_chain
from ..texel_formats import BY_VULKAN, TexelFormat
from . import header

_COMPRESSIONS = {header.ZSTD: "zstd", header.ZLIB: "deflate"}
_TURNS = {"ld": 2, "lu": 3, "ru": 4}
"""The orientations of TIFF for those of KTX2."""


def open_ktx2(file: InputFile, options: Options) -> Source:
    identifier, vulkan, _, width, height, depth, layers, faces, levels, scheme, *spans = header.HEADER.unpack(
        file.read(0, header.HEADER.size)
    )
    if identifier != header.IDENTIFIER:
        raise damaged(file.name, "it does not begin as a .ktx2 file does")
    if vulkan not in BY_VULKAN or scheme not in (header.NONE, *_COMPRESSIONS):
        what = "Basis Universal texels" if not vulkan else f"texels of Vulkan format {vulkan}"
        what = f"supercompression {scheme}" if vulkan in BY_VULKAN else what
        raise PyramidError(
            f"{file.name} has {what}, which pyramid does not read. Of the codecs it reads BC1 to BC7. "
            "Convert it with ktx transcode or ktx extract."
        )
    format, rank = BY_VULKAN[vulkan], 3 if depth else 2 if height else 1
    chain = Chain(format, rank, width, height or 1, depth or 1, layers or 1, faces, levels or 1)
    check_chain(chain, file.name)
    index = list(header.LEVEL.iter_unpack(file.read(header.HEADER.size, header.LEVEL.size * chain.levels)))
    for level, (start, stored, size) in enumerate(index):
        if size != chain.level_bytes(level) or (stored != size and not scheme):
            raise damaged(file.name, f"level {level} does not have the size that its texels take")
        file.require(start + stored)
        check_expansion(stored, size, file.name)

    keys = _key_values(file, *spans[2:4])
    swizzle = keys.get(header.SWIZZLE, "rgba")
    picks, has_alpha = _swizzled(format, swizzle) or _swizzled(format, "rgba") or ((), False)
    fields = _color_space(file, spans[0], format, has_alpha and header.NO_ALPHA not in keys)
    source = _Ktx2Source(file, chain, picks, options, **fields)
    source.locate(scheme, *index[source.level][:2])
    if not _swizzled(format, swizzle):
        source.notes = [f"{file.name} asks for the swizzle {swizzle[:8]!r}. Its channels are read as stored."]
    orientation = keys.get(header.ORIENTATION, "")
    if orientation[2:] == "o" and rank == 3:
        source.notes = [
            *source.notes,
            f"The slices of {file.name} run towards the viewer, and keep that order.",
        ]
    return upright(source, _TURNS.get(orientation[:2]))


def _key_values(file: InputFile, start: int, size: int) -> dict[str, str]:
    check_metadata(size, file.name)
    data, at, found = file.read(start, size), 0, {}
    while at + 4 <= size:
        (length,) = struct.unpack_from("<I", data, at)
        if not length:
            raise damaged(file.name, "one of its keys is empty")
        key, _, value = data[at + 4 : at + 4 + length].decode("latin-1").partition("\0")
        if key in (header.SWIZZLE, header.ORIENTATION, header.NO_ALPHA):
            found[key] = value.rstrip("\0")
        at += 4 + length + -length % 4
    return found


def _swizzled(format: TexelFormat, swizzle: str) -> tuple[tuple[int, ...], bool] | None:
    """The components that a shader is to see, and whether the last is alpha. None if some are constants."""
    lacking = str.maketrans("rgba"[len(format.picks) :], "0001"[len(format.picks) :])
    found = re.fullmatch(
        r"(?:([rgba])\1\1|([rgba])00|([rgba]{2})0|([rgba]{3}))([rgba1])", swizzle.translate(lacking)
    )
    if not found:
        return None
    letters = "".join(filter(None, found.groups())).rstrip("1")
    return tuple(format.picks["rgba".index(letter)] for letter in letters), found[5] != "1"


def _color_space(file: InputFile, start: int, format: TexelFormat, has_alpha: bool) -> dict[str, Any]:
    *_, primaries, transfer, flags, _, _, _ = header.DESCRIPTOR.unpack(
        file.read(start, header.DESCRIPTOR.size)
    )
    named = next((name for name, number in header.TRANSFERS.items() if number == transfer), None)
    if format.kind == "SRGB":
        named = "srgb"
    elif named == "linear" and (
        format.dtype not in ("uint16", "float16", "float32") or len(format.picks) < 3
    ):
        named = None  # Writers say so of data, and of 8-bit pictures that declared nothing.
    fields = declaring(named, next((each for each, (_, n) in PRIMARIES.items() if n == primaries), None))
    alpha = "premultiplied" if flags & header.PREMULTIPLIED else "straight"
    return fields | {"alpha": alpha if has_alpha else None}


class _Ktx2Source(TextureSource):
    """A supercompressed level is one stream, so it is first unpacked into a temporary file."""

    format = "ktx2"
    _blocks: InputFile | None = None

    def locate(self, scheme: int, start: int, size: int) -> None:
        self._scheme, self._lock = scheme, threading.Lock()
        self._stream = Part(self.file, start, size, self.file.name)
        if not scheme:
            self._blocks = self._stream
            return
        codecs = filter(None, (self.chain.format.codec, _COMPRESSIONS[scheme]))
        self.details = {**self.details, "compression": "+".join(codecs)}
        self.spool = self.chain.level_bytes(self.level)
        if scheme == header.ZSTD:
            self._window = zstd_frame.window_bytes(self._stream.head(zstd_frame.HEAD), self.file.name)
            self.memory = min(self._window, self.spool)

    def prepare(self, folder: str | None) -> None:
        with self._lock, decoding(self.file.name):
            if self._blocks is not None:
                return
            stream = self._stream.stream()
            if self._scheme == header.ZSTD:
                unpacked = zstd_frame.decompressing(stream, self._window)
            else:
                unpacked = inflating(stream)
            blocks = spool(unpacked, self.file.name, folder, self.spool + 1)
            if blocks.size != self.spool:
                raise damaged(self.file.name, f"level {self.level} does not unpack to its size")
            self._blocks = blocks

    def stored(self) -> tuple[InputFile, Place]:
        self.prepare(None)
        assert self._blocks is not None
        return self._blocks, Place(0, self.chain.slice_bytes(self.level))

    def close(self) -> None:
        if self._blocks is not None:
            self._blocks.close()
        super().close()
