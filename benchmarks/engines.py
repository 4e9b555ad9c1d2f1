"""Whether `--device auto` takes the faster engine, for jobs of many kinds on 2 to 16 cores."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path

import numpy as np

from . import camera
from .harness import PYRAMID, Report, cores, on_cores
from .volumes import GIB, delete, engines, flush, time_making_in_turn

SUITES = ("gpu",)

JOBS = (
    (1, "build", "a.pyramid"),
    (1, "build", "a.zarr"),
    (4, "build", "a.zarr"),
    (1, "build --compression zstd", "a.zarr"),
    (0.25, "build --compression deflate", "a.pyramid"),
    (4, "resample --scale 0.39 --filter lanczos3", "a.tif"),
    (0.25, "resample --scale 0.39 --filter median", "a.tif"),
    (1, "resample --rotate 30", "a.tif"),
    (0.25, "resample --rotate 30 --filter bspline", "a.tif"),
    (4, "build --filter gaussian --skip-base", "a.pyramid"),
    (1, "sample", "a.npy"),
    (0.25, "sample --gradient", "a.npy"),
)
"""GiB, command and result."""
POINTS = 10**7


def run(report: Report) -> None:
    if "gpu" not in engines(report):
        return
    with report.folder() as folder:
        np.save(folder / "points.npy", np.random.default_rng(0).random((POINTS, 3), np.float32))
        for gib, words, name in JOBS[:2] if report.quick else JOBS:
            source, result = folder / f"{gib}.tif", folder / name
            if not source.exists():
                flush(camera.save(source, round(gib * GIB / camera.PLANE_BYTES)))
            command: list[str | Path] = [*PYRAMID, *words.split(), source, "-o", result, "--no-sync"]
            command += ["--points", folder / "points.npy", "--coords=unit"] * words.startswith("sample")
            for count in sorted({min(count, cores()) for count in (2, 4, 8, 16)}):
                delete(result)
                with on_cores(count):
                    chosen, reason = _choice(command)
                    other = [*command, "--device", "gpu" if chosen == "cpu" else "cpu"]
                    ours, theirs = time_making_in_turn(result, [command, other], 2)
                work = f"{gib:g} GiB, {words} to {name}, {count} cores: auto takes the {chosen}"
                report.within(work, ours, "the other", theirs, at_most=1.1, reason=reason)


def _choice(command: list[str | Path]) -> tuple[str, str]:
    """The kind of engine, and why. `sample` has no dry run."""
    if "sample" in command:
        said = subprocess.run(command, capture_output=True, check=True, text=True).stderr
        return re.findall(r"points on (cpu|gpu)", said)[0], ""
    plan = json.loads(
        subprocess.run([*command, "--dry-run", "--json"], capture_output=True, check=True).stdout
    )
    return plan["device"][:3], plan["device_reason"]
