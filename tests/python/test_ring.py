"""Ring attention between gloo processes on loopback, and its plan. See ring_worker.py."""

import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch

import kops
import ring_worker
from kops.torch import ring_attention
from kops.torch._ring_plan import Plan

pytestmark = pytest.mark.check


@pytest.fixture(
    scope="module",
    params=[(2, "cpu"), (3, "cpu"), pytest.param((2, "cuda"), marks=pytest.mark.gpu)],
    ids=lambda param: f"{param[0]}-{param[1]}",
)
def failures_by_rank(request, tmp_path_factory):
    """Starting PyTorch takes seconds, so one set of processes runs all the checks."""
    size, device = request.param
    directory = tmp_path_factory.mktemp("ring")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, ring_worker.__file__, str(directory)]
    workers = [
        subprocess.Popen([*command, str(rank), str(size), device], env=environment)
        for rank in range(size)
    ]
    try:
        assert [worker.wait(timeout=180) for worker in workers] == [0] * size
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    return [json.loads((directory / f"{rank}.json").read_text()) for rank in range(size)]


@pytest.mark.parametrize("name", ring_worker.CHECKS)
def test_ring(failures_by_rank, name):
    for rank, failures in enumerate(failures_by_rank):
        assert failures[name] is None, f"rank {rank}: {failures[name]}"


def calls_by_step(rank, zigzag, **options):
    options = {"causal": True, "window": (None, None), "alibi_slopes": None, **options}
    plan = Plan(rank, [64] * 4, [64] * 4, zigzag, options)
    return [len(list(plan.meetings((rank - step) % 4))) for step in range(4)]


def test_zigzag_gives_every_rank_the_same_work_at_every_step():
    assert [calls_by_step(rank, zigzag=True) for rank in range(4)] == [[3, 2, 2, 2]] * 4


def test_hidden_shards_cost_no_call():
    assert calls_by_step(1, zigzag=False) == [1, 1, 0, 0]
    assert calls_by_step(3, zigzag=False, window=(64, None)) == [1, 1, 0, 0]


def test_needs_a_process_group():
    x = torch.ones(1, 4, 2, 8)
    with pytest.raises(kops.InvalidError, match=r"^group: .*init_process_group"):
        ring_attention(x, x, x)
