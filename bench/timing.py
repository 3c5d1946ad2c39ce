"""Times contenders in turn: graph replays on a GPU, the wall clock on the CPU."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Protocol

import torch

from bench.accuracy import Result, poison, tensors_of
from bench.case import Case, Contender, Inputs
from kops._timing import Effort, Reading, Sampler, wait_until_others_sleep

L2_MULTIPLE = 3  # The cache does not evict in strict order, so merely exceeding it is not enough.
GPU_SAMPLE_SECONDS = 2e-3  # Hides the few microseconds that launching a graph takes.


class Timer(Sampler, Protocol):
    def fresh_result(self) -> Result:
        """The result for the first input set, made as it is timed, in memory that held NaN."""


class GraphTimer:
    """Replays a CUDA graph that calls the contender on each input set in turn."""

    def __init__(self, contender: Contender, input_sets: Sequence[Inputs]) -> None:
        self._owners = (contender, input_sets)  # A graph does not keep its tensors alive.
        with contender.context():
            # Tuning, compiling and loading happen here, outside the capture.
            for inputs in input_sets[:2]:
                contender.run(*inputs)
            self._capture(contender, input_sets, passes=1)
            seconds_per_call = min(self.sample()() for _ in range(2))
            passes = math.ceil(GPU_SAMPLE_SECONDS / (seconds_per_call * len(input_sets)))
            if passes > 1:
                self._capture(contender, input_sets, passes)

    def _capture(self, contender: Contender, input_sets: Sequence[Inputs], passes: int) -> None:
        self._calls = passes * len(input_sets)
        # Holding the results makes outputs that a contender allocates rotate like given ones.
        self._results: dict[int, Result] = {}
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            for call in range(self._calls):
                slot = call % len(input_sets)
                self._results[slot] = contender.run(*input_sets[slot])

    def sample(self) -> Reading:
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        start.record()
        self._graph.replay()
        end.record()

        def read() -> float:
            end.synchronize()
            milliseconds: float = start.elapsed_time(end)
            return milliseconds / 1e3 / self._calls

        return read

    def fresh_result(self) -> Result:
        _spoil(self._results[0])
        self._graph.replay()
        return self._results[0]


class WallTimer:
    """Calls the contender in a loop on one set of inputs."""

    def __init__(self, contender: Contender, inputs: Inputs, sample_seconds: float) -> None:
        self._contender = contender
        self._inputs = inputs
        self._calls = 1
        self._calls = math.ceil(sample_seconds / self.sample()())

    def sample(self) -> Reading:
        run, inputs = self._contender.run, self._inputs
        wait_until_others_sleep()
        with self._contender.context():
            run(*inputs)  # Wakes this contender's threads.
            start = time.perf_counter()
            for _ in range(self._calls):
                run(*inputs)
            seconds = (time.perf_counter() - start) / self._calls
        return lambda: seconds

    def fresh_result(self) -> Result:
        run, finish = self._contender.run, self._contender.finish
        with self._contender.context():
            _spoil(finish(run(*self._inputs)))
            return finish(run(*self._inputs))


def _spoil(result: Result) -> None:
    for tensor in tensors_of(result):
        tensor.fill_(poison(tensor.dtype))


def wall_seconds(work: Callable[[], object], device: str) -> float:
    """One run by the wall clock, from an idle device to an idle device."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def make_timer(
    case: Case, contender: Contender, input_sets: Sequence[Inputs], effort: Effort
) -> Timer:
    with contender.context():
        input_sets = [contender.prepare(inputs) for inputs in input_sets]
    if case.device == "cuda":
        return GraphTimer(contender, input_sets)
    return WallTimer(contender, input_sets[0], effort.cpu_sample_seconds)


def make_input_sets(case: Case) -> list[Inputs]:
    """On a GPU, enough sets that each has left the L2 cache before its next turn."""
    if case.device != "cuda":
        return [case.make_inputs()]
    l2_bytes = torch.cuda.get_device_properties(case.device).L2_cache_size
    count = max(2, math.ceil(L2_MULTIPLE * l2_bytes / case.bytes_moved()))
    return [case.make_inputs() for _ in range(count)]
