"""The benchmark harness, on the CPU: it runs, and it notices what goes wrong."""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pytest
import torch

import kops
from bench import peaks, suites
from bench.__main__ import group_by_worker, match_suites
from bench.accuracy import poison, tensors_of
from bench.case import Contender
from bench.measure import Outcome, Row, Settings, measure
from bench.report import SuiteReport
from bench.suites.add import Add
from bench.suites.matmul import Matmul
from bench.worker import Worker, rehearse

SETTINGS = Settings(quick=True)
GPU_SUITES = [name for name in suites.names() if not suites.needs_cpu(name)]
SOUND = Add("cpu", torch.float32, 1000)


class AddsTheWrongThing(Add):
    def run_kops(self, x, y, out):
        return kops.add(x, x, out=out)


class AllowsNoScratch(Matmul):
    def scratch_limit(self):
        return 0


@dataclass(frozen=True)
class HasFaultyPeer(Add):
    fault: object

    def peers(self):
        return [Contender("faulty", lambda x, y, out: self.fault() or out)]


def bench(*arguments):
    command = [sys.executable, "-m", "bench", "--device", "cpu", *arguments]
    return subprocess.run(command, text=True, capture_output=True, check=False)


def test_every_suite_runs_and_is_right(tmp_path):
    options = ["--quick", "--untuned", "--generic", "--json", tmp_path / "results.json"]
    done = bench(*GPU_SUITES, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "results.json").read_text())["suites"]
    assert list(results) == GPU_SUITES
    for case in results.pop("memory")["cases"]:
        assert case["extra_bytes"] > 0
    assert results.pop("planning")["minimum"] > 0
    for suite in results.values():
        assert suite["worst_untuned_slowdown"] > 0
        assert 0 < suite["minimum"] <= suite["geometric_mean"] * (1 + 1e-12)  # exp(log(x)) rounds
        for case in suite["cases"]:
            assert case["kernel"] in [candidate["name"] for candidate in case["candidates"]]
    for case in results["matmul"]["cases"] + results["softmax"]["cases"]:
        assert 0 < case["scratch_bytes"] <= case["scratch_limit"]
        assert case["tuning_seconds"] > 0


@pytest.mark.parametrize("arguments", [["nonesuch"], ["add", "-k", "nonesuch"]])
def test_an_empty_selection_is_an_error(arguments):
    done = bench(*arguments)
    assert done.returncode == 2
    assert "'nonesuch'" in done.stderr


def test_a_pattern_selects_suites():
    assert match_suites(["softmax_[bs]*", "add"]) == ["softmax_backward", "softmax_sizes", "add"]


@pytest.mark.parametrize("suite", GPU_SUITES)
@pytest.mark.parametrize("error", [0.02, math.nan])
def test_one_bad_element_is_noticed(suite, error):
    case = suites.load(suite, "cpu", torch.float32)[0]
    inputs = case.make_inputs()
    expected, result = case.expected(inputs), case.run_kops(*inputs)
    assert expected.mismatch(result) is None
    for tensor in tensors_of(result):
        right = tensor.clone()
        last = (-1,) * tensor.ndim
        if tensor.is_floating_point():
            tensor[last] += error * tensor.abs().max()
        else:
            tensor[last] = poison(tensor.dtype) if math.isnan(error) else tensor[last] + 1
        assert expected.mismatch(result) is not None
        tensor.copy_(right)


def test_rehearsed_workers_then_measure():
    cases = [SOUND, HasFaultyPeer("cpu", torch.float32, 1000, partial(int, "x"))]
    with closing(Worker(SETTINGS, timeout=300)) as a, closing(Worker(SETTINGS, timeout=300)) as b:
        rehearse(dict(zip(cases, (a, b), strict=True)))
        assert a.measure(cases[1]).failures()
        assert not b.measure(cases[0]).failures()


def test_a_wrong_result_fails_and_is_left_out_of_the_mean():
    case = AddsTheWrongThing("cpu", torch.float32, 1000)
    row = measure(case, SETTINGS)
    assert [outcome.name for outcome in row.failures()] == ["kops"]
    report = SuiteReport("add", peak=None)
    report.add(case, row)
    assert report.failed_cases() == 1
    assert report.as_json()["geometric_mean"] is None


def test_scratch_beyond_the_limit_fails():
    row = measure(AllowsNoScratch("cpu", torch.float32, 64, 64, 64), SETTINGS)
    assert row.kops.failure == f"{row.scratch_bytes} bytes of scratch pass the limit of 0"


def test_the_ratio_is_to_the_first_peers_faster_setting():
    other_setting = Outcome("first/b", 4.0, alternative=True)
    row = Row(Outcome("kops", 2.0), peers=[Outcome("first/a", 6.0), other_setting, Outcome("x", 1)])
    report = SuiteReport("add", peak=None)
    report.add(SOUND, row)
    assert report.as_json()["geometric_mean"] == pytest.approx(2)
    other_setting.failure = "wrong"
    assert report.as_json()["geometric_mean"] is None


def test_cases_share_a_process_only_if_they_compile_alike_on_one_device():
    density, planning, add = (suites.load(s, "cuda", None) for s in ("density", "planning", "add"))
    by_block = [[case for case in density if case.pattern.block == block] for block in (16, 64)]
    assert group_by_worker(density + planning + add) == [*by_block, planning, add]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (list, "unwritten"),
        (partial(int, "x"), "ValueError"),
        (partial(os._exit, 7), "ended with status 7"),
    ],
)
def test_a_fault_costs_one_row(fault, message):
    with closing(Worker(SETTINGS, timeout=300)) as worker:
        (failure,) = worker.measure(HasFaultyPeer("cpu", torch.float32, 1000, fault)).failures()
        assert message in failure.failure
        assert not worker.measure(SOUND).failures()


def test_a_hang_is_cut_short():
    hangs = HasFaultyPeer("cpu", torch.float32, 1000, partial(time.sleep, 3600))
    with closing(Worker(SETTINGS, timeout=1)) as worker:
        assert "no result within 1 s" in worker.measure(hangs).kops.failure


def test_the_rate_is_that_of_the_nearer_limit():
    h200 = peaks.PEAKS["NVIDIA H200"]
    square = peaks.rate(Matmul("cuda", torch.float16, 1000, 1000, 1000), 4e-6, h200)
    assert square == peaks.Rate(pytest.approx(500), "TFLOP/s", pytest.approx(500 / 989))
    skinny = peaks.rate(Matmul("cuda", torch.float16, 1, 1000, 1000), 1e-6, h200)
    assert skinny == peaks.Rate(pytest.approx(2004), "GB/s", pytest.approx(2004 / 4800))


@pytest.mark.parametrize(("suite", "tflops"), [("tf32", 494.5), ("int8", 1978), ("fp8", 1978)])
def test_each_type_has_its_own_peak(suite, tflops):
    case = max(suites.load(f"matmul_{suite}", "cuda", None), key=lambda case: case.flops())
    seconds = case.flops() / (tflops * 1e12)
    assert peaks.rate(case, seconds, peaks.PEAKS["NVIDIA H200"]).share_of_peak == pytest.approx(1)
