"""examples/pytorch_training.py learns its task, which takes right gradients through attention."""

import runpy
from pathlib import Path

import pytest

from backends import DEVICES

EXAMPLE = Path(__file__).parents[2] / "examples" / "pytorch_training.py"


@pytest.mark.check
@pytest.mark.parametrize("device", DEVICES)
def test_example_learns_to_copy(torch, device):
    assert runpy.run_path(str(EXAMPLE))["train"](device) > 0.95
