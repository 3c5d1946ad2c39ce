import numpy as np
import pytest

import kops
import reference
from backends import on
from reference import assert_close

pytestmark = on("numpy", "torch-cuda")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_result_has_the_type_of_the_inputs(backend, normal, dtype):
    a, b = normal(17, 40, dtype=dtype), normal(40, 24, dtype=dtype)
    out = backend.call(kops.matmul, a, b)
    assert out.dtype == dtype
    assert_close(out, reference.matmul(a, b))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((4, 5), (2, 5, 3)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((1, 4, 5), (0, 5, 6)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
    ],
    ids=str,
)
def test_shapes_follow_numpy(backend, normal, a_shape, b_shape):
    a, b = normal(*a_shape), normal(*b_shape)
    assert_close(backend.call(kops.matmul, a, b), reference.matmul(a, b))


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_alpha_bias_and_activation(backend, normal, activation):
    a, b = normal(9, 16), normal(16, 12)
    options = {"alpha": 0.25, "bias": normal(12), "activation": activation}
    assert_close(backend.call(kops.matmul, a, b, **options), reference.matmul(a, b, **options))


def test_zero_alpha_is_a_value(backend, normal):
    out = backend.call(kops.matmul, normal(3, 4), normal(4, 5), alpha=0)
    np.testing.assert_array_equal(out, 0)


def test_beta_accumulates_into_out(backend, normal):
    a, b, before = normal(9, 16), normal(16, 12), normal(9, 12)
    out = backend.call(kops.matmul, a, b, beta=-0.5, out=before.copy())
    assert_close(out, reference.matmul(a, b) - 0.5 * before)


def test_out_dtype_widens(backend, normal):
    a, b = normal(9, 16, dtype=np.float16), normal(16, 12, dtype=np.float16)
    out = backend.call(kops.matmul, a, b, out_dtype="float32")
    assert out.dtype == np.float32
    assert_close(out, reference.matmul(a, b))


def test_tf32_stays_near_the_exact_product(backend, normal):
    a, b = normal(32, 64), normal(64, 32)
    error = abs(backend.call(kops.matmul, a, b, tf32=True) - reference.matmul(a, b))
    assert (error <= 2**-9 * reference.matmul(abs(a), abs(b))).all()


def test_int8_gives_exact_int32(backend, normal):
    a, b = ((normal(*shape) * 30).clip(-128, 127).astype(np.int8) for shape in [(17, 16), (16, 16)])
    out = backend.call(kops.matmul, a, b)
    assert out.dtype == np.int32
    np.testing.assert_array_equal(out, reference.matmul(a, b))


def test_scales_apply_to_rows_and_columns(backend, normal):
    a, b = ((normal(8, 8) * 5).astype(np.int8) for _ in range(2))
    rows, columns = normal(8), normal(8)
    out = backend.call(kops.matmul, a, b, scale_a=rows, scale_b=columns, out_dtype=np.float32)
    assert_close(out, reference.matmul(a, b) * rows[:, None] * columns)
