"""Dense float64 references in plain PyTorch, with their gradients, for the drop-in modules."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

DTYPES = [
    pytest.param(dtype, id=str(dtype).removeprefix("torch."))
    for dtype in (torch.float16, torch.bfloat16, torch.float32)
]


def normal(*shape, dtype=torch.float32, device="cpu"):
    """Values from the global generator, a few of them outliers."""
    outliers = torch.where(torch.rand(shape) < 0.02, 3.0, 1.0)
    return (torch.randn(shape) * outliers).to(device, dtype)


def irregular_layout(heads, rows, columns):
    """Random, with an empty block row and an empty block column in the last head."""
    layout = torch.randint(2, (heads, rows, columns))
    layout[:, 0, 0] = 1
    layout[-1, 1] = layout[-1, :, 1] = 0
    return layout


def token_mask(layout, block):
    return layout.bool().repeat_interleave(block, -1).repeat_interleave(block, -2)


def to_blocks(dense, layout, block):
    tiles = dense.unflatten(3, (-1, block)).unflatten(2, (-1, block)).transpose(3, 4)
    return tiles[:, layout.bool()]


def from_blocks(sparse, layout, block):
    tiles = sparse.new_zeros(len(sparse), *layout.shape, block, block)
    tiles[:, layout.bool()] = sparse
    return tiles.transpose(3, 4).flatten(4).flatten(2, 3)


def product(a, b, layout, block, mode, trans_a=False, trans_b=False, trans_c=False):
    a = from_blocks(a, layout, block) if mode == "dsd" else a
    b = from_blocks(b, layout, block) if mode == "dds" else b
    c = (a.mT if trans_a else a) @ (b.mT if trans_b else b)
    c = c.mT if trans_c else c
    return to_blocks(c, layout, block) if mode == "sdd" else c


def product_operands(block, mode, trans_a=False, trans_b=False, trans_c=False, **where):
    """(layout, a, b) for a product of three different sizes."""
    m, k, n = 3 * block, 2 * block, 4 * block
    shapes = {
        "sdd": (n, m) if trans_c else (m, n),
        "dsd": (k, m) if trans_a else (m, k),
        "dds": (n, k) if trans_b else (k, n),
    }
    layout = irregular_layout(2, *(size // block for size in shapes[mode]))

    def operand(sparse_in):
        dense = normal(3, 2, *shapes[sparse_in], **where)
        return to_blocks(dense, layout, block) if mode == sparse_in else dense

    return layout, operand("dsd"), operand("dds")


def sparse_softmax(x, layout, block, scale, added=0.0):
    """A row whose stored entries are all -inf gives NaN."""
    scores = scale * from_blocks(x, layout, block) + added
    probabilities = scores.masked_fill(~token_mask(layout, block), -torch.inf).softmax(-1)
    return to_blocks(probabilities, layout, block)


def attention(q, k, v, visible=None, added=0.0, scale=None):
    """A query for which `visible` keeps no key gives zeros."""
    scores = (scale or q.shape[-1] ** -0.5) * q @ k.mT + added
    if visible is None:
        return scores.softmax(-1) @ v
    is_blind = ~visible.any(-1, keepdim=True)
    scores = scores.masked_fill(~visible, -torch.inf).masked_fill(is_blind, 0)
    return scores.softmax(-1).masked_fill(is_blind, 0) @ v


def wide(x):
    return x.detach().to("cpu", torch.float64)


def hiding(mask):
    """What a mask that keeps its nonzero entries adds to the scores."""
    return torch.where(mask.cpu() == 0, -torch.inf, 0.0).double()


def assert_close(actual, expected, name="result"):
    """Within a few roundings, each of the entry itself or of a large one. NaN must match NaN."""
    epsilon = max(torch.finfo(actual.dtype).eps, 1e-5)
    large = expected.nan_to_num().abs().max().item()
    torch.testing.assert_close(
        wide(actual),
        expected.detach(),
        rtol=2 * epsilon,
        atol=2 * epsilon * large,
        equal_nan=True,
        msg=lambda message: f"{name}: {message}",
    )


def assert_equivalent(function, reference, *inputs):
    """Compares the results and every input's gradient, and checks that `dout` is left alone."""
    ours = [x.detach().requires_grad_() for x in inputs]
    theirs = [wide(x).requires_grad_() for x in inputs]
    expected = reference(*theirs)
    actual = function(*ours)
    assert (actual.dtype, actual.device) == (inputs[0].dtype, inputs[0].device)
    assert_close(actual, expected)

    dout = normal(*actual.shape, dtype=actual.dtype, device=actual.device)
    before = wide(dout).clone()
    actual.backward(dout)
    expected.backward(before)
    assert torch.equal(wide(dout), before)
    for index, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        assert_close(x.grad, y.grad, f"gradient {index}")


class Operators(TorchDispatchMode):
    """Records the arguments of the last call of each operator of kops, by its name."""

    def __init__(self):
        super().__init__()
        self.arguments = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "kops":
            self.arguments[operator.name().removeprefix("kops::")] = args
        return operator(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def seeded():
    """Import it into a test module, and each test there draws the same values on every run."""
    torch.manual_seed(0)
