"""Fair timing of several contenders, for `kops bench` and for the project's own benchmarks."""

import statistics
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from kops._process import num_threads

PATIENCE_SECONDS = 10.0


class Effort(NamedTuple):
    cpu_sample_seconds: float
    seconds_per_contender: float
    min_rounds: int
    max_rounds: int


THOROUGH = Effort(cpu_sample_seconds=20e-3, seconds_per_contender=0.2, min_rounds=6, max_rounds=40)
QUICK = Effort(cpu_sample_seconds=1e-3, seconds_per_contender=0.02, min_rounds=2, max_rounds=8)

Reading = Callable[[], float]
"""Waits for a sample and returns its seconds per call."""


class Sampler(Protocol):
    def sample(self) -> Reading:
        """Starts one sample."""


def median_seconds(timers: Sequence[Sampler], effort: Effort) -> list[float]:
    """Each timer's median. Their order flips each round, so that throttling hits all alike."""
    start = time.perf_counter()
    for timer in timers:
        timer.sample()()
    mean_sample_seconds = (time.perf_counter() - start) / len(timers)
    rounds = round(effort.seconds_per_contender / mean_sample_seconds)
    rounds = min(max(rounds, effort.min_rounds), effort.max_rounds)

    # Samples are read only at the end, so a GPU never waits for the host between them.
    readings: list[list[Reading]] = [[] for _ in timers]
    order = list(range(len(timers)))
    for _ in range(rounds):
        for index in order:
            readings[index].append(timers[index].sample())
        order.reverse()
    return [statistics.median(read() for read in samples) for samples in readings]


def thread_environment() -> dict[str, str]:
    """What the peers' libraries must find when they load, to use as many threads as kops."""
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    return dict.fromkeys(names, str(num_threads()))


def wait_until_others_sleep(patience: float = PATIENCE_SECONDS) -> None:
    """Thread pools spin for a while after their work, OpenBLAS's for tens of milliseconds."""
    deadline = time.monotonic() + patience
    while _others_run():
        if time.monotonic() > deadline:
            raise TimeoutError(f"idle threads still spin after {patience:g} s; see OMP_WAIT_POLICY")
        time.sleep(1e-3)


def _others_run() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            state = (task / "stat").read_text().rpartition(") ")[2][:1]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False
