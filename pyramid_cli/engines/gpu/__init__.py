"""The GPU engine. Importing this package loads no CUDA library: `GpuEngine.start` does."""

from __future__ import annotations

import threading
from typing import Any

from ...core.errors import PyramidError
from .. import driver
from ..base import DeviceCodecs, Engine, KernelError, Worker

_CODEC_OVERHEAD = 64 << 20
_BATCH_BLOCKS = 4
"""Blocks are so many times larger where they are compressed, since each is one batch for nvCOMP."""


class GpuEngine(Engine):
    kind = "gpu"
    starts_slowly = True
    in_place = False
    overhead = 288 << 20
    block_bytes = 32 << 20
    most_workers = 8

    def __init__(self, index: int | None = None) -> None:
        self.index = index or 0
        self.device = f"gpu:{self.index}"
        self._name = "GPU"

    def has_codecs(self) -> bool:
        from . import nvcomp

        return nvcomp.find() is not None

    def use_codecs(self, codecs: DeviceCodecs) -> None:
        self.codecs = codecs
        if any(codecs):
            self.overhead += _CODEC_OVERHEAD
        if codecs.encodes:
            self.block_bytes *= _BATCH_BLOCKS
            self.waiting_workers = 2  # One for its batch, and one for its turn.

    def check(self) -> None:
        if obstacle := driver.obstacle(self.index):
            raise KernelError(f"{self.device} cannot be used: {obstacle}. Or pass --device cpu.")
        from . import compiler, cuda

        cuda.check_index(self.index)
        compiler.probe(self.index)

    def start(self) -> None:
        context = threading.Thread(target=driver.warm_up, args=(self.index,), daemon=True)
        context.start()
        try:
            from . import nvcomp, worker

            if any(self.codecs):
                nvcomp.library()
        except ImportError as error:
            cause = " ".join(str(error).split())[:200]
            raise PyramidError(
                f"cuda-bindings cannot be loaded: {cause} Reinstall it, or pass --device cpu."
            ) from error
        finally:
            context.join()
        self.check()
        self._name = worker.open_device(self.index)

    def describe(self) -> str:
        return self._name

    def free_memory(self) -> int:
        from . import worker

        return worker.free_memory(self.index)

    def worker(self) -> Worker:
        from .worker import GpuWorker

        return GpuWorker(self.index)


def survey() -> list[dict[str, Any]]:
    """One entry for each GPU, or one that says why there is none."""

    def unusable(device: str, reason: object) -> dict[str, Any]:
        return {"device": device, "name": None, "usable": False, "reason": str(reason), "memory": None}

    if obstacle := driver.obstacle():
        return [unusable("gpu", driver.obstacle(0) or obstacle)]
    found = []
    for index in range(max(driver.count(), 1)):
        engine = GpuEngine(index)
        if obstacle := driver.obstacle(index):
            found.append(unusable(engine.device, obstacle))
            continue
        try:
            engine.start()
            entry = {
                "name": engine.describe(),
                "usable": True,
                "reason": None,
                "memory": engine.free_memory(),
            }
            found.append({"device": engine.device, **entry})
        except PyramidError as error:
            found.append(unusable(engine.device, error))
    return found
