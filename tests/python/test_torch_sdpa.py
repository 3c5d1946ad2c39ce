"""kops.torch.scaled_dot_product_attention against PyTorch's own, in float64."""

import pytest

pytest.importorskip("torch")

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import kops
from backends import DEVICES
from kops.torch import scaled_dot_product_attention as attend
from kops.torch._options import from_text
from torch_reference import (
    DTYPES,
    Operators,
    assert_close,
    assert_equivalent,
    normal,
    seeded,  # noqa: F401
    wide,
)

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]


def reference(*args, **kwargs):
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(*args, **kwargs)


def operands(*leading, queries=5, keys=9, **where):
    """Takes the leading axes of all three, or of each."""
    sizes = [(queries, 16), (keys, 16), (keys, 8)]
    axes = leading * 3 if len(leading) == 1 else leading
    return [normal(*front, *back, **where) for front, back in zip(axes, sizes, strict=True)]


def check(inputs, mask=None, **options):
    """The result and the gradients, and the result without autograd, which takes another path."""
    on_host = None if mask is None else mask.cpu()
    assert_equivalent(
        lambda *x: attend(*x, mask, **options),
        lambda *x: reference(*x, on_host, **options),
        *inputs,
    )
    expected = reference(*map(wide, inputs), on_host, **options)
    assert_close(attend(*inputs, mask, **options), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("queries", "keys"), [(40, 40), (1, 40), (24, 70), (70, 24)])
def test_causal_is_top_left(device, dtype, queries, keys):
    q = normal(2, 4, queries, 64, device=device, dtype=dtype)
    k, v = normal(2, 2, 2, keys, 64, device=device, dtype=dtype)
    options = {"is_causal": True, "enable_gqa": True, "scale": 0.05}
    assert_close(attend(q, k, v, **options), reference(wide(q), wide(k), wide(v), **options))


@pytest.mark.parametrize(
    "leading",
    [
        [()],
        [(3,)],
        [(2, 3)],
        [(2, 1, 3, 2)],
        [(2, 4), (1, 1), (4,)],
        [(), (2, 3), (1, 3)],
        [(2, 1, 3), (4, 3), ()],
    ],
    ids=str,
)
def test_leading_axes_broadcast(device, leading):
    check(operands(*leading, device=device), is_causal=True)


@pytest.mark.parametrize(("key_heads", "value_heads"), [(2, 2), (1, 3), (6, 2), (2, 3)])
def test_grouped_heads(device, key_heads, value_heads):
    check(operands((2, 6), (2, key_heads), (2, value_heads), device=device), enable_gqa=True)


@pytest.mark.parametrize(
    "shape", [(5, 9), (4, 1, 9), (3, 1, 5, 9), (2, 1, 1, 1, 9), (1, 1, 4, 5, 9)]
)
def test_masks(device, shape):
    inputs = operands((2, 3, 4), device=device)
    check(inputs, normal(*shape, device=device) > -0.5)
    assert_equivalent(attend, reference, *inputs, normal(*shape, device=device))


def test_hidden_rows_are_as_in_pytorch(device):
    """Zeros; but the lowest finite value hides nothing, and gives the mean of the values."""
    inputs = operands((2, 2), device=device)
    keep = torch.ones(5, 9, dtype=torch.bool, device=device)
    keep[1] = keep[:, 3] = False
    check(inputs, keep)
    for hiding in (-torch.inf, torch.finfo(torch.float32).min):
        bias = torch.where(keep, 0.0, hiding)
        assert_close(attend(*inputs, bias), reference(*map(wide, inputs), wide(bias)))


@pytest.mark.parametrize(("make", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 4)])
def test_causal_bias_objects(device, make, diagonal):
    inputs = operands((2, 2), device=device)
    expected = reference(*map(wide, inputs), torch.ones(5, 9, dtype=torch.bool).tril(diagonal))
    assert_close(attend(*inputs, make(5, 9)), expected)
    with pytest.raises(kops.InvalidError, match=r"^is_causal: "):
        attend(*inputs, make(5, 9), is_causal=True)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_result_lies_in_memory_like_the_query(device, requires_grad):
    x = normal(2, 3, 4, 16, device=device).requires_grad_(requires_grad)
    assert attend(x, x, x).is_contiguous()
    x = x.transpose(1, 2)
    assert attend(x, x, x).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("heads_first", [False, True])
def test_usual_call(device, is_causal, heads_first):
    inputs = operands((2, 6), (2, 2), (2, 2), device=device)
    if not heads_first:
        inputs = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in inputs]
    options = {"is_causal": is_causal, "scale": 0.4, "enable_gqa": True}
    check(inputs, **options)

    out = attend(inputs[0].requires_grad_(), *inputs[1:], **options)
    assert out.grad_fn.name() == "KopsSdpaBackward"
    (gradient,) = torch.autograd.grad(out.square().sum(), inputs[0], create_graph=True)
    with pytest.raises(kops.UnsupportedError, match="no derivative"):
        gradient.sum().backward()


def test_usual_call_keeps_its_options_and_type_for_the_backward_pass(device):
    q, k, v = (x.requires_grad_() for x in operands((2, 2), device=device))
    with kops.options(deterministic=True):
        out = attend(q, k, v)
    with Operators() as seen, torch.autocast(device, dtype=torch.bfloat16):
        out.backward(torch.ones_like(out))
    dout, *_, options = seen.arguments["attention_backward"]
    assert dout.dtype == torch.float32
    assert from_text(options).deterministic


def test_autocast_applies(device):
    with torch.autocast(device, dtype=torch.bfloat16):
        assert attend(*operands((2, 2), device=device)).dtype == torch.bfloat16


@pytest.mark.parametrize("dropout_p", [0.0, 0.1])
def test_result_of_no_grad_may_be_changed_in_place(device, dropout_p):
    x = normal(2, 3, 4, 16, device=device).transpose(1, 2)
    with torch.no_grad():
        out = attend(x, x, x, dropout_p=dropout_p)
    out += torch.ones(16, device=device, requires_grad=True)
    assert out.requires_grad


@pytest.mark.parametrize("dropout_p", [0.0, 0.1])
def test_transposed_gradient_reaches_the_kernels_with_dense_rows(device, dropout_p):
    q, k, v = (x.requires_grad_() for x in operands((2, 2), device=device))
    out = attend(q, k, v, dropout_p=dropout_p)
    with Operators() as seen:
        out.backward(normal(2, 2, 8, 5, device=device).mT)
    assert seen.arguments["attention_backward"][0].stride(-1) == 1


def test_learned_scale_is_refused(device):
    with pytest.raises(kops.UnsupportedError, match=r"^scale: "):
        attend(*operands((2, 2), device=device), scale=torch.ones((), requires_grad=True))


def test_dropout(device):
    q = torch.zeros(4, 2, 64, 64, device=device)
    v = torch.eye(64, device=device)
    torch.manual_seed(1)
    probabilities = attend(q, q, v, dropout_p=0.25)
    kept = probabilities[probabilities != 0]
    assert kept.numel() / probabilities.numel() == pytest.approx(0.75, abs=0.02)
    torch.testing.assert_close(kept, torch.full_like(kept, 1 / 48))
    torch.manual_seed(1)
    assert torch.equal(attend(q, q, v, dropout_p=0.25), probabilities)
    assert not attend(q, q, v, dropout_p=1.0).any()


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 5, 9), (2, 0, 9), (2, 5, 0)])
def test_empty_extents(device, batch, queries, keys):
    out = attend(*operands((batch, 2), queries=queries, keys=keys, device=device))
    assert out.shape == (batch, 2, queries, 8)
    assert not out.any()


def test_errors_name_pytorchs_arguments(device):
    q, k, v = operands((2, 4), (2, 2), (2, 2), device=device)
    mistakes = [
        ("key: .*enable_gqa", (q, k, v)),
        ("query: .*2 axes", (q[0, 0, 0], k, v)),
        ("value: .*a tensor", (q, k, None)),
        ("query, key and value: ", (k, k, v[:1].expand(3, -1, -1, -1))),
        ("attn_mask: .*broadcasts", (k, k, v, torch.ones(5, 9, device=device))),
        ("attn_mask: .*bools or floats", (k, k, v, torch.ones(9, 9, device=device).long())),
        ("attn_mask: .*causal bias", (k, k, v, causal_lower_right(3, 9))),
        ("dropout_p: ", (k, k, v, None, 1.5)),
    ]
    for message, args in mistakes:
        with pytest.raises(kops.InvalidError, match=f"^{message}"):
            attend(*args)
