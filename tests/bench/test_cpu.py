"""The CPU suites, in smaller sizes, and what keeps their comparisons fair."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
import torch

from bench import suites
from bench.__main__ import make_parser, select_cases
from bench.measure import Growth, Outcome, Row, Settings, measure
from bench.report import SuiteReport
from bench.suites.attention import Shape
from kops._timing import wait_until_others_sleep

SETTINGS = Settings(quick=True)
MATMUL = {"m": 70, "n": 80, "k": 90}
ATTENTION = {"shape": Shape(1, 2, 2, 128, 32, causal=True)}


def first_case(suite):
    return suites.load(suite, "cpu", None)[0]


@pytest.mark.parametrize(
    ("suite", "sizes", "rivals"),
    [
        ("cpu_matmul", MATMUL, ["torch", "NumPy", "oneDNN"]),
        ("cpu_matmul_bf16", MATMUL, ["torch"]),
        ("cpu_few_rows", {"n": 80, "k": 90}, ["torch", "NumPy"]),
        ("cpu_attention", ATTENTION, ["torch"]),
        ("cpu_backward", ATTENTION, ["torch"]),
        ("cpu_sparse", {"shape": Shape(1, 2, 2, 256, 32, causal=False)}, ["torch"]),
        ("cpu_softmax", {"rows": 10}, ["torch"]),
        ("cpu_gpt2", {"new_tokens": 2}, ["transformers"]),
    ],
)
def test_kops_and_its_rivals_are_right(suite, sizes, rivals):
    if suite == "cpu_gpt2" and os.environ.get("HF_HUB_OFFLINE") == "1":
        pytest.skip("needs the model's weights")
    row = measure(replace(first_case(suite), **sizes), SETTINGS)
    assert row.failures() == []
    assert [peer.name for peer in row.first_peer()] == rivals
    assert row.ratio(row.kops) > 0


def test_each_scaling_case_has_ten_times_the_work():
    for case in suites.load("cpu_scaling", "cpu", None):
        small, large = (each.flops() or each.bytes_moved() for each in (case.small, case.large))
        assert large / small == pytest.approx(10, rel=0.05), case.name()


def test_growth_is_measured_on_both_sizes():
    case = first_case("cpu_scaling")
    small = replace(case.small, m=64, n=64, k=64)
    row = measure(replace(case, small=small, large=replace(small, m=640)), SETTINGS)
    assert row.failures() == []
    assert [peer.name for peer in row.peers] == ["64x64x64"]
    assert (row.growth.work, row.growth.tensors) == (10, 7)


def test_time_that_outgrows_the_work_gives_a_ratio_below_one(capsys):
    row = Row(Outcome("kops", 20.0), peers=[Outcome("small", 1.0)], growth=Growth(10, 4, 2))
    SuiteReport("cpu_scaling", peak=None).add(first_case("cpu_scaling"), row)
    assert row.ratio(row.kops) == 0.5
    assert "work 10.0x, time 20.0x; tensors 4.0x, workspace 2.0x" in capsys.readouterr().out


def test_a_gpu_run_leaves_the_cpu_suites_out(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    parse = make_parser().parse_args
    assert list(select_cases(parse(["cpu_softmax", "add"]), "cuda")) == ["add"]
    with pytest.raises(ValueError, match="cpu_softmax needs --device cpu"):
        select_cases(parse(["cpu_softmax"]), "cuda")


def test_the_peers_get_as_many_threads_as_kops(tmp_path):
    # A suite of the test's own, whose one case fails with the count that its worker sees.
    (tmp_path / "probe.py").write_text(
        "import torch\n"
        "from bench.suites.add import Add\n"
        "class Probe(Add):\n"
        "    def make_inputs(self): raise ValueError(torch.get_num_threads())\n"
    )
    script = (
        "import sys, torch, probe, bench.__main__, bench.suites\n"
        "bench.suites.load = lambda *_: [probe.Probe('cpu', torch.float32, 1)]\n"
        "bench.__main__.main()\n"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    settings = {"KOPS_NUM_THREADS": "1", "OMP_NUM_THREADS": "2", "PYTHONPATH": path}
    results = tmp_path / "results.json"
    command = [sys.executable, "-c", script, "add", "--device", "cpu", "--json", results]
    subprocess.run(command, env=os.environ | settings, check=True)
    (case,) = json.loads(results.read_text())["suites"]["add"]["cases"]
    assert case["kops"]["failure"] == "ValueError: 1"


def test_a_sample_waits_for_a_busy_thread():
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            hashlib.pbkdf2_hmac("sha256", b"", b"", 1_000_000)  # It lets go of the GIL.

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        with pytest.raises(TimeoutError, match="still spin"):  # noqa: PT012
            for _ in range(100_000):  # The thread also sleeps now and then, waiting for the GIL.
                wait_until_others_sleep(patience=0)
    finally:
        stop.set()
        thread.join()
    wait_until_others_sleep()
