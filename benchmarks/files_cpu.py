"""A 1 GiB TIFF to stacks on the CPU, whole process, beside a tifffile and tinybrain script and `cp`."""

from __future__ import annotations

import sys
from pathlib import Path

from .harness import PYRAMID, Report
from .volumes import GIB, MIB, Volume, flush, time_job, time_making, time_making_in_turn

SUITES = ("cpu",)

# tinybrain is fastest on a Fortran-order view, one level a call.
SCRIPT = """
import os, sys, tifffile, tinybrain
level, number = {read}.T, 0
os.mkdir(sys.argv[2])
while max(level.shape) > 1:
    factors = tuple(min(n, 2) for n in level.shape)
    level, number = tinybrain.downsample_with_averaging(level, factors, num_mips=1)[0], number + 1
    tifffile.imwrite(f"{{sys.argv[2]}}/level_{{number}}.tif", level.T, photometric="minisblack")
"""
READS = {"imread": "tifffile.imread(sys.argv[1])", "memmap": "tifffile.memmap(sys.argv[1], mode='c')"}


def run(report: Report) -> None:
    for dtype in ("uint16", "float32"):
        volume = Volume(64 * MIB if report.quick else GIB, dtype, 1024)
        work = f"{volume} TIFF to stacks"
        with report.folder() as folder:
            source, result = volume.save(folder / "volume.tif"), folder / "result"
            flush(source)
            commands: dict[str, list[str | Path]] = {}
            for name, read in READS.items() if report.peer("tinybrain") else ():
                commands[name] = [sys.executable, "-c", SCRIPT.format(read=read), source, result]
                time_making(result, commands[name], 1)
                volume.check_stacks("tinybrain", result, 1, steps=3)
            command = [*PYRAMID, "build", "--device=cpu", "--no-sync", "--skip-base", source, "-o", result]
            *theirs, ours = time_making_in_turn(
                result, [*commands.values(), command], 2 if report.quick else 15
            )
            scripts = dict(zip(commands, theirs, strict=True))
            volume.check_stacks(work, result, 1)
            for name in READS:
                peer = f"tifffile.{name} and tinybrain"
                report.faster(
                    f"{work} --skip-base",
                    ours,
                    peer,
                    scripts.get(name),
                    at_least=1.1 if name == "memmap" else 1.3,
                )
            ours = time_job("build --device cpu --no-sync", source, result, 3)
            volume.check_stacks(work, result)
            report.within(work, ours, "cp", time_making(result, ["cp", source, result], 3))
