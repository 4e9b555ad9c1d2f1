"""Which engine does a job, and which codecs run on it. Both follow from the job and the machine alone."""

from __future__ import annotations

import math
from typing import TypeGuard

from ...core.packing import Packing
from ...core.stage import Stage
from ...core.warp.stage import WarpStage
from ...engines import choose_engine, cpu_engine
from ...engines.base import DeviceCodecs, Engine
from ...engines.gpu.nvcomp import blosc_piece, find
from ..job import Job
from .base import Note
from .frames import copies_chunks

# Seconds for a GiB, as `python -m benchmarks engines` found them. Only their ratios matter.
_MOVING = 0.2
"""On one core, to read or to write."""
_ONE_FILE = 0.2
"""To write, on any number of cores."""
_DECODING = 0.7
_CPU_ENCODING = {"none": 0, "blosc": 1, "zstd": 4.6, "zlib": 25, "gzip": 25, "lzw": 6, "jpeg": 2}
_GPU_ENCODING = {"blosc": 0.09, "zstd": 0.35, "zlib": 0.35, "gzip": 0.35}
_BUS = 0.06

# Seconds for a job.
_GPU_START = 0.2
"""Starting CUDA, pinning buffers, and giving both back."""
_CODEC_START = {"blosc": 0.15, "zstd": 0.25, "zlib": 0.25, "gzip": 0.25}
"""Loading nvCOMP, and waiting for its last batch."""
_SCALING = 0.9
"""Cores share memory and the GIL, so n of them do the work of n to this power."""


def engine_for(job: Job, threads: int) -> tuple[Engine, str]:
    """The engine, not yet started, and the reason in a few words."""
    options = job.options
    if options.device != "auto":
        return choose_engine(options.device, job.nbytes, options.memory if job.alone else None)
    cpu = _seconds(job, threads, on_gpu=False)
    if cpu <= _GPU_START:
        return cpu_engine(), "the job ends before a GPU would have started"
    engine, reason = choose_engine("auto", None, options.memory)
    if engine.kind == "cpu":
        return engine, reason
    gpu = _seconds(job, threads, on_gpu=True)
    reason = f"an estimated {cpu:.1f} s on {threads} core{'s' * (threads > 1)}, and {gpu:.1f} s with the GPU"
    return engine if gpu < cpu else cpu_engine(), reason


def _seconds(job: Job, threads: int, on_gpu: bool) -> float:
    """The time that the job takes at the most heavily used of the cores, the disk and the GPU."""
    read, work = job.source.image.nbytes / 2**30, job.work
    cores = read * (_MOVING + _DECODING * bool(job.source.chunk))
    packed = _levels_for_gpu(job) if on_gpu and find() else []
    bus, disk, gpu, start = read * _BUS, 0.0, 0.0, _GPU_START
    for level, image in job.layout.levels.items():
        size, packing = image.nbytes / 2**30, _to_encode(job, level)
        codec = packing.codec if packing else "none"
        if level in packed:
            gpu, start = gpu + size * _GPU_ENCODING[codec], _GPU_START + _CODEC_START[codec]
        else:
            bus += size * _BUS * (level > 0 or not work.base)
            cores += size * (_MOVING + _CPU_ENCODING.get(codec, 6))
            disk += size * _ONE_FILE * (codec == "none" and not job.in_memory)
    if on_gpu:
        return start + max(cores / threads**_SCALING + bus, disk, gpu)
    frames = math.prod(work.frames)
    return max((cores + frames * sum(map(_filtering, work.stages))) / threads**_SCALING, disk)


def _filtering(stage: Stage) -> float:
    """The seconds that one core takes for a frame."""
    inputs, outputs = (math.prod(shape) * stage.arithmetic.lanes for shape in (stage.extent, stage.shape))
    if isinstance(stage, WarpStage):
        return outputs * (2e-9 if stage.filter in ("nearest", "linear") else 10e-9)
    if stage.is_copy:
        return 0
    if stage.is_halving:
        return inputs * 0.12e-9
    if stage.arithmetic.family in ("median", "mode"):
        return max(inputs, outputs) * 26e-9
    # Loading and storing a value costs as much as 20 taps.
    taps = 20 + sum(axis.taps * min(axis.m / axis.n, 1) for axis in stage.axes if axis)
    return max(inputs, outputs) * taps * stage.cell.itemsize * stage.arithmetic.parts * 0.0043e-9


def device_codecs(job: Job, engine: Engine, note: Note) -> DeviceCodecs:
    """What `--gpu-codecs` leaves to the engine."""
    if engine.kind == "cpu":
        return DeviceCodecs()
    levels, wish = _levels_for_gpu(job), job.options.gpu_codecs
    decodes = wish == "all" and _suits_gpu(packing := job.source.packing()) and not packing.planar
    usable = bool(levels or decodes) and engine.has_codecs()
    if wish == "all" and not (usable and decodes):
        absent = "that needs pip install 'mip-pyramid[nvcomp13]' (or nvcomp12)"
        why = absent if decodes else "it takes only TIFF in zstd or deflate"
        note(f"The GPU does not decode {job.name}: {why}.")
    return DeviceCodecs(frozenset(levels), decodes) if usable else DeviceCodecs()


def _levels_for_gpu(job: Job) -> list[int]:
    """nvCOMP has no levels of compression, and its files of ids are half as large again as the CPU's."""
    options, sink, source = job.options, job.layout, job.work.source
    if options.gpu_codecs == "none" or options.compression_level is not None or options.labels:
        return []
    lanes = source.size(source.lane_axis or "s")
    return [
        n for n, image in sink.levels.items() if _suits_gpu(_to_encode(job, n)) and image.size("s") == lanes
    ]


def _to_encode(job: Job, level: int) -> Packing | None:
    is_copied = level == 0 and copies_chunks(job.work, job.source, job.layout)
    return None if is_copied else job.layout.packing(level)


def _suits_gpu(packing: Packing | None) -> TypeGuard[Packing]:
    if packing is None or packing.predictor == 3 or packing.big_endian:
        return False
    if packing.codec == "blosc":
        return blosc_piece(math.prod(packing.chunk)) > 0
    return packing.codec in ("zstd", "zlib", "gzip")
