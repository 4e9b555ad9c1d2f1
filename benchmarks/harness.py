"""What all benchmarks share: timing, comparing with a peer against a target, and the report.

A benchmark is a module in this folder with a tuple `SUITES`, naming the suites that it belongs to, and a
function `run(report)`.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

PYRAMID = (sys.executable, "-m", "pyramid_cli")
"""The start of a command line that runs the installed product."""

_BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": os.environ.get("PYTHONPYCACHEPREFIX") or os.path.abspath("build/bytecode"),
}
"""As after an installation by pip, modules are compiled once."""

# A child's peak memory starts at that of the process that forked it, so a bare interpreter forks the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as file:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class WrongOutputError(Exception):
    """A timed run did not make the right values, so its time means nothing."""


@dataclass(frozen=True)
class Timing:
    """Repeated runs of one thing."""

    seconds: float
    """The fastest run."""
    median: float
    cpu_seconds: float
    """The least processor time of a run, over all threads."""
    runs: int
    peak_bytes: int | None = None
    """The highest resident memory of a run, for whole processes."""

    @classmethod
    def of(cls, walls: Sequence[float], cpus: Sequence[float], peak_bytes: int | None = None) -> Timing:
        return cls(min(walls), statistics.median(walls), min(cpus), len(walls), peak_bytes)

    @classmethod
    def joined(cls, runs: Sequence[Timing]) -> Timing:
        """From timings of one run each."""
        peak = max(run.peak_bytes or 0 for run in runs)
        return cls.of([run.seconds for run in runs], [run.cpu_seconds for run in runs], peak or None)

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.4g} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"


def time_call(
    call: Callable[[], object], repeat: int = 7, warmup: int = 1, sync: Callable[[], object] | None = None
) -> Timing:
    """Time a function. `sync` waits for a device. A result is freed outside the timed span."""
    walls, cpus = [], []
    for _ in range(warmup + repeat):
        if sync:
            sync()
        wall, cpu = time.perf_counter(), time.process_time()
        result = call()
        if sync:
            sync()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
        del result
    return Timing.of(walls[warmup:], cpus[warmup:])


def time_in_turn(*calls: Callable[[], object], repeat: int = 7) -> list[Timing]:
    """Time several functions in turns, so that a machine whose speed drifts treats them alike."""
    rounds = [[time_call(call, 1, warmup=0) for call in calls] for _ in range(1 + repeat)][1:]
    return [Timing.joined(runs) for runs in zip(*rounds, strict=True)]


def time_process(
    command: Sequence[str | os.PathLike[str]],
    repeat: int = 3,
    warmup: int = 0,
    before: Callable[[], object] | None = None,
    env: Mapping[str, str] | None = None,
) -> Timing:
    """Time a whole process and take its peak resident memory. `before` runs, untimed, ahead of each run."""
    walls, cpus, peaks = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        figures = Path(folder, "figures")
        for _ in range(warmup + repeat):
            if before:
                before()
            done = subprocess.run(
                [sys.executable, "-S", "-c", _LAUNCHER, figures, *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={**os.environ, **_BYTECODE, **(env or {})},
                text=True,
            )
            if done.returncode:
                raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
            wall, cpu, peak = figures.read_text().split()
            walls.append(float(wall))
            cpus.append(float(cpu))
            peaks.append(int(peak) * (1 if sys.platform == "darwin" else 1024))
    return Timing.of(walls[warmup:], cpus[warmup:], max(peaks[warmup:]))


def check_close(what: str, found: Any, expected: Any, tolerance: float = 0) -> None:
    """Raise unless two host arrays have one shape and differ nowhere by more than `tolerance`."""
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        raise WrongOutputError(f"{what}: shape {found.shape}, expected {expected.shape}")
    if np.array_equal(found, expected):
        return
    error = np.abs(found.astype(np.float64) - expected).max()
    if not tolerance or not error <= tolerance:
        raise WrongOutputError(f"{what}: off by {error:g}, more than {tolerance:g}")


@dataclass(frozen=True)
class Row:
    """One figure, and how it stands to its target."""

    work: str
    against: str
    value: float | None
    """None if the peer is absent."""
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    ours: Timing | None = None
    theirs: Timing | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "peer absent"
        if self.at_least is None and self.at_most is None:
            return ""
        low = self.at_least is not None and self.value < self.at_least
        high = self.at_most is not None and self.value > self.at_most
        return "MISSED" if low or high else "met"

    def cells(self) -> tuple[str, ...]:
        limits = ((">=", self.at_least), ("<=", self.at_most))
        target = " ".join(f"{sign} {limit:g}" for sign, limit in limits if limit is not None)
        ours, theirs = (str(timing or "") for timing in (self.ours, self.theirs))
        value = "" if self.value is None else f"{self.value:.4g}{self.unit}"
        return self.work, ours, self.against, theirs, value, target, self.verdict


class Report:
    """The rows of one run of a suite."""

    def __init__(
        self, suite: str, scratch: Path | None = None, quick: bool = False, gib: float | None = None
    ) -> None:
        self.suite = suite
        self.gib = gib
        """The size of the input, for the benchmarks that take one."""
        self.quick = quick
        """Use small inputs: this shows that the benchmarks work, and its figures mean little."""
        self.hardware = hardware()
        """Add what else matters, such as the GPU's name."""
        self.rows: list[Row] = []
        self.peers: dict[str, str | None] = {}
        self.failures: list[str] = []
        self._scratch = scratch

    def peer(self, module: str, distribution: str | None = None) -> ModuleType | None:
        """Import a peer and record its version, or record that it is absent and give None."""
        name = distribution or module.partition(".")[0]
        try:
            found = importlib.import_module(module)
        except ImportError:
            self.peers[name] = None
            return None
        try:
            self.peers[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            self.peers[name] = getattr(sys.modules[module.partition(".")[0]], "__version__", "present")
        return found

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary folder on the disk that `--scratch` chose."""
        with tempfile.TemporaryDirectory(prefix="pyramid-benchmark-", dir=self._scratch) as path:
            yield Path(path)

    def faster(
        self,
        work: str,
        ours: Timing,
        peer: str,
        theirs: Timing | None,
        at_least: float | None = None,
        **details: Any,
    ) -> None:
        """Record how many times as fast as a peer we are. `theirs` is None if the peer is absent."""
        ratio = theirs.seconds / ours.seconds if theirs else None
        self._add(Row(work, peer, ratio, "x as fast", at_least, None, ours, theirs, details))

    def within(
        self,
        work: str,
        ours: Timing,
        baseline: str,
        theirs: Timing | None,
        at_most: float | None = None,
        **details: Any,
    ) -> None:
        """Record our time as a multiple of a baseline's, such as a copy."""
        ratio = ours.seconds / theirs.seconds if theirs else None
        self._add(Row(work, baseline, ratio, "x the time", None, at_most, ours, theirs, details))

    def figure(
        self,
        work: str,
        value: float,
        unit: str,
        at_least: float | None = None,
        at_most: float | None = None,
        **details: Any,
    ) -> None:
        """Record any other number, such as memory or a share of bandwidth."""
        self._add(Row(work, "", value, f" {unit}", at_least, at_most, details=details))

    def _add(self, row: Row) -> None:
        self.rows.append(row)
        print("  ".join(filter(None, row.cells())), file=sys.stderr, flush=True)

    def table(self) -> str:
        """The rows as Markdown."""
        lines = [("Work", "Time", "Against", "Its time", "Result", "Target", "")]
        lines += [row.cells() for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, tuple("-" * width for width in widths))
        return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)

    def write(self, path: Path) -> None:
        figures = {
            "suite": self.suite,
            "quick": self.quick,
            "hardware": self.hardware,
            "peers": self.peers,
            "failures": self.failures,
            "rows": [{**asdict(row), "verdict": row.verdict} for row in self.rows],
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(figures, indent=1, default=float) + "\n")


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keep this process and its children to so many cores."""
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usable)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)


def hardware() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    if (listing := Path("/proc/cpuinfo")).exists():
        lines = listing.read_text().splitlines()
        processor = next((line.split(":")[1].strip() for line in lines if "model name" in line), processor)
    return {
        "processor": processor,
        "cores": cores(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
