"""The CPU engine reads a cached, uncompressed file by itself while it halves it."""

import os

import numpy as np
import pytest
import tifffile
from values.judge import TYPES, Case, assert_right, few_values, noise

import pyramid_cli
from pyramid_cli.formats.array import ArraySource
from pyramid_cli.formats.common.sources import FlatSource


@pytest.fixture
def device():
    return "cpu"


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """The regions that the source itself has read. Frames and rows of any size go to the engine."""
    (tmp_path / "probe").write_bytes(b"1")
    with open(tmp_path / "probe", "rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except (AttributeError, OSError):
            pytest.skip("this system cannot read from its cache alone")
    monkeypatch.setattr("pyramid_cli.run.execute.blocks._LARGE_FRAME", 0)
    monkeypatch.setattr("pyramid_cli.run.execute.calls._LONG_RUN", 0)
    regions, read = [], FlatSource.read
    monkeypatch.setattr(FlatSource, "read", lambda *given: (regions.append(given[1]), read(*given)))
    return regions


def judge(case, path):
    levels, answers = case.run("cpu", path, skip_base=True), case.answers()[1:]
    for number, (level, answer) in enumerate(zip(levels, answers, strict=True), 1):
        assert_right(level, answer, f"level {number} of {case}")


def saved(data, folder):
    np.save(folder / "a.npy", data)
    return folder / "a.npy"


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_in_many_slabs(tmp_path, reads, dtype):
    shape = (9, 21, 35) if dtype.endswith("int64") else (19, 75, 523)  # Their reference is slow.
    case = Case(noise(shape, dtype), "zyx")
    judge(case, saved(case.data, tmp_path))
    assert not reads


@pytest.mark.parametrize("size", [3000, 1 << 24])
@pytest.mark.parametrize(
    ("axes", "shape", "dtype", "options"),
    [
        ("yx", (700, 1001), "uint8", {}),
        ("yxs", (301, 650, 3), "uint8", {}),
        ("yxs", (90, 70, 4), "uint8", {"alpha": "weight", "srgb": True}),
        ("yxc", (33, 40, 5), "uint16", {"levels": 2}),
        ("tcyx", (3, 2, 37, 50), "float32", {"nodata": 0}),
        ("zcyx", (9, 2, 20, 31), "int16", {"border": 7}),
        ("tzyx", (2, 6, 21, 34), "uint16", {"halve": "xy"}),
        ("zyx", (17, 30, 45), "uint32", {"labels": True}),
        ("zyx", (17, 30, 45), "uint16", {"filter": "max"}),
        ("zyx", (17, 30, 45), "uint16", {"region": {"z": (2, 15), "y": (1, 29), "x": (3, 40)}}),
    ],
    ids=str,
)
def test_axes_and_options(tmp_path, reads, block_bytes, size, axes, shape, dtype, options):
    block_bytes(size)
    case = Case(few_values(shape, dtype, count=9), axes, None, options)
    judge(case, saved(case.data, tmp_path))
    assert not reads


def test_tiff_pages_with_directories_between_them(tmp_path, reads):
    case = Case(noise((9, 33, 47), "uint16"), "zyx")
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for plane in case.data:
            writer.write(plane, metadata=None)
    judge(case, tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (lambda data: data.astype(">u2"), {}),
        (np.asfortranarray, {}),
        (np.asarray, {"filter": "gaussian"}),
        (np.asarray, {"border": "mirror", "region": {"x": (-4, 50)}}),
    ],
)
def test_the_source_reads_what_the_engine_cannot(tmp_path, reads, stored, options):
    case = Case(noise((9, 33, 47), "uint16"), "zyx", None, options)
    judge(case, saved(stored(case.data), tmp_path))
    assert reads


def test_a_file_that_is_not_cached(tmp_path, reads):
    case = Case(noise((24, 512, 512), "uint16"), "zyx", None, {"levels": 3})
    with open(saved(case.data, tmp_path), "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    judge(case, tmp_path / "a.npy")


def test_a_file_that_is_shortened_meanwhile(tmp_path, reads, monkeypatch):
    path, locate = saved(noise((16, 64, 64), "uint16"), tmp_path), FlatSource.file_location
    monkeypatch.setattr(
        FlatSource, "file_location", lambda *given: (os.truncate(path, 99_999), locate(*given))[1]
    )
    with pytest.raises(pyramid_cli.PyramidError, match="changed while it was being read"):
        pyramid_cli.build(path, skip_base=True, device="cpu")


def test_a_last_number_that_may_have_lost_digits(tmp_path, reads):
    header = b"NRRD0004\ntype: uint16\ndimension: 3\nsizes: 8 8 6\nencoding: text\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + (b"40000 " * (8 * 8 * 4))[:-4])
    with pytest.raises(pyramid_cli.PyramidError, match="give --region z=0:3"):
        pyramid_cli.build(tmp_path / "a.nrrd", region="z=0:4", skip_base=True, device="cpu")


def test_an_array_in_memory_is_not_copied(monkeypatch):
    monkeypatch.setattr(ArraySource, "read", lambda *given: pytest.fail("it was copied"))
    case = Case(noise((1024, 1024), "uint16"), "yx", None, {"levels": 2})
    case.judge(case.run("cpu"))
