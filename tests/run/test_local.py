"""The executor's dealings with an engine that is slow to start, does not start, or runs short of memory."""

import threading

import numpy as np
import pytest
from run.helpers import assert_same, halved, levels, names, save, volume

import pyramid_cli as pyramid
from pyramid_cli.engines import choose_engine
from pyramid_cli.engines.base import DeviceMemoryError, InPlaceWorker
from pyramid_cli.engines.cpu import CpuEngine
from pyramid_cli.run.execute import choice, local
from pyramid_cli.run.execute.blocks import BlockRunner


class Hampered(CpuEngine):
    """The CPU engine, with hooks that are called before it starts and before each block."""

    kind = device = "hampered"
    starts_slowly = True
    in_place = False

    def reads_files_for(self, stage):
        return False

    def on_start(self):
        pass

    def on_block(self, data):
        pass

    def start(self):
        self.on_start()
        super().start()

    def worker(self):
        inner, engine = super().worker(), self

        class Hooked(InPlaceWorker):
            def reserve(self, nbytes):
                return inner.reserve(nbytes)

            def run(self, steps, data, results, cells):
                engine.on_block(data)
                inner.run(steps, data, results, cells)

        return Hooked()


@pytest.fixture
def engine(monkeypatch):
    hampered = Hampered()

    def choose(device, *more):
        return choose_engine(device, *more) if device == "cpu" else (hampered, "for the test")

    for module in (local, choice):
        monkeypatch.setattr(module, "choose_engine", choose)
    monkeypatch.setattr(choice, "_GPU_START", -1)
    return hampered


def raiser(error):
    def fail(*arguments):
        raise error

    return fail


def assert_right(big):
    assert_same(levels(big.out)[:2], [big.data, halved(big.data)])
    pyramid.verify(big.out)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_level_0_is_written_while_the_engine_starts(big, engine, monkeypatch, compression):
    copied, copy_base = threading.Semaphore(0), BlockRunner.copy_base
    monkeypatch.setattr(BlockRunner, "copy_base", lambda *args: (copy_base(*args), copied.release())[0])

    def wait_for_two_blocks():
        assert copied.acquire(timeout=60) and copied.acquire(timeout=60)

    engine.on_start = wait_for_two_blocks
    pyramid.build(big.path, big.out, device="gpu", compression=compression, threads=2, sync=False)
    assert_right(big)


def test_auto_falls_back_to_the_cpu_with_a_note(big, engine):
    engine.on_start = raiser(RuntimeError("no context"))
    about = pyramid.build(big.path, big.out, sync=False)
    assert (
        about["device"] == "cpu"
        and "did not start, so the CPU does the work (no context)" in about["notes"][-1]
    )
    assert_right(big)


@pytest.mark.parametrize(
    ("hook", "error", "words"),
    [
        ("on_start", RuntimeError("no context"), "did not start: no context"),
        ("on_block", DeviceMemoryError("out of memory"), "too little free memory"),
        ("on_block", pyramid.PyramidError("the device was lost"), "the device was lost"),
    ],
)
def test_an_engine_that_was_asked_for_never_falls_back(scan, tmp_path, engine, hook, error, words):
    setattr(engine, hook, raiser(error))
    with pytest.raises(pyramid.PyramidError, match=words):
        pyramid.build(scan.path, scan.out, device="gpu")
    assert names(tmp_path) == ["scan.tif"]


def test_blocks_shrink_until_their_allocations_succeed(big, engine):
    refused, engine.max_extent = [], None

    def allocate(data):
        if data.nbytes > 4 << 20:
            refused.append(data.nbytes)
            raise DeviceMemoryError

    engine.on_block = allocate
    assert pyramid.build(big.path, big.out, device="gpu", threads=1, sync=False)["device"] == "hampered"
    assert refused
    assert_right(big)


def test_one_failed_allocation_costs_a_worker_and_no_finished_block(big, engine):
    calls = []

    def allocate(data):
        calls.append(None)
        if len(calls) == 3:
            raise DeviceMemoryError

    engine.on_block = allocate
    keywords = {"device": "gpu", "threads": 2, "sync": False, "levels": 2}
    blocks = pyramid.build(big.path, big.out, dry_run=True, **keywords)["plan"]["blocks"]
    pyramid.build(big.path, big.out, **keywords)
    assert len(calls) == blocks + 1
    assert_right(big)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_undeclared_nan_is_noted(tmp_path, dtype):
    data = -volume((9, 40, 40), dtype)
    data[0, 0, :2] = np.inf

    def notes(**options):
        path = save(tmp_path / "a.tif", data)
        return " ".join(pyramid.build(path, tmp_path / "out", force=True, sync=False, **options)["notes"])

    assert "NaN" not in notes()
    data[5, 7, 9] = np.nan
    assert "--nodata nan" in notes() and "NaN" not in notes(nodata="nan")


def test_progress_rises_to_the_size_of_the_input(big):
    seen = []
    pyramid.build(big.path, big.out, filter="lanczos3", sync=False, progress=lambda *now: seen.append(now))
    assert seen == sorted(seen) and seen[-1] == (big.data.nbytes, big.data.nbytes)
