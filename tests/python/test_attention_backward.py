import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, DEVICES, on
from reference import assert_close
from test_attention import OPTIONS, indices

BOTH_DEVICES = on("numpy", "torch-cuda")


def gradients(dout, q, k, v, dlse=None, **options):
    out, lse = kops.attention(q, k, v, return_lse=True, **options)
    bias_grad = "bias" in options
    return kops.attention_backward(
        dout, q, k, v, out, lse, dlse=dlse, bias_grad=bias_grad, **options
    )


def unfused(torch, q, k, v, bias, sinks, slopes, window, softcap):
    """Causal (out, lse) in torch's own operations, in the type of the arguments."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for x in (k, v))
    scores = softcap * torch.tanh(q @ k.mT / q.shape[-1] ** 0.5 / softcap) + bias
    keys = torch.arange(k.shape[2], device=q.device)
    behind = keys[-q.shape[2] :, None] - keys
    scores = scores - slopes[:, None, None] * behind
    scores = scores.masked_fill((behind < 0) | (behind > window[0]), -np.inf)
    scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], dim=-1)
    return (scores.softmax(-1)[..., :-1] @ v).transpose(1, 2), scores.logsumexp(-1)


@pytest.mark.check
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_every_candidate_agrees_with_autograd(torch, normal, device, dtype):
    shapes = [(2, 70, 4, 64), (2, 150, 2, 64), (2, 150, 2, 64), (4, 70, 150), (4,)]
    tensors = [torch.tensor(normal(*shape)).to(device, getattr(torch, dtype)) for shape in shapes]
    q, k, v, bias, sinks = tensors
    dout = torch.tensor(normal(*q.shape)).to(q)
    dlse = torch.tensor(normal(2, 4, 70), device=device)
    slopes = torch.tensor([0.5, 0.125, 0.03125, 0], device=device)
    scoring = {"window": (100, 0), "softcap": 8.0}

    def by_autograd(dtype):
        leaves = [x.detach().to(dtype).requires_grad_() for x in tensors]
        results = unfused(torch, *leaves, slopes.to(dtype), **scoring)
        return torch.autograd.grad(results, leaves, (dout.to(dtype), dlse.to(dtype)))

    exact, plain = by_autograd(torch.float64), by_autograd(q.dtype)
    options = {"bias": bias, "sinks": sinks, "alibi_slopes": slopes, **scoring}
    inputs = (dout, q, k, v, *kops.attention(q, k, v, return_lse=True, **options))
    options |= {"dlse": dlse, "bias_grad": True}
    wrong = []
    for kernel in kops.explain(kops.attention_backward, *inputs, **options).candidates:
        with kops.options(kernel=kernel):
            actual = kops.attention_backward(*inputs, **options)
        for name, got, want, rough in zip(actual._fields, actual, exact, plain, strict=True):
            assert (got.shape, got.dtype) == (rough.shape, rough.dtype)
            # The second term is for the few values where the plain computation is lucky.
            bound = 3 * (rough - want).abs().max() + 4 * torch.finfo(q.dtype).eps * want.abs().max()
            if not (error := (got - want).abs().max()) <= bound:
                wrong.append((kernel, name, float(error / bound)))
    assert not wrong


@BOTH_DEVICES
@pytest.mark.parametrize("name", OPTIONS)
def test_option_agrees_with_finite_differences(backend, normal, name):
    def wide(*shape):
        return normal(*shape, dtype=np.float64)

    arguments = {"q": wide(2, 7, 4, 16), "k": wide(2, 11, 2, 16), "v": wide(2, 11, 2, 8)}
    arguments |= OPTIONS[name](wide)
    dout, dlse = wide(2, 7, 4, 8), wide(2, 4, 7)

    def loss(**changes):
        out, lse = reference.attention(**arguments | changes)
        return (out * dout).sum() + (np.where(np.isneginf(lse), 0, lse) * dlse).sum()

    actual = backend.call(gradients, dout, dlse=dlse, **arguments)
    for name, gradient in zip(["q", "k", "v", "bias", "sinks"], actual, strict=True):
        if name not in arguments:
            assert gradient is None
            continue
        x, step = arguments[name], 1e-6 * wide(*gradient.shape)
        change = (loss(**{name: x + step}) - loss(**{name: x - step})) / 2
        assert (gradient * step).sum() == pytest.approx(change, rel=1e-5, abs=1e-11), name


@on(*BACKENDS)
def test_packed_gradients_are_zero_outside_the_sequences(backend, normal):
    dout, q, k, v = inputs = [normal(20, 2, 8) for _ in range(4)]
    starts, lens = indices(12, 1), indices(6, 7)
    expected = np.zeros((3, *q.shape))
    for rows in (slice(12, 18), slice(1, 8)):
        alone = gradients(*(reference.wide(x[None, rows]) for x in inputs))
        expected[:, rows] = np.concatenate(alone[:3])
    # Leaves NaN in the memory that the allocator will hand out next.
    [backend.put(np.full(q.shape, np.nan, np.float32)) for _ in range(12)]
    actual = backend.call(gradients, dout, q, k, v, q_starts=starts, q_lens=lens)
    assert_close(np.stack(actual[:3]), expected)


@BOTH_DEVICES
def test_gradients_have_the_types_of_their_tensors(backend, normal):
    q = normal(1, 5, 2, 8, dtype=np.float16)
    actual = backend.call(gradients, q, q, q, q, bias=normal(5), sinks=normal(2, dtype=np.float64))
    assert [x.dtype for x in actual] == [np.float16] * 3 + [np.float32, np.float64]
    assert [x.shape for x in actual] == [q.shape] * 3 + [(5,), (2,)]


def test_bias_gets_no_gradient_unless_asked(normal):
    q, bias = normal(1, 5, 2, 8), normal(5, 5)
    out, lse = kops.attention(q, q, q, bias=bias, return_lse=True)
    assert kops.attention_backward(q, q, q, q, out, lse, bias=bias).dbias is None
    with pytest.raises(TypeError, match="casual"):
        kops.attention_backward(q, q, q, q, out, lse, casual=True)


@on("torch-cuda")
def test_deterministic_gradients_repeat(backend, normal):
    inputs = [normal(2, 1024, heads, 128, dtype=np.float16) for heads in (8, 8, 2, 2)]
    with kops.options(deterministic=True):
        first, second = (backend.call(gradients, *inputs, causal=True) for _ in range(2))
    for x, y in zip(first[:3], second[:3], strict=True):
        assert x.tobytes() == y.tobytes()


def gradients_by_every_candidate(backend, dout, q, k, v, **options):
    inputs = (dout, q, k, v, *backend.call(kops.attention, q, k, v, return_lse=True, **options))
    placed = {name: backend.put(value) for name, value in options.items()}
    report = kops.explain(kops.attention_backward, *map(backend.put, inputs), **placed)
    for kernel in report.candidates:
        with kops.options(kernel=kernel):
            yield kernel, backend.call(kops.attention_backward, *inputs, **options)[:3]


@BOTH_DEVICES
@pytest.mark.parametrize("value", [8320, 8704, 9216, 33280])
def test_one_key_with_a_huge_score_takes_the_whole_gradient(backend, normal, value):
    q, k = np.full((2, 1, 1, 1, 64), value, dtype=np.float16)
    v, dout = normal(2, 1, 1, 1, 64).astype(np.float16)
    for kernel, (dq, dk, dv) in gradients_by_every_candidate(backend, dout, q, k, v):
        np.testing.assert_array_equal(dv, dout, err_msg=kernel)
        assert np.isfinite([dq, dk]).all(), kernel


@BOTH_DEVICES
def test_a_row_biased_by_the_lowest_float_keeps_gradients_finite(backend, normal):
    dout, q, k, v = normal(4, 1, 40, 2, 64).astype(np.float16)
    bias = np.zeros((40, 40), dtype=np.float32)
    bias[3] = np.finfo(np.float32).min
    options = {"bias": bias, "mask": np.arange(40) != 7}
    for kernel, results in gradients_by_every_candidate(backend, dout, q, k, v, **options):
        assert np.isfinite(results).all(), kernel
