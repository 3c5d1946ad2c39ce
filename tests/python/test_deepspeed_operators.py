"""DeepSpeed's MatMul and Softmax against dense float64, and the autograd functions beneath them."""

import pytest

pytest.importorskip("torch")

import torch

import torch_reference as reference
from backends import DEVICES
from kops.compat.deepspeed.matmul import MatMul
from kops.compat.deepspeed.softmax import Softmax
from torch_reference import DTYPES, assert_close, assert_equivalent, hiding, normal, wide
from torch_reference import seeded as seeded

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]

MODES = ["sdd", "dsd", "dds"]


def check_product(block, mode, trans_a, trans_b, **where):
    layout, a, b = reference.product_operands(block, mode, trans_a, trans_b, **where)
    assert_equivalent(
        MatMul(layout, block, mode, trans_a, trans_b),
        lambda a, b: reference.product(a, b, layout, block, mode, trans_a, trans_b),
        a,
        b,
    )


@pytest.mark.parametrize("mode", MODES)
class TestMatMul:
    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("trans_a", [False, True])
    @pytest.mark.parametrize("trans_b", [False, True])
    def test_transposes(self, device, mode, dtype, trans_a, trans_b):
        check_product(16, mode, trans_a, trans_b, dtype=dtype, device=device)

    @pytest.mark.parametrize("block", [32, 64, 128])
    def test_block_sizes(self, device, mode, block):
        check_product(block, mode, True, False, dtype=torch.float16, device=device)

    @pytest.mark.parametrize("index", [0, 1])
    def test_one_gradient_of_a_sum_with_an_empty_head(self, device, mode, index):
        layout, *operands = reference.product_operands(16, mode, device=device)
        if mode != "sdd":
            sparse = MODES.index(mode) - 1
            operands[sparse] = operands[sparse][:, layout[0].sum() :]
        layout[0] = 0
        exact = [wide(x) for x in operands]
        operands[index].requires_grad_()
        exact[index].requires_grad_()

        MatMul(layout, 16, mode)(*operands).sum().backward()
        reference.product(*exact, layout, 16, mode).sum().backward()
        assert_close(operands[index].grad, exact[index].grad)

    def test_operand_shared_by_the_batch(self, device, mode):
        layout, a, b = reference.product_operands(16, mode, device=device)
        assert_equivalent(
            MatMul(layout, 16, mode),
            lambda a, b: reference.product(a[None], b, layout, 16, mode),
            a[0],
            b,
        )

    def test_second_derivative(self, device, mode):
        layout, a, b = reference.product_operands(16, mode, trans_b=True, device=device)

        def gradient_of(multiply):
            return lambda a, b: torch.autograd.grad(
                multiply(a, b).square().sum(), b, create_graph=True
            )[0]

        assert_equivalent(
            gradient_of(MatMul(layout, 16, mode, trans_b=True)),
            gradient_of(lambda a, b: reference.product(a, b, layout, 16, mode, trans_b=True)),
            a,
            b,
        )

    def test_autocast_gives_float16(self, device, mode):
        layout, a, b = reference.product_operands(16, mode, device=device)
        with torch.autocast(device):
            c = MatMul(layout, 16, mode)(a.requires_grad_(), b.half())
        c.sum().backward()
        assert (c.dtype, a.grad.dtype) == (torch.float16, torch.float32)
        assert_close(c, reference.product(wide(a.half()), wide(b.half()), layout, 16, mode))


def test_lower_ranks_and_a_layout_without_heads(device):
    layout = torch.tensor([[1, 0], [1, 1]])
    a, b = normal(32, 16, device=device), normal(16, 32, device=device)
    op = MatMul(layout, 16, "sdd", bench=True)
    sparse = op(a, b)
    dense = MatMul(layout, 16, "dsd")(sparse, a)

    assert (sparse.shape, dense.shape) == ((3, 16, 16), (1, 32, 16))
    assert_close(dense[0], (wide(a) @ wide(b) * reference.token_mask(layout, 16)) @ wide(a))
    assert op.time_c is op.time_da is op.time_db is None


@pytest.mark.parametrize(
    ("mode", "a", "b", "message"),
    [
        ("sdd", (1, 1, 2, 32, 16), (1, 2, 16, 32), r"a: expected 4 axes.*\(1, 1, 2, 32, 16\)"),
        ("sdd", (1, 2, 32, 16), (1, 2, 32, 32), "b: expected 16 rows"),
        ("sdd", (1, 2, 32, 24), (1, 2, 24, 32), "multiple of 16 for sdd, got 24"),
        ("sdd", (1, 4, 32, 16), (1, 4, 16, 32), "expected 2 heads"),
        ("dsd", (1, 7, 16, 16), (1, 2, 32, 16), r"a: expected shape \[Z, 8, 16, 16\]"),
        ("dds", (1, 2, 16, 48), (1, 8, 16, 16), "a: expected 32 columns"),
    ],
)
def test_operands_that_do_not_fit(device, mode, a, b, message):
    op = MatMul(torch.ones(2, 2, 2, dtype=torch.int64), 16, mode)
    with pytest.raises(ValueError, match=message):
        op(normal(*a, device=device), normal(*b, device=device))


def test_bad_mode_and_mixed_types(device):
    layout, a, b = reference.product_operands(16, "sdd", device=device)
    with pytest.raises(NotImplementedError, match="got 'ddd'"):
        MatMul(layout, 16, "ddd")
    with pytest.raises(ValueError, match="b: expected type"):
        MatMul(layout, 16, "sdd")(a, b.half())


class TestSoftmax:
    BATCH, HEADS, ROWS, COLUMNS = 3, 2, 3, 5

    def scores(self, block, **where):
        layout = reference.irregular_layout(self.HEADS, self.ROWS, self.COLUMNS)
        return layout, normal(self.BATCH, int(layout.sum()), block, block, **where)

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("block", [16, 32, 64, 128])
    def test_plain(self, device, dtype, block):
        layout, x = self.scores(block, dtype=dtype, device=device)
        assert_equivalent(
            lambda x: Softmax(layout, block)(x, 0.7),
            lambda x: reference.sparse_softmax(x, layout, block, 0.7),
            x,
        )

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("rpe_shape", [None, (3, 2, 48, 80), (1, 2, 1, 80)], ids=str)
    @pytest.mark.parametrize("key_mode", ["mul", "anything else"])
    @pytest.mark.parametrize("mode", ["mul", "add"])
    def test_terms(self, device, dtype, rpe_shape, key_mode, mode):
        where = {"dtype": dtype, "device": device}
        layout, x = self.scores(16, **where)
        keys, pairs = (normal(count, 80, **where).relu().requires_grad_() for count in (3, 48))
        rpe = rpe_shape and normal(*rpe_shape, **where).requires_grad_()
        added = (hiding if key_mode == "mul" else wide)(keys)[:, None, None]
        added = added + (hiding if mode == "mul" else wide)(pairs)
        added = added if rpe is None else added + wide(rpe)

        assert_equivalent(
            lambda x: Softmax(layout, 16)(x, 0.4, rpe, keys, pairs, key_mode, mode),
            lambda x: reference.sparse_softmax(x, layout, 16, 0.4, added),
            x,
        )
        assert all(term is None or term.grad is None for term in (rpe, keys, pairs))

    def test_hidden_rows_give_nan(self, device):
        layout, x = self.scores(16, device=device)
        x[1, : layout[0, 0].sum(), 5] = -torch.inf
        pairs = torch.ones(48, 80, device=device)
        pairs[3] = 0

        def softmax(x):
            y = Softmax(layout, 16)(x, attn_mask=pairs, attn_mask_mode="mul")
            assert y[:, 0, 3].isnan().all()
            assert y[:, 0, 5].isnan().any(-1).tolist() == [False, True, False]
            return y

        assert_equivalent(
            softmax, lambda x: reference.sparse_softmax(x, layout, 16, 1.0, hiding(pairs)), x
        )

    def test_overwrites_x_which_keeps_the_gradient_of_the_input(self, device):
        layout, leaf = self.scores(16, device=device)
        exact, dy = wide(leaf).requires_grad_(), normal(*leaf.shape, device=device)
        x = leaf.requires_grad_().clone()
        x.retain_grad()
        Softmax(layout, 16)(x, scale=0.5).backward(dy)

        expected = reference.sparse_softmax(exact, layout, 16, 0.5)
        expected.backward(wide(dy))
        assert_close(x, expected)
        assert_close(x.grad, exact.grad)

    def test_autograd_notices_when_it_needed_the_overwritten_x(self, device):
        layout, leaf = self.scores(16, device=device)
        y = Softmax(layout, 16)(leaf.requires_grad_().tanh())
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()

    @pytest.mark.parametrize(
        ("name", "shape", "dtype"),
        [
            ("rpe", (3, 2, 48, 80), torch.float16),
            ("key_padding_mask", (3, 80), torch.bool),
            ("attn_mask", (48, 80), torch.float64),
            ("attn_mask", (2, 48, 80), torch.float32),
        ],
    )
    def test_bad_term_leaves_x_alone(self, device, name, shape, dtype):
        layout, x = self.scores(16, device=device)
        before = x.clone()
        with pytest.raises(ValueError, match=f"^{name}: expected"):
            Softmax(layout, 16)(x, **{name: torch.ones(shape, dtype=dtype, device=device)})
        assert torch.equal(x, before)
