"""Runs a plan on this machine. Each thread takes a block from reading to writing, so all three overlap."""

from __future__ import annotations

import errno
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress

from ...core.errors import BudgetError, PyramidError
from ...core.frozen import replace
from ...core.plan import Plan
from ...core.work import Work
from ...engines import choose_engine, cpu_engine, first_line
from ...engines.base import DeviceMemoryError, Engine, KernelError
from ...formats.base import Receipt, Sink
from ...system import machine
from ...system.threads import allow_threads, start_thread
from ...system.turns import Turn, share_with_turns
from .. import budget
from ..job import Job
from ..journal import Journal
from .base import Executor, Note, PlanLimits
from .blocks import BlockRunner
from .carry import Carry, FileCarry, MemoryCarry
from .choice import device_codecs, engine_for
from .cuts import with_cuts
from .frames import SourceReader, is_workable
from .workspace import Workspace

_SMALL_CARRY = 32 << 20
"""The most that a job on files keeps in memory between passes, unless `--memory` grants it more."""
_HEAD_START = 1 << 30
"""So much of level 0 is copied while a GPU starts. That needs no engine, and takes about as long."""
_UNLIMITED = 1 << 62


class LocalExecutor(Executor):
    def __init__(self, job: Job, note: Note, engine: Engine | None = None) -> None:
        """Without an `engine`, the options choose one."""
        super().__init__(job, note)
        options = job.options
        self._threads = options.threads or machine.usable_cores()
        self._carries: dict[str, Carry] = {}
        try:
            self._use(*((engine, "the array lies there") if engine else engine_for(job, self._threads)))
        except BudgetError:
            if not self._may_fall_back():
                raise
            self._use_cpu("the memory budget is too small for the GPU")

    def check_device(self) -> None:
        if self._may_fall_back():
            engine, reason = choose_engine("auto", None, None, check=True)
            if engine.kind == "cpu":
                self._use(engine, reason)

    def _may_fall_back(self) -> bool:
        return self.job.options.device == "auto" and self.kind != "cpu" and not self.job.on_device

    def _use_cpu(self, reason: str) -> None:
        self._use(cpu_engine(), reason)

    def _use(self, engine: Engine, reason: str) -> None:
        self._engine: Engine = engine
        self.kind, self.device, self.arrays, self.reason = engine.kind, engine.device, engine.arrays, reason
        self._started = threading.Event()
        self._start_failure: Exception | None = None
        engine.use_codecs(device_codecs(self.job, engine, self.note))
        # Waiting workers may all wake at once, so there are none beyond a --threads that was given.
        workers = self._threads + (0 if self.job.options.threads else engine.waiting_workers)
        self._workers = min(workers, engine.most_workers or workers)
        thread_bytes = budget.THREAD_BYTES if self.job.alone else 0

        def plan_in(job: Job, room: int) -> Plan:
            self.limits = PlanLimits(room, self._workers, engine.block_bytes, engine.max_extent, thread_bytes)
            return self._plan_of(self.limits, job)

        if self.job.on_device:
            self.plan, self._room, fixed = plan_in(self.job, _UNLIMITED), _UNLIMITED, 0
        else:
            self.plan, self._room, fixed = budget.fit(self.job, engine.overhead, plan_in)
        if aside := budget.set_aside(self.job):
            room = (self.job.options.memory or 0) - aside - self.job.held_bytes
            with suppress(BudgetError):
                self.adopt(self.limits._replace(memory=max(room, 0)))
        self.memory = fixed + self.plan.memory

    def _plan_of(self, limits: PlanLimits, job: Job) -> Plan:
        first, second, z, y, x = ((0, n) for n in (*job.work.frames, *job.source.image.extent))
        whole = SourceReader(job.source, job.work).view((first, second), (z, y, x))
        in_place = self._engine.in_place
        return limits.plan(
            job, in_place and is_workable(whole, job.source.image.dtype), in_place and job.in_memory
        )

    def adopt(self, limits: PlanLimits) -> bool:
        plan = self._plan_of(limits, self.job)
        passes = plan.passes
        if any(each.worker_bytes > self._room for each in passes):
            return False
        workers = (min(self._workers, self._room // max(1, p.worker_bytes), p.count) for p in passes)
        fitted = tuple(replace(each, workers=n) for each, n in zip(passes, workers, strict=True))
        self.plan, self.limits = replace(plan, passes=fitted), limits
        return True

    def start(self) -> None:
        engine, started = self._engine, self._started

        def start() -> None:
            try:
                engine.start()
            except Exception as error:
                self._start_failure = error
            finally:
                started.set()

        if engine.starts_slowly:
            start_thread(start)
        else:
            start()

    def hardware(self) -> str:
        return self._engine.describe() if self._started.is_set() and not self._start_failure else self.device

    def open(self, work: Work, sink: Sink, resumable: bool, resume: bool) -> None:
        self._work, self._sink, self._resumable = work, sink, resumable
        for each in self.plan.passes if resumable else ():
            for name, layout in each.carries_made.items():
                self._carries[name] = carry = FileCarry(layout, self.job.destination.folder, name)
                if resume and not carry.intact:
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))

    def holds(self, receipt: Receipt) -> bool:
        return any(carry.holds(receipt) for carry in self._carries.values() if isinstance(carry, FileCarry))

    def run_pass(self, number: int, journal: Journal) -> None:
        current = self.plan.passes[number]
        for name, layout in () if self._resumable else current.carries_made.items():
            fits = self._fits_in_memory(number, name, layout.nbytes)
            self._carries[name] = (
                MemoryCarry(layout, self.arrays) if fits else FileCarry(layout, self.job.destination.folder)
            )
        work = self._work
        if current.tests_alpha and current.base:
            held = self._carries[current.reads or ""]
            work = with_cuts(work, current.base, held, self.arrays, self.job.threads.check)
        runner = BlockRunner(
            work, current, self.job.source, self._sink, self._carries, self._engine, self.job.fields
        )
        self._run_blocks(runner, number, journal)
        self.saw_nan |= runner.saw_nan
        later = {name for each in self.plan.passes[number + 1 :] for name in each.carries_used}
        for name in () if self._resumable else current.carries_used - later:
            self._carries.pop(name).close()

    def _fits_in_memory(self, number: int, name: str, nbytes: int) -> bool:
        """Whether a carry fits beside the workers and the other carries, as long as it lasts."""
        passes = self.plan.passes
        last = max(k for k, each in enumerate(passes) if name in each.carries_used)
        later = {name for each in passes[number:] for name in each.carries_used}
        made = (item for each in passes[: last + 1] for item in each.carries_made.items())
        beside = sum(layout.nbytes for other, layout in made if other in later)
        busiest = max(each.workers * each.worker_bytes for each in passes[number : last + 1])
        is_wanted = self.job.in_memory or self.job.options.memory is not None or nbytes <= _SMALL_CARRY
        return is_wanted and beside + busiest <= self._room

    def _run_blocks(self, runner: BlockRunner, number: int, journal: Journal) -> None:
        current = self.plan.passes[number]
        copied: dict[int, list[Receipt]] = {}

        def copy_base(index: int, workspace: Workspace, turn: Turn) -> None:
            copied[index] = runner.copy_base(index, workspace, turn)

        def run_block(index: int, workspace: Workspace, turn: Turn) -> None:
            receipts = runner.run(index, workspace, index not in copied, turn)
            journal.record(number, index, copied.pop(index, []) + receipts)

        def run_all(
            action: Callable[[int, Workspace, Turn], None], blocks: Iterable[int], workers: int
        ) -> None:
            """Blocks enter a file in the plan's order, whichever thread ends first."""

            def work(taken: Iterator[tuple[int, Turn]]) -> None:
                for first in taken:  # A thread that gets no block makes no workspace.
                    with closing(runner.workspace(computes=action is run_block)) as workspace:
                        for index, turn in itertools.chain([first], taken):
                            self.job.threads.proceed()
                            action(index, workspace, turn)

            with allow_threads(workers * self.spare_threads(workers, workers * current.worker_bytes)):
                share_with_turns(work, blocks, workers)

        workers = current.workers
        if runner.computes:
            if runner.copies_base and self._engine.starts_slowly and not self.job.in_memory and number == 0:
                count = current.count * _HEAD_START // current.input_bytes
                run_all(copy_base, itertools.islice(journal.pending(number), count), workers)
            workers = min(workers, max(1, self._await_engine() // max(1, current.worker_bytes)))
        while True:
            try:
                return run_all(run_block, journal.pending(number), workers)
            except DeviceMemoryError:
                if workers == 1:
                    raise
                workers //= 2

    def spare_threads(self, workers: int = 1, taken: int = 0) -> int:
        """Codecs get the cores that workers leave idle, as far as their scratch fits the budget."""
        taken += sum(carry.nbytes for carry in self._carries.values() if isinstance(carry, MemoryCarry))
        each = workers * (self.job.source.scratch + self.job.layout.scratch + budget.THREAD_BYTES)
        return max(1, min(self._threads // workers, 1 + (self._room - taken) // each))

    def _await_engine(self) -> int:
        """Wait until the engine has started. Returns the bytes that workers may take on its device."""
        while not self._started.wait(0.05):
            self.job.threads.check()
        if self._start_failure:
            raise self._start_failure
        return int((self._engine.free_memory() or _UNLIMITED) * budget.DEVICE_SHARE)

    def checkpoint(self) -> None:
        for carry in self._carries.values():
            carry.checkpoint()

    def recover(self, error: Exception) -> bool:
        if isinstance(error, DeviceMemoryError) and error is not self._start_failure and self._shrink():
            return True
        if error is not self._start_failure and not isinstance(error, DeviceMemoryError | KernelError):
            return False
        cause = "cannot run the kernels" if isinstance(error, KernelError) else "did not start"
        cause = "has too little free memory" if isinstance(error, DeviceMemoryError) else cause
        if not self._may_fall_back():
            if isinstance(error, PyramidError) or self.kind == "cpu":
                return False
            raise PyramidError(f"The GPU {cause}: {error}. Use --device cpu.") from error
        self.note(f"The GPU {cause}, so the CPU does the work ({first_line(error)}).")
        self._use_cpu(f"the GPU {cause}")
        self.start()
        return True

    def _shrink(self) -> bool:
        """Plan for one worker, and blocks a quarter of the size at most. False if they are the smallest."""
        largest = max(each.worker_bytes for each in self.plan.passes)
        least = 0
        try:
            self._plan_of(self.limits._replace(memory=0, workers=1), self.job)
        except BudgetError as error:
            least = error.needed
        if least >= largest:
            return False
        memory = max(least, min(least + (largest - least) // 4, self._await_engine()))
        return self.adopt(self.limits._replace(memory=memory, workers=1))

    def close(self) -> None:
        while self._carries:
            self._carries.popitem()[1].close()
