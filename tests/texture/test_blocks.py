"""Sampling block by block gives the bits of sampling the whole."""

import numpy as np
import pytest
from texture.truth import noise, scatter

from pyramid_cli import UsageError
from pyramid_cli.texture import loading, sampler
from pyramid_cli.texture.blocks import BlockChain
from pyramid_cli.texture.grid import Grid
from pyramid_cli.texture.query import make_query
from pyramid_cli.texture.spool import answer_all
from pyramid_cli.texture.texture import texture_options

ASKED = {"lod": None, "volume": None, "mix": None, "coords": "voxel", "filter": "linear", "gradient": False}


@pytest.fixture
def chain_of(device, tmp_path):
    made = []

    def make(data, room=None, **keywords):
        options = texture_options(device=device, **keywords)
        source, backend = loading.open_data(data, options), loading.choose_backend(options)
        grid = Grid(source.image, "the test", options, mipmaps=True)
        with backend.current():
            if room:
                made.append(BlockChain(grid, backend, source, room, str(tmp_path)))
                if room < 1 << 20:  # The planner cuts nothing so small.
                    made[-1].block = 7, 9, 11
            else:
                made.append(loading.load(grid, source, backend, 1 << 28))
        return made[-1]

    yield make
    for chain in made:
        chain.close()


def assert_same(whole, cut, points, **asked):
    expected, found = (
        sampler.sample(chains, points, keep_channels=True, precision="exact", **{**ASKED, **asked})
        for chains in (whole, cut)
    )
    for a, b in zip(
        *((each if asked.get("gradient") else [each]) for each in (expected, found)), strict=True
    ):
        np.testing.assert_array_equal(b, a)


@pytest.mark.parametrize("border", [2, "ignore", "clamp", "mirror", "wrap"])
@pytest.mark.parametrize(("shape", "room"), [((301,), 300), ((45, 38), 3000), ((23, 18, 29), 30_000)])
def test_blocks_give_the_same_bits(chain_of, shape, room, border):
    data = noise(shape, "int16")
    points = np.concatenate(
        [scatter(shape, 3000), scatter(shape, 300, beyond=400), np.full((1, len(shape)), np.nan)]
    )
    whole, cut = [chain_of(data, border=border)], [chain_of(data, room, border=border)]
    assert_same(whole, cut, points)
    assert_same(whole, cut, points, filter="nearest", gradient=True)
    assert_same(whole, cut, points, lod=np.linspace(0, 5, len(points)), gradient=True)


def test_a_set_with_one_member_in_blocks(chain_of):
    first, second = noise((20, 21, 6)), noise((30, 9, 6), "float64")
    first[first > 100] = second[second > 100] = -1
    options = {"axes": "yxs", "nodata": -1}
    small = chain_of(second, **options)
    whole, cut = [chain_of(first, **options), small], [chain_of(first, 9000, **options), small]
    points = scatter((20, 21))
    assert_same(whole, cut, points, gradient=True)
    assert_same(whole, cut, points, mix=np.linspace(-1, 2, 12), gradient=True, lod=0.5)
    assert_same(whole, cut, points, volume=np.arange(len(points)) % 2)


def test_a_few_points_read_only_their_voxels(chain_of):
    data = noise((128, 128, 128))
    chain = chain_of(data, 1 << 28)
    read, sizes = chain._source.read, []
    chain._source.read = lambda region, out: (sizes.append(out.size), read(region, out))
    assert_same([chain_of(data)], [chain], np.array([[1.5, 2, 3], [120, 125.5, 99], [60, 60, 60.5]]))
    assert sum(sizes) <= 3 * 5**3
    with pytest.raises(UsageError, match="does not fit in memory"):
        chain.update(((0, 1), (0, 1), (0, 1)), data[:1, :1, :1, None])


@pytest.mark.parametrize("crowded", [False, True])
def test_many_batches_share_one_reading_of_the_volume(chain_of, crowded):
    data, random = noise((70, 54, 88)), np.random.default_rng(0)
    whole, cut = [chain_of(data), chain_of(data[:9])], [chain_of(data, 1 << 28), chain_of(data[:9])]
    cut[0].block = 10, 54, 88
    read, sizes = cut[0]._source.read, []
    cut[0]._source.read = lambda region, out: (sizes.append(out.size), read(region, out))

    def query(count):
        points = random.random((count, 3)) * (5 if crowded else data.shape)
        asked = ASKED | {"volume": random.random(count) < 0.1, "gradient": True, "precision": "exact"}
        return make_query([chain.grid for chain in cut], np.asarray, points, **asked)[0]

    queries = [query(2000 - n) for n in range(21)]
    with cut[0].backend.current():
        for asked, (back, found) in zip(queries, answer_all(cut, iter(queries), 2000), strict=True):
            assert np.array_equal(back.points, asked.points)
            assert all(map(np.array_equal, found, sampler.answer(whole, asked)))
    assert sum(sizes) < 7 * data.size
