"""The GPU's codecs: other people's CPU readers judge what it writes, and their files what it reads."""

import numpy as np
import pytest
import tifffile

import pyramid_cli
from pyramid_cli.engines.gpu import codecs, nvcomp

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not nvcomp.find(), reason="needs the extra nvcomp12 or nvcomp13"),
]


def specimen(shape, dtype):
    """Noise over a ramp, with a band of zeros."""
    rng = np.random.default_rng(5)
    data = (np.indices(shape, sparse=True)[1] % 50 + rng.normal(100, 6, shape)).astype(np.int16).astype(dtype)
    data[:, 64:200] = 0
    return data


@pytest.fixture
def done(monkeypatch):
    """Whether each call of the GPU's encoder and decoder succeeded."""
    outcomes = {"encode": [], "decode": []}

    encode, decode = codecs.encode, codecs.decode

    def watch_encode(device, outputs):
        encode(device, outputs)
        outcomes["encode"] += [output.packed is not None for output, _ in outputs if output.packing]

    def watch_decode(*arguments):
        outcomes["decode"].append(is_done := decode(*arguments))
        return is_done

    monkeypatch.setattr(codecs, "encode", watch_encode)
    monkeypatch.setattr(codecs, "decode", watch_decode)
    return outcomes


@pytest.mark.parametrize("codec", ["zstd", "deflate"])
@pytest.mark.parametrize("tile", [None, 128])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((21, 701, 903), "uint16"),
        ((5, 1201, 903, 3), "uint8"),
        ((9, 601, 803), "float32"),
        ((3, 700, 900), "int64"),
    ],
)
def test_stacks(tmp_path, done, codec, tile, shape, dtype):
    data = specimen(shape, dtype)
    pyramid_cli.build(data, tmp_path / "out", device="gpu", compression=codec, tile=tile)
    assert done["encode"] and all(done["encode"])
    for number, level in enumerate(pyramid_cli.build(data, device="gpu")):
        found = tifffile.imread(tmp_path / "out" / f"level_{number}.tif")
        np.testing.assert_array_equal(found.reshape(level.shape), level)
    pyramid_cli.verify(tmp_path / "out")


@pytest.mark.parametrize("codec", ["zstd", "deflate"])
@pytest.mark.parametrize("name", ["out.ome.tif", "out.tif", "out.cog.tif"])
def test_tiled_pyramids(tmp_path, done, codec, name):
    data = specimen((2500, 3001, 3), "uint16")
    pyramid_cli.build(data, tmp_path / name, device="gpu", compression=codec)
    assert done["encode"] and all(done["encode"])
    levels = pyramid_cli.build(data, device="gpu", odd="floor")
    for number in (0, 1):
        np.testing.assert_array_equal(tifffile.imread(tmp_path / name, level=number), levels[number])


@pytest.mark.parametrize("codec", ["blosc", "zstd", "deflate"])
@pytest.mark.parametrize(("ngff", "driver"), [("0.5", "zarr3"), ("0.4", "zarr")])
@pytest.mark.parametrize("shape", [(150, 400, 601), (70, 300, 301, 3)])
def test_ome_zarr(tmp_path, done, codec, ngff, driver, shape):
    tensorstore, data, out = (
        pytest.importorskip("tensorstore"),
        specimen(shape, "uint16"),
        tmp_path / "o.zarr",
    )
    pyramid_cli.build(data, out, device="gpu", compression=codec, ngff=ngff)
    assert done["encode"] and all(done["encode"])
    for number, level in enumerate(pyramid_cli.build(data, device="cpu")[:3]):
        found = (
            tensorstore.open({"driver": driver, "kvstore": f"file://{out}/{number}/"})
            .result()
            .read()
            .result()
        )
        np.testing.assert_array_equal(np.moveaxis(found, 0, -1) if len(shape) == 4 else found, level)
    pyramid_cli.verify(out)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("nodata", [None, 7])
def test_blosc_of_each_size_of_value(tmp_path, done, dtype, nodata):
    zarr, data = pytest.importorskip("zarr"), specimen((70, 400, 601), dtype)
    data[:, 64:200] = nodata or 0
    data[:, 300:] = np.random.default_rng(0).integers(100, size=(70, 100, 601))
    if dtype == "uint8":  # Pieces that do not shrink.
        data[:, 256:] = np.random.default_rng(0).integers(256, size=(70, 144, 601))
    pyramid_cli.build(data, tmp_path / "a.zarr", device="gpu", nodata=nodata)
    assert done["encode"] and all(done["encode"])
    for number, level in enumerate(pyramid_cli.build(data, device="gpu", nodata=nodata)[:2]):
        np.testing.assert_array_equal(zarr.open_array(tmp_path / f"a.zarr/{number}")[:], level)
    np.testing.assert_array_equal(pyramid_cli.resample(tmp_path / "a.zarr", scale=1, device="cpu"), data)


@pytest.mark.parametrize(("depth", "halve"), [(1, None), (4, None), (3, None), (3, "xy")])
@pytest.mark.parametrize(("name", "codec"), [("out.zarr", "blosc"), ("out.pyramid", "zstd")])
def test_blocks_of_many_frames(tmp_path, done, depth, halve, name, codec):
    data = specimen((6 * depth, 512, 640), "uint16").reshape(6, depth, 512, 640)
    tifffile.imwrite(tmp_path / "in.tif", data, compression="zstd", photometric="minisblack")
    options = {"axes": "tzyx", "halve": halve, "device": "gpu", "threads": 1}
    pyramid_cli.build(tmp_path / "in.tif", tmp_path / name, compression=codec, gpu_codecs="all", **options)
    assert done["encode"] and all(done["encode"]) and done["decode"] and all(done["decode"])
    for number, level in enumerate(pyramid_cli.build(data, **options)[:3]):
        if codec == "blosc":
            found = pytest.importorskip("zarr").open_array(tmp_path / name / str(number))[:]
        else:
            found = tifffile.imread(tmp_path / name / f"level_{number}.tif")
        np.testing.assert_array_equal(found.reshape(level.shape), level)
    pyramid_cli.verify(tmp_path / name)


@pytest.mark.parametrize("depth", [2, 3])
def test_large_frames_of_a_plain_file_are_streamed(tmp_path, done, depth):
    data = specimen((3 * depth, 600, 900), "uint16").reshape(3, depth, 600, 900)
    np.save(tmp_path / "in.npy", data)
    options = {"axes": "tzyx", "device": "gpu", "threads": 1}
    pyramid_cli.build(tmp_path / "in.npy", tmp_path / "out", compression="zstd", **options)
    assert done["encode"] and all(done["encode"])
    for number, level in enumerate(pyramid_cli.build(data, **options)[:3]):
        found = tifffile.imread(tmp_path / "out" / f"level_{number}.tif")
        np.testing.assert_array_equal(found.reshape(level.shape), level)


def test_what_does_not_shrink_is_left_to_the_cpu(tmp_path, done):
    data = np.random.default_rng(0).integers(65536, size=(64, 256, 256), dtype=np.uint16)
    pyramid_cli.build(data, tmp_path / "a.zarr", device="gpu")
    assert False in done["encode"]
    np.testing.assert_array_equal(pyramid_cli.resample(tmp_path / "a.zarr", scale=1, device="cpu"), data)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.zarr", "blosc"), ("a.pyramid", "zstd"), ("a.ome.tif", "deflate")]
)
def test_the_same_job_writes_the_same_bytes(tmp_path, done, name, codec):
    tifffile.imwrite(tmp_path / "in.tif", specimen((96, 1024, 1500), "uint16"))
    found = []
    for run in "12":
        (tmp_path / run).mkdir()
        pyramid_cli.build(
            tmp_path / "in.tif", tmp_path / run / name, device="gpu", compression=codec, sync=False
        )
        found.append([path.read_bytes() for path in sorted((tmp_path / run).rglob("*")) if path.is_file()])
    assert done["encode"] and found[0] == found[1]


@pytest.mark.parametrize("codec", ["zstd", "zlib"])
@pytest.mark.parametrize("layout", [{"tile": (128, 256)}, {"rowsperstrip": 37, "predictor": True}], ids=str)
@pytest.mark.parametrize(("shape", "dtype"), [((30, 701, 903), "int16"), ((5, 1201, 903, 3), "uint8")])
def test_decoding(tmp_path, done, codec, layout, shape, dtype):
    data, path = specimen(shape, dtype), tmp_path / "in.tif"
    tifffile.imwrite(path, data, compression=codec, **layout)
    options = {"device": "gpu", "filter": "lanczos3"}
    expected = pyramid_cli.resample(data, (4, 300, 333), **options)
    np.testing.assert_array_equal(pyramid_cli.resample(path, (4, 300, 333), **options), expected)
    assert not done["decode"]
    found = pyramid_cli.resample(path, (4, 300, 333), gpu_codecs="all", memory="40M", **options)
    np.testing.assert_array_equal(found, expected)
    pyramid_cli.build(path, tmp_path / "out", device="gpu", gpu_codecs="all")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out" / "level_0.tif"), data)
    assert done["decode"] and all(done["decode"])


@pytest.mark.parametrize(("codec", "wish"), [("zstd", "encode"), ("zlib", "encode"), ("zlib", "all")])
def test_a_damaged_tile_is_an_error(cli, tmp_path, codec, wish):
    tifffile.imwrite(
        tmp_path / "in.tif", specimen((8, 512, 512), "uint16"), compression=codec, tile=(256, 256)
    )
    with tifffile.TiffFile(tmp_path / "in.tif") as file:
        start, size = file.pages[3].dataoffsets[2], file.pages[3].databytecounts[2]
    data = bytearray((tmp_path / "in.tif").read_bytes())
    data[start + (size - 1) * (codec == "zlib")] ^= 0xFF
    (tmp_path / "in.tif").write_bytes(data)
    done = cli("build", "in.tif", "--device", "gpu", "--gpu-codecs", wish, status=1)
    assert "in.tif" in done.err and "damaged" in done.err
    assert not (tmp_path / "in.pyramid").exists()


@pytest.mark.parametrize(("options", "workers"), [({}, 6), ({"threads": 4}, 4), ({"gpu_codecs": "none"}, 4)])
def test_workers_that_wait_for_the_codec_have_stand_ins(tmp_path, monkeypatch, options, workers):
    monkeypatch.setattr("pyramid_cli.system.machine.usable_cores", lambda: 4)
    data = np.broadcast_to(np.uint16(1), (1024, 2048, 2048))
    about = pyramid_cli.build(data, tmp_path / "a.zarr", device="gpu", memory="8G", dry_run=True, **options)
    assert about["plan"]["workers"] == workers
