"""The Python samples run, each page in a fresh process."""

import inspect
import os
import re
import sys

import pytest

import kops
from cases import case
from samples import SAMPLES, joined, sessions

# What torchrun sets for a single process. Port 0 is any free one.
ONE_RANK = {
    "RANK": "0",
    "WORLD_SIZE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


@pytest.mark.parametrize("session", [case(each[0], each) for each in sessions("python")])
def test_page_runs(run, tmp_path, session):
    program = joined(session)
    if "from_pretrained" in program and os.environ.get("HF_HUB_OFFLINE") == "1":
        pytest.skip("it downloads a model")
    (tmp_path / "page.py").write_text(program, encoding="utf-8")
    run(sys.executable, "page.py", **ONE_RANK)


def spelled(name, function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def test_signatures_are_the_packages():
    shown = {
        " ".join(signature.split())
        for sample in SAMPLES
        if (sample.page, sample.language) == ("docs/python-api.md", "text")
        for signature in re.split(r"\n(?=\w)", sample.code)
    }
    functions = {
        spelled(name, getattr(module, name))
        for module in (kops, kops.sparse)
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    assert shown
    assert shown - functions == set()
