"""How fast a GPU and few cores turn a long TIFF into OME-Zarr, once they have started."""

from __future__ import annotations

from . import camera
from .files_zarr import FEW_CORES
from .harness import Report, on_cores
from .volumes import engines, flush, peak_mib, time_job

SUITES = ("gpu",)
_FEW_PLANES = 2


def run(report: Report) -> None:
    """Starting is what the same command takes for a few planes."""
    if "gpu" not in engines(report) or report.peer("tensorstore") is None:
        return
    gib, times = report.gib or (1 if report.quick else 32), []
    with report.folder() as folder:
        for depth in (_FEW_PLANES, camera.depth_of(gib)):
            source, result = camera.save(folder / "camera.tif", depth), folder.resolve() / "result.ome.zarr"
            flush(source)
            with on_cores(FEW_CORES):
                times.append(time_job("build --no-sync --device gpu", source, result, 3))
            camera.check_zarr("gpu", result)
    start, whole = times
    work = f"{gib:g} GiB TIFF to OME-Zarr, GPU and {FEW_CORES} cores"
    report.within(work, whole, "starting", start, cpu_seconds=whole.cpu_seconds, peak_mib=peak_mib(whole))
    report.figure(f"{work}, after starting", gib / (whole.seconds - start.seconds), "GiB/s", at_least=6)
