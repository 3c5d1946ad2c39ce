"""The sparsity configs. deepspeed_layouts.json holds what DeepSpeed's own classes give."""

import builtins
import json
import random
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

from kops.compat.deepspeed import sparsity_config as configs

pytestmark = pytest.mark.check

RECORDED = json.loads(Path(__file__).with_name("deepspeed_layouts.json").read_text())


def rows(layout):
    return [["".join(map(str, row)) for row in head] for head in layout.tolist()]


def name_of(case):
    return case["class"].removesuffix("SparsityConfig")


@pytest.mark.parametrize("case", RECORDED["cases"], ids=name_of)
def test_layout_equals_that_of_deepspeed(case):
    random.seed(case["python_random_seed"])
    config = getattr(configs, case["class"])(**case["kwargs"])
    layout = config.make_layout(case["seq_len"])

    assert rows(layout) == case["layout"]
    assert (layout.dtype, layout.device.type) == (torch.int64, "cpu")
    assert {name: getattr(config, name) for name in case["kwargs"]} == case["kwargs"]


@pytest.mark.parametrize("case", RECORDED["error_cases"], ids=name_of)
def test_error_equals_that_of_deepspeed(case):
    with pytest.raises(getattr(builtins, case["raises"])):
        getattr(configs, case["class"])(**case["kwargs"]).make_layout(case["seq_len"])


@pytest.mark.parametrize(
    ("name", "arguments", "blamed"),
    [
        ("Variable", {"num_random_blocks": 9}, "num_random_blocks"),
        ("Variable", {"local_window_blocks": [2, 0]}, "local_window_blocks"),
        ("Variable", {"global_block_end_indices": [1, 2]}, "global_block_end_indices"),
        ("BigBird", {"num_random_blocks": 2, "attention": "unidirectional"}, "num_random_blocks"),
        ("BigBird", {"num_global_blocks": 9}, "num_global_blocks"),
        ("BSLongformer", {"num_sliding_window_blocks": 9}, "num_sliding_window_blocks"),
        ("LocalSlidingWindow", {"num_sliding_window_blocks": 9}, "num_sliding_window_blocks"),
        (
            "Fixed",
            {"different_layout_per_head": True, "num_different_global_patterns": 5},
            "num_different_global_patterns",
        ),
    ],
)
def test_error_names_the_argument(name, arguments, blamed):
    with pytest.raises(ValueError, match=f"^{blamed}: expected"):
        getattr(configs, f"{name}SparsityConfig")(1, **arguments).make_layout(128)


def test_grid_narrower_than_the_global_blocks():
    config = configs.FixedSparsityConfig(1, num_global_blocks=4, attention="unidirectional")
    assert rows(config.make_layout(48)) == [["100", "110", "111"]]
    config = configs.FixedSparsityConfig(
        1, num_local_blocks=8, num_global_blocks=8, attention="unidirectional"
    )
    assert rows(config.make_layout(80)) == [["10000", "11000", "11111", "11111", "11111"]]


def test_unchecked_attention_names():
    longformer = configs.BSLongformerSparsityConfig(1, attention="other", global_block_indices=[-1])
    assert rows(longformer.make_layout(64)) == [["1101", "1111", "0111", "1111"]]
    sliding = configs.LocalSlidingWindowSparsityConfig(1, attention="other")
    assert rows(sliding.make_layout(64)) == [["1000", "1100", "0110", "0011"]]


def test_each_call_draws_afresh_and_only_from_python():
    random.seed(0)
    config = configs.BigBirdSparsityConfig(1)
    state = torch.get_rng_state()
    assert not torch.equal(config.make_layout(512), config.make_layout(512))
    assert torch.equal(torch.get_rng_state(), state)


def test_subclass_builds_on_the_base():
    class Diagonal(configs.SparsityConfig):
        def make_layout(self, seq_len):
            layout = self.setup_layout(seq_len)
            layout[0].fill_diagonal_(1)
            return self.check_and_propagate_first_head_layout(layout)

    assert rows(Diagonal(2).make_layout(32)) == [["10", "01"]] * 2
    own = Diagonal(2, different_layout_per_head=True)
    assert rows(own.make_layout(32)) == [["10", "01"], ["00", "00"]]
    assert (Diagonal(2).num_layout_heads, own.num_layout_heads) == (1, 2)


def test_layout_is_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        assert configs.FixedSparsityConfig(1).make_layout(64).sum().item() == 16
