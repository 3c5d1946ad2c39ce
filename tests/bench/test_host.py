"""The benchmarks of Python's own costs run, and notice what they are there to notice."""

import sys

import pytest
import torch

from bench import host_time, leaks, startup


def test_host_time_reports_every_pair(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["host_time", "--device", "cpu", "--rounds", "1"])
    host_time.main()
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == ["matmul", "add", "softmax", "attention", "matmul,"]
    assert all(float(row[-1]) > 0 for row in rows)


def test_host_time_notices_a_wrong_result():
    with pytest.raises(AssertionError):
        host_time.check(host_time.Pair("wrong", lambda: torch.ones(2), lambda: torch.zeros(2)))


def test_leak_is_noticed(monkeypatch):
    kept = []
    monkeypatch.setattr(leaks, "held_bytes", lambda _: (len(kept) * leaks.LIMIT_BYTES, 0))
    x = torch.ones(1, 1, 2, 2)
    assert leaks.stays_flat("sound", leaks.sound_calls(x) + leaks.faulty_calls(x), 8, "cpu")
    passing = [lambda: leaks.with_new_layout(x), lambda: leaks.on_new_thread(x)]
    assert leaks.stays_flat("changing", leaks.changing_calls(x, 16) + passing, 6, "cpu")
    assert not leaks.stays_flat("leaky", [lambda: kept.append(x)], 8, "cpu")


def test_import_is_timed_in_a_fresh_process():
    (seconds,) = startup.run(startup.IMPORT)
    assert float(seconds) > 0
