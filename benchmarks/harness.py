"""How one benchmark is stated and measured."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COMMAND = str(Path(sys.executable).with_name("causal-rl"))


@dataclass(frozen=True)
class Case:
    """``ours`` against the fastest of ``peers``, which should take at least ``target`` times as long.

    ``agree(our answer, a peer's answer)`` must be true. Models are built before the calls, on both sides.
    """

    feature: str
    size: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] | None = None
    target: float | None = None
    agree: Callable[[Any, Any], bool] | None = None
    interface: str = "library"


@dataclass(frozen=True)
class Process:
    """The result of a command."""

    output: str
    peak_bytes: int


# A process's peak size starts at its parent's, so a small launcher stands between the benchmark and the command.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{usage.ru_maxrss}", end="")
sys.exit(status != 0)
"""


def shell(*words: object) -> Callable[[], Process]:
    """A call that runs a command in a new process."""

    def run() -> Process:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
        output, _, kilobytes = subprocess.check_output(launch, text=True).rpartition("\n")
        return Process(output, int(kilobytes) * 1024)

    return run


def measure(call: Callable[[], Any]) -> tuple[Any, float]:
    """The call's answer and its median warm time. A call of over ten seconds is timed once."""
    began = time.perf_counter()
    answer = call()
    if (first := time.perf_counter() - began) > 10:
        return answer, first
    times: list[float] = []
    while not times or (sum(times) < 5 and len(times) < 5) or sum(times) < 0.5:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return answer, statistics.median(times)


def peak_memory(call: Callable[[], Any], answer: Any) -> int:
    """A command's peak resident size, or the most that a library call has allocated at one time."""
    if isinstance(answer, Process):
        return answer.peak_bytes
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
