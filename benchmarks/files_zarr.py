"""Camera data to a Blosc OME-Zarr, from a TIFF and from an OME-Zarr, beside tensorstore and acquire-zarr.

Whole processes, on the cores that this one may use. Without `--gib`, half a GiB a core, up to 8.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from . import camera
from .harness import PYRAMID, Report, Timing, cores, on_cores
from .volumes import delete, engines, flush, peak_mib, time_making

SUITES = ("cpu", "gpu")

PEERS = Path(__file__).with_name("peers")
LEVELS = 6
"""What the script writes. Ours goes on to the end, which adds next to nothing."""
FEW_CORES = 4
"""For the GPU, which is meant to need few."""


def run(report: Report) -> None:
    if report.peer("tensorstore") is None:
        return
    # acquire-zarr halves z only where that is longer than a chunk, which takes over half a GiB.
    gib = report.gib or (1 if report.quick else min(max(cores() / 2, 1), 8))
    with report.folder() as folder:
        source = camera.save(folder / "camera.tif", camera.depth_of(gib))
        flush(source)
        contest = _Contest(report, folder.resolve() / "result.ome.zarr")
        contest.from_tiff(f"{gib:g} GiB TIFF to OME-Zarr", source)
        if "gpu" in engines(report):
            contest.on_few_cores(f"{gib:g} GiB TIFF to OME-Zarr, GPU and {FEW_CORES} cores", source)
        contest.ours(source, "cpu", repeat=1)
        source.unlink()
        contest.from_zarr(
            f"{gib:g} GiB OME-Zarr to its levels", contest.result.rename(folder / "camera.ome.zarr")
        )


class _Contest:
    """Each way of making the result gives its time and the size on disk."""

    def __init__(self, report: Report, result: Path) -> None:
        self.report, self.result = report, result

    def ours(self, source: Path, device: str, repeat: int = 3) -> tuple[Timing, int]:
        command = [*PYRAMID, "build", "--no-sync", "--device", device, source, "-o", self.result]
        return time_making(self.result, command, repeat), camera.check_zarr(device, self.result)

    def script(self, source: Path) -> tuple[Timing, int]:
        command = [sys.executable, PEERS / "with_tensorstore.py", source, self.result, str(LEVELS)]
        return time_making(self.result, command, 3), camera.check_zarr("tensorstore", self.result)

    def from_tiff(self, work: str, source: Path) -> None:
        report, work = self.report, f"{work}, {cores()} cores"
        (ours, size), (theirs, their_size) = self.ours(source, "auto"), self.script(source)
        peaks = {"peak_mib": peak_mib(ours), "their_peak_mib": peak_mib(theirs)}
        report.faster(work, ours, "tensorstore", theirs, 1.3 if cores() <= 2 else 1.2, **peaks)
        report.figure(f"{work}: size against tensorstore", size / their_size, "x", at_most=1)
        streamed = None
        if report.peer("acquire_zarr", "acquire-zarr"):
            command = [sys.executable, PEERS / "with_acquire_zarr.py", source, self.result]
            streamed = time_making(self.result, command, 1)
            camera.check_zarr("acquire-zarr", self.result, tolerance=2)
        report.faster(work, ours, "acquire-zarr", streamed)
        if "gpu" in engines(report):
            best = min(
                (self.ours(source, device, 2)[0] for device in ("cpu", "gpu")), key=lambda t: t.seconds
            )
            report.within(f"{work}, auto", ours, "the faster engine", best, at_most=1.1)

    def on_few_cores(self, work: str, source: Path) -> None:
        with on_cores(FEW_CORES):
            (ours, size), (theirs, their_size) = self.ours(source, "gpu"), self.script(source)
        self.report.faster(work, ours, "tensorstore", theirs, at_least=2.5)
        share = ours.cpu_seconds / theirs.cpu_seconds
        self.report.figure(f"{work}: processor time against tensorstore", share, "x", at_most=0.25)
        self.report.figure(f"{work}: size against tensorstore", size / their_size, "x", at_most=1.1)

    def from_zarr(self, work: str, source: Path) -> None:
        os.sync()
        ours, theirs = self.ours(source, "auto")[0], self.script(source.resolve() / "0")[0]
        self.report.faster(
            f"{work}, {cores()} cores", ours, "tensorstore", theirs, 2 if cores() >= 16 else None
        )
        delete(self.result)
