"""Samples as the parameters of tests."""

import pytest


def case(sample, *values):
    """Goes by the sample's place in the docs, and is marked if that needs a GPU."""
    return pytest.param(*values, id=str(sample), marks=[pytest.mark.gpu] * sample.needs_gpu)
