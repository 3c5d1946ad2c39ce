"""Checks each side's result, and then times the sides that were right."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kops._command.bench.cases import Case
from kops._command.bench.peers import Side, summary
from kops._command.progress import Progress
from kops._command.tensors import normal_values
from kops._frameworks import Array
from kops._timing import Effort, Reading, median_seconds, wait_until_others_sleep

# As a share of the largest value in the row.
_TOLERANCE = {"float32": 1e-4, "float16": 2e-2}


class Outcome(NamedTuple):
    seconds: float = math.nan
    failure: str = ""


Results = dict[str, dict[str, Outcome]]
"""By case, and then by side."""


class _Entrant:
    def __init__(self, side: Side, case: Case, inputs: Sequence[Array]) -> None:
        self._side = side
        self._call = partial(getattr(side.functions, case.operation), *map(side.put, inputs))
        if side.make_output is not None:
            out = side.make_output(case.result_shape(), inputs[0].dtype.name)
            self._call = partial(self._call, out=out)
        self._calls = 1

    def result(self) -> Array:
        return self._side.get(self._call())

    def calibrate(self, sample_seconds: float) -> None:
        for _ in range(2):  # The time of one call is mostly the wait for it.
            self._calls = math.ceil(sample_seconds / self.sample()())

    def sample(self) -> Reading:
        call, wait = self._call, self._side.wait
        wait_until_others_sleep()
        wait(call())  # Wakes this side's threads.
        start = time.perf_counter()
        for _ in range(self._calls - 1):
            call()
        wait(call())
        seconds = (time.perf_counter() - start) / self._calls
        return lambda: seconds


def _mismatch(result: Array, case: Case, index: Any, expected: Array, dtype: str) -> str:
    if result.shape != case.result_shape():
        return f"wrong result: its shape is {result.shape}"
    if not np.isfinite(result).all():
        return "wrong result: it holds NaN or infinity"
    sample = result[index]
    excess = np.abs(sample - expected) / np.abs(expected).max(-1, keepdims=True)
    if excess.max() <= _TOLERANCE[dtype]:
        return ""
    worst = excess.argmax()
    return f"wrong result: {sample.flat[worst]:.6g} for {expected.flat[worst]:.6g}"


def _measure(case: Case, dtype: str, sides: Sequence[Side], effort: Effort) -> dict[str, Outcome]:
    random = np.random.default_rng(0)
    inputs = [
        np.resize(normal_values(random, math.prod(shape)).astype(dtype), shape)
        for shape in case.input_shapes()
    ]
    index, expected = case.expected(inputs)

    outcomes, entrants = {}, {}
    for side in sides:
        try:
            entrant = _Entrant(side, case, inputs)
            failure = _mismatch(entrant.result(), case, index, expected, dtype)
        except Exception as error:  # Each framework has its own, for lack of memory above all.
            failure = summary(error)
        outcomes[side.name] = Outcome(failure=failure)
        if not failure:
            entrant.calibrate(effort.cpu_sample_seconds)
            entrants[side.name] = entrant
    if entrants:
        medians = median_seconds(list(entrants.values()), effort)
        outcomes.update(zip(entrants, map(Outcome, medians), strict=True))
    return outcomes


def measure_all(
    cases: Sequence[Case], dtype: str, sides: Sequence[Side], effort: Effort
) -> Results:
    results = {}
    progress = Progress(len(cases))
    for case in cases:
        progress.begin(str(case))
        try:
            results[str(case)] = _measure(case, dtype, sides, effort)
        finally:
            progress.erase()
        progress.done += 1
    return results
