"""Lists and scalars stand for arrays, with the device and a fitting type from the others."""

import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, on
from reference import assert_close

X = np.ones((2, 3), np.float32)
Q = np.ones((2, 4, 2, 8), np.float32)


def test_call_without_arrays_gives_numpy():
    product = kops.matmul([[1, 2], [3, 4]], ((1,), (0.5,)))
    assert (type(product), product.dtype, product.tolist()) == (np.ndarray, np.float64, [[2], [5]])
    assert kops.softmax(range(2), scale=0).tolist() == [0.5, 0.5]
    assert kops.add(0.1, 0.2) == 0.1 + 0.2
    assert type(kops.add(np.float32(1), 2)) is np.float32


def test_list_may_hold_numpy_rows_and_scalars():
    assert kops.add([X[0], [np.float16(2)] * 3], X).tolist() == [[2] * 3, [3] * 3]
    assert kops.softmax(X[0], mask=[np.True_, np.False_, 0]).tolist() == [1, 0, 0]


@on(*BACKENDS)
def test_operand_takes_the_kind_device_and_type_of_the_other(backend):
    x = backend.put(np.array([1, 2], np.float16))
    for out in (kops.add(x, 2), kops.add([2, 2], x), kops.add(np.float64(2), x)):
        assert (type(out), out.dtype) == (type(x), x.dtype)
        assert out.__dlpack_device__() == x.__dlpack_device__()
        assert backend.get(out).tolist() == [3, 4]


@on(*BACKENDS)
def test_options_of_attention(backend, normal):
    q = backend.put(normal(2, 4, 2, 8, dtype=np.float16))
    lists = {
        "k_lens": ([4, 3], np.int32),
        "mask": ([True, False, True, True], bool),
        "bias": ([0.1, 0, -1, 2], np.float32),
        "alibi_slopes": ([0.5, 0.25], np.float32),
        "sinks": ([1, -1], np.float32),
    }
    arrays = {name: backend.put(np.array(*given)) for name, given in lists.items()}
    out = kops.attention(q, q, q, **{name: values for name, (values, _) in lists.items()})
    np.testing.assert_array_equal(backend.get(out), backend.get(kops.attention(q, q, q, **arrays)))


def test_one_number_stands_for_every_head_or_sequence(normal):
    q = normal(3, 4, 2, 8)
    np.testing.assert_array_equal(
        kops.attention(q, q, q, sinks=0.5, alibi_slopes=1, k_lens=2),
        kops.attention(q, q, q, sinks=[0.5] * 2, alibi_slopes=[1] * 2, k_lens=[2] * 3),
    )


def test_bias_keeps_the_precision_of_float64():
    assert kops.matmul(np.zeros((1, 1)), [[1]], bias=0.1).item() == 0.1


def test_scales_of_an_int8_product():
    a = np.array([[1, 2], [3, 4]], np.int8)
    out = kops.matmul(a, [[1], [1]], scale_a=[1, 10], scale_b=0.5, out_dtype="float32")
    assert out.tolist() == [[1.5], [35]]


def test_other_operations(normal):
    cache = np.zeros((2, 2, 6, 2, 8), np.float32)
    kops.append_kv(Q, Q, [0, 2], *cache, lens=1)
    assert cache[0, :, :, 0, 0].tolist() == [[1, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]]

    out, lse = kops.attention(Q, Q, Q, return_lse=True)
    merged, _ = kops.merge_attention([out, (3 * out).tolist()], [lse.tolist(), lse])
    assert_close(merged, 2 * reference.wide(out))

    x = normal(1, 16, 16)
    layout = kops.sparse.Layout([[1]], 16)
    assert_close(kops.sparse.softmax(x, layout, key_bias=[0] * 16), reference.softmax(x))


def test_operand_of_a_wrong_type_is_blamed_and_not_the_number_beside_it():
    with pytest.raises(kops.UnsupportedError, match=r"^kops_add: x: "):
        kops.add(X.astype(np.uint8), 1)


MISTAKES = {
    r"^k_lens: expected integers, got 2.5": lambda: kops.attention(Q, Q, Q, k_lens=[2.5, 1]),
    r"^k_lens: .*int32": lambda: kops.attention(Q, Q, Q, k_lens=[2**40, 1]),
    r"^mask: expected bools, got -inf; .*bias=": lambda: kops.softmax(X, mask=[0, 0, -np.inf]),
    r"^mask: expected bools, got -9999; .*bias=": lambda: kops.softmax(X, mask=[0, 0, -9999]),
    r"^b: expected integers, got 0.5": lambda: kops.matmul(X.astype(np.int8), [0.5] * 3),
    r"^y: .*inhomogeneous": lambda: kops.add(X, [[1, 2, 3], [1]]),
    r"^y: expected a list of numbers, got a str": lambda: kops.add(X, ["1"]),
    r"^y: expected real numbers": lambda: kops.add(X, np.complex64(1)),
    r"^out: .*got list": lambda: kops.softmax([1, 2], out=[0, 0]),
    r"^k_cache: .*got list": lambda: kops.append_kv(Q, Q, 0, Q.tolist(), Q.copy()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_nothing_is_rounded_or_lost_silently(message):
    with pytest.raises(kops.InvalidError, match=message):
        MISTAKES[message]()
