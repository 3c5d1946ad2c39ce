"""The state of a torch tensor that DLPack does not carry, and the types that NumPy lacks."""

import pytest

import kops
from backends import DEVICES

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]


@pytest.fixture(params=["exchange-api", "capsule"])
def x(request, torch, device, normal, monkeypatch):
    """A tensor, with and without the exchange API, which torch gained only in 2.10."""
    tensor = torch.tensor(normal(16, 16), device=device)
    if request.param == "capsule":
        framework = kops._frameworks.framework_of("x", tensor)
        monkeypatch.setattr(framework, "has_exchange_api", False)
        # The C module's shortcut takes exact tensors without asking the framework.
        return tensor.as_subclass(type("Plain", (torch.Tensor,), {}))
    return tensor


def negated_lazily(torch, x):
    view = torch.complex(x, x).conj().imag
    assert view.is_neg()
    return view


def test_lazy_negation_is_applied_to_an_input(torch, x):
    assert torch.equal(kops.add(x * 3, negated_lazily(torch, x)), x * 3 - x)


def test_lazily_negated_output_is_refused(torch, x):
    with pytest.raises(kops.InvalidError, match=r"^out: .*is_neg"):
        kops.add(x, x, out=negated_lazily(torch, x))


def test_lazy_conjugate_is_refused(torch, x):
    conjugate = torch.complex(x, x).conj()
    with pytest.raises(kops.Error, match="x: "):
        kops.add(conjugate, conjugate)


def test_gradients_are_never_lost_silently(torch, x):
    weight = torch.nn.Parameter(x.clone())
    assert kops.add(x, weight).requires_grad
    with pytest.raises(kops.InvalidError, match=r"^out: .*requires grad"):
        kops.add(x, x, out=weight)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            out = kops.add(weight, x)
            assert not isinstance(out, torch.nn.Parameter)
            assert torch.equal(kops.add(out, out, out=out), 4 * x)


def test_autograd_notices_an_overwritten_tensor(torch, x):
    loss = (torch.ones_like(x, requires_grad=True) * x).sum()
    kops.softmax(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tensor_without_plain_memory_is_named(torch, x):
    for tensor in (torch.ones(16, 16).to_sparse(), torch.ones(16, 16, device="meta")):
        with pytest.raises(kops.Error, match="y: "):
            kops.add(x, tensor)


def test_bfloat16(torch, x):
    half = x.bfloat16()
    torch.testing.assert_close(kops.softmax(half), half.double().softmax(-1).bfloat16())
    wide = kops.matmul(half, half, out_dtype=torch.float32)
    exact = half.double() @ half.double()
    torch.testing.assert_close(wide, exact.float(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "int8"])
def test_scaled_product_is_bfloat16(torch, x, dtype):
    small = x.round().clamp(-2, 2)
    a = small.to(getattr(torch, dtype))
    out = kops.matmul(a, a.T, scale_a=x.new_tensor(0.5), scale_b=x.new_tensor(4.0))
    torch.testing.assert_close(out, (2 * small.double() @ small.double().T).bfloat16())
