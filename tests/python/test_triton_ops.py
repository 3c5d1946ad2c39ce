"""The operators of triton.ops against dense float64."""

import itertools
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")

import torch

import torch_reference as reference
from backends import DEVICES
from kops.compat import triton_ops
from kops.compat.triton_ops import blocksparse
from torch_reference import DTYPES, assert_close, assert_equivalent, hiding, normal, wide
from torch_reference import seeded as seeded

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]

TRANSPOSES = list(itertools.product([False, True], repeat=3))


@pytest.mark.parametrize("mode", ["sdd", "dsd", "dds"])
class TestSparseMatmul:
    @pytest.mark.parametrize("flags", TRANSPOSES, ids=str)
    @pytest.mark.parametrize(("block", "dtype"), [(16, torch.float16), (32, torch.bfloat16)])
    def test_transposes(self, device, mode, flags, block, dtype):
        layout, a, b = reference.product_operands(block, mode, *flags, dtype=dtype, device=device)
        assert_equivalent(
            blocksparse.matmul(layout, block, mode, device, *flags),
            lambda a, b: reference.product(a, b, layout, block, mode, *flags),
            a,
            b,
        )

    def test_out(self, device, mode):
        layout, a, b = reference.product_operands(16, mode, device=device)
        op = blocksparse.matmul(layout, 16, mode, device)
        expected = reference.product(wide(a), wide(b), layout, 16, mode)
        out = a.new_full(expected.shape, torch.nan)
        assert op(a, b, out) is out
        assert_close(out, expected)
        assert_equivalent(
            lambda a, b: op(a, b, out=torch.empty_like(out)),
            lambda a, b: reference.product(a, b, layout, 16, mode),
            a,
            b,
        )

    @pytest.mark.parametrize("requires_grad", [False, True])
    def test_out_of_another_shape(self, device, mode, requires_grad):
        layout, a, b = reference.product_operands(16, mode, device=device)
        op = blocksparse.matmul(layout, 16, mode, device)
        out = op(a, b)
        for wrong in (out, out[0], out[:1, :, 1:]):
            with pytest.raises(ValueError, match="out: expected"):
                op(a[:1].requires_grad_(requires_grad), b[:1], wrong)


class TestSparseSoftmax:
    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("block", [16, 128])
    @pytest.mark.parametrize("is_causal", [False, True])
    def test_plain(self, device, dtype, block, is_causal):
        layout = reference.irregular_layout(2, 3, 4)
        layout[0, 1] = torch.tensor([0, 0, 1, 1])  # all in the future, so NaN when causal
        a = normal(2, int(layout.sum()), block, block, dtype=dtype, device=device)
        before = a.clone()
        added = hiding(torch.ones(3 * block, 4 * block).tril()) if is_causal else 0.0

        def softmax(a):
            op = blocksparse.softmax(layout, block, device)
            out = op(a, scale=torch.tensor(0.5), is_causal=is_causal)
            assert out.isnan().any() == is_causal
            return out

        assert_equivalent(
            softmax, lambda a: reference.sparse_softmax(a, layout, block, 0.5, added), a
        )
        assert torch.equal(a, before)

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("extent", [1, 21, 48, 70])
    @pytest.mark.parametrize("is_causal", [False, True])
    def test_relative_logits(self, device, dtype, extent, is_causal):
        layout = reference.irregular_layout(2, 3, 4) | torch.eye(3, 4, dtype=torch.int64)
        op = blocksparse.softmax(layout, 16, device)

        def exact(a, rel_logits):
            added = torch.zeros(2, 2, 48, 64, dtype=torch.float64)
            for i in range(48):
                count = min(i + 1, extent)
                added[:, :, i, i + 1 - count : i + 1] = rel_logits[:, :, i, -count:]
            added = added + hiding(torch.ones(48, 64).tril()) if is_causal else added
            return reference.sparse_softmax(a, layout, 16, 0.4, added)

        assert_equivalent(
            lambda a, rel_logits: op(a, scale=0.4, rel_logits=rel_logits, is_causal=is_causal),
            exact,
            normal(2, int(layout.sum()), 16, 16, dtype=dtype, device=device),
            normal(2, 2, 48, extent, dtype=dtype, device=device),
        )

    def test_relative_logits_that_do_not_fit(self, device):
        op = blocksparse.softmax(torch.ones(1, 2, 2, dtype=torch.int64), 16, device, is_dense=True)
        a, rel_logits = normal(1, 4, 16, 16, device=device), normal(1, 1, 32, 8, device=device)
        with pytest.raises(ValueError, match=r"rel_logits: expected torch\.float32"):
            op(a, rel_logits=rel_logits.half())
        with pytest.raises(ValueError, match=r"\(1, 1, 32\).*got \(1, 1, 16, 8\)"):
            op(a, rel_logits=rel_logits[:, :, :16])
        with pytest.raises(ValueError, match=r"a: expected a batch of \(4, 16, 16\)"):
            op(a[:, :3], rel_logits=rel_logits)


class TestMatmul:
    @staticmethod
    def operands(device, a_type, b_type):
        def draw(rows, columns, name):
            scale = 3 if name == "int8" else 1
            return (scale * normal(rows, columns)).to(getattr(torch, name)).to(device)

        return draw(48, 80, a_type), draw(32, 80, b_type).T

    @pytest.mark.parametrize(
        ("a_type", "b_type", "result"),
        [
            ("float16", "float16", "float16"),
            ("float16", "bfloat16", "bfloat16"),
            ("float32", "bfloat16", "float32"),
            ("int8", "bfloat16", "bfloat16"),
            ("float16", "int8", "float16"),
            ("float8_e4m3fn", "float8_e5m2", "float16"),
            ("float8_e5m2", "float8_e5m2", "float16"),
            ("float8_e4m3fn", "float32", "float32"),
        ],
    )
    def test_mixed_types(self, device, a_type, b_type, result):
        a, b = self.operands(device, a_type, b_type)
        c = triton_ops.matmul(a, b)
        assert c.dtype == triton_ops.get_higher_dtype(a.dtype, b.dtype) == getattr(torch, result)
        assert_close(c, wide(a.float()) @ wide(b.float()))

    @pytest.mark.parametrize("output_dtype", DTYPES)
    @pytest.mark.parametrize("acc_dtype", [None, torch.float16, torch.float32], ids=str)
    def test_output_type(self, device, acc_dtype, output_dtype):
        a, b = self.operands(device, "float16", "float16")
        c = triton_ops.matmul(a.requires_grad_(), b, acc_dtype, "ieee", False, output_dtype)
        assert (c.dtype, c.requires_grad) == (output_dtype, False)
        assert_close(c, wide(a) @ wide(b))

    def test_int8_wraps_unless_widened(self, device):
        a, b = self.operands(device, "int8", "int8")
        exact = (wide(a) @ wide(b)).int()
        assert exact.abs().max() > 127
        assert torch.equal(triton_ops.matmul(a, b, None, None, True, torch.int32).cpu(), exact)
        assert torch.equal(triton_ops.matmul(a, b).cpu(), exact.to(torch.int8))

    @pytest.mark.parametrize(
        ("name", "mantissa_bits", "bias"),
        [("fp8e4nv", 3, 7), ("fp8e5", 2, 15), ("fp8e4b15", 3, 15)],
    )
    def test_reinterpreted_bytes(self, device, name, mantissa_bits, bias):
        codes = torch.arange(8, 120)
        fraction = codes % 2**mantissa_bits / 2**mantissa_bits
        values = (1 + fraction) * 2.0 ** ((codes >> mantissa_bits) - bias)
        signed = torch.stack([codes, codes - 128]).to(device, torch.int8)
        identity = torch.eye(len(codes), dtype=torch.float16, device=device)
        c = triton_ops.matmul(SimpleNamespace(base=signed, dtype=name), identity)
        assert torch.equal(c.cpu(), torch.stack([values, -values]).half())

    def test_errors(self, device):
        a, b = self.operands(device, "float32", "float32")
        with pytest.raises(ValueError, match=r"acc_dtype: .* got torch\.float16"):
            triton_ops.matmul(a, b, torch.float16)
        with pytest.raises(ValueError, match=r"input_precision: .* got 'fast'"):
            triton_ops.matmul(a, b, None, "fast")
        with pytest.raises(ValueError, match=r"b: expected a matrix, got shape \(80,\)"):
            triton_ops.matmul(a, b[:, 0])
        with pytest.raises(ValueError, match=r"got torch\.float32 and torch\.int64"):
            triton_ops.matmul(a, b.long())


class TestAttention:
    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("head_size", [16, 64, 128])
    @pytest.mark.parametrize(
        ("arguments", "causal"),
        [((False, 0.1), False), ((True, 0.1, True), True), ((0.1,), True)],
        ids=["full", "causal", "older-form"],
    )
    def test_result_and_gradients(self, device, dtype, head_size, arguments, causal):
        visible = torch.ones(150, 150, dtype=torch.bool).tril() if causal else None
        assert_equivalent(
            lambda *qkv: triton_ops.attention(*qkv, *arguments),
            lambda *qkv: reference.attention(*qkv, visible, scale=0.1),
            *normal(3, 2, 3, 150, head_size, dtype=dtype, device=device),
        )

    def test_errors(self, device):
        q, k, v = normal(3, 1, 2, 32, 16, device=device)
        with pytest.raises(ValueError, match="sm_scale: expected a number"):
            triton_ops.attention(q, k, v, True)
        with pytest.raises(ValueError, match=r"one shape .*\(1, 2, 16, 16\)"):
            triton_ops.attention(q[:, :, :16], k, v, True, 1.0)
