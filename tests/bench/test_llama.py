"""The whole-model benchmark, on the CPU."""

import pytest
import transformers

from bench import llama
from kops._timing import QUICK
from kops.transformers._attention import attention


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("sys.argv", ["llama", "--device", "cpu"])
    monkeypatch.setattr(llama, "EFFORT", QUICK)


def test_every_case_is_timed(capsys):
    assert llama.main() == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert [float(row.split()[-2].removesuffix("x")) > 0 for row in rows] == [True] * 4


def test_lost_masks_are_noticed(capsys):
    def unmasked(module, q, k, v, _mask, **_):
        return attention(module, q, k, v, None, is_causal=False)

    transformers.AttentionInterface.register("kops", unmasked)
    try:
        assert llama.main() == 1
    finally:
        transformers.AttentionInterface.register("kops", attention)
    assert capsys.readouterr().out.count("FAILED") == 4
