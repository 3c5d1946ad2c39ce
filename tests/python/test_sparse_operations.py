import numpy as np
import pytest

import kops
import reference
from backends import BACKENDS, on
from kops.sparse import Layout, dds, dsd, sdd, softmax, softmax_backward, to_dense
from reference import assert_close, wide
from sparse_reference import BLOCK_SIZES, irregular_grid, stored, token_mask

BOTH_DEVICES = on("numpy", "torch-cuda")
GRID = irregular_grid(3, 3, 4)
GRIDS = pytest.mark.parametrize("grid", [GRID, GRID[0]], ids=["per_head", "shared"])
PRODUCTS = pytest.mark.parametrize("product", [sdd, dsd, dds])

SOFTMAX_OPTIONS = {
    "plain": lambda normal: {},
    "scale": lambda normal: {"scale": 0.3},
    "zero_scale": lambda normal: {"scale": 0},
    "bias": lambda normal: {"bias": normal(3, 48, 64)},
    "key_bias": lambda normal: {"key_bias": np.where(normal(2, 64) > 0, normal(2, 64), -np.inf)},
    "mask": lambda normal: {"mask": normal(2, 1, 48, 64) > 1},
    "causal": lambda normal: {"causal": True},
    "top_left": lambda normal: {"causal": True, "q_position": 0},
    "rows_that_see_nothing": lambda normal: {"causal": True, "q_position": -5},
}


def product_case(normal, product, grid, size=16, transposed=False, dtype=np.float32):
    """(a, b, expected), where the side that the layout leaves free is 40."""

    def operand(*shape):
        return normal(2, 3, *shape, dtype=dtype) / 4

    def flipped(matrices):
        return matrices.swapaxes(-1, -2) if transposed else matrices

    mask = token_mask(grid, size)
    rows, columns = flipped(mask).shape[-2:]
    if product is sdd:
        a, b = operand(rows, 40), operand(40, columns)
        return a, b, stored(flipped(reference.matmul(a, b)), grid, size)
    matrices = operand(*mask.shape[-2:]) * mask
    sparse = stored(matrices, grid, size)
    if product is dsd:
        b = operand(columns, 40)
        return sparse, b, reference.matmul(flipped(matrices), b)
    a = operand(40, rows)
    return a, sparse, reference.matmul(a, flipped(matrices))


def dense_softmax(x, kept, key_bias=None, causal=False, q_position=None, mask=True, **options):
    rows, columns = x.shape[-2:]
    if key_bias is not None:
        options["bias"] = key_bias[:, None, None]
    if causal:
        mask = np.tri(rows, columns, columns - rows if q_position is None else q_position, bool)
    return reference.softmax(x, mask=kept & mask, **options)


def assert_every_candidate(backend, expected, operation, *arguments, output="out", **options):
    """Each writes over NaN, in the type of the first argument."""
    blank = np.full(expected.shape, np.nan, arguments[0].dtype)
    arguments = [backend.put(x) if isinstance(x, np.ndarray) else x for x in arguments]
    candidates = kops.explain(operation, *arguments, **options).candidates
    assert candidates
    wrong = {}
    for kernel in candidates:
        out = backend.put(blank.copy())
        with kops.options(kernel=kernel):
            assert operation(*arguments, **options, **{output: out}) is out
        try:
            assert_close(backend.get(out), expected)
        except AssertionError as error:
            wrong[kernel] = str(error)
    assert not wrong


@on(*BACKENDS)
@GRIDS
@PRODUCTS
@pytest.mark.parametrize("transposed", [False, True])
def test_product(backend, normal, product, grid, transposed):
    a, b, expected = product_case(normal, product, grid, transposed=transposed)
    actual = backend.call(product, a, b, Layout(grid, 16), transpose_sparse=transposed)
    assert_close(actual, expected)


@BOTH_DEVICES
@PRODUCTS
@pytest.mark.parametrize("size", BLOCK_SIZES)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_product_on_every_candidate(backend, normal, product, size, dtype):
    a, b, expected = product_case(normal, product, GRID, size, dtype=dtype)
    assert_every_candidate(backend, expected, product, a, b, Layout(GRID, size))


@BOTH_DEVICES
@PRODUCTS
def test_tf32(backend, normal, product):
    a, b, expected = product_case(normal, product, GRID, 32)
    actual = backend.call(product, a, b, Layout(GRID, 32), tf32=True)
    np.testing.assert_allclose(actual, expected, atol=2e-2, equal_nan=False)


@GRIDS
@pytest.mark.parametrize("left", [(), (1,), (3,), (1, 1), (2, 1), (2, 3)])
@pytest.mark.parametrize("right", [(), (3,), (2, 1)])
def test_leading_axes_follow_numpy(normal, grid, left, right):
    layout = Layout(grid, 16)
    a, b = normal(*left, 48, 8) / 4, normal(*right, 8, 64)
    expected = reference.matmul(a, b) * token_mask(grid, 16)
    sparse = sdd(a, b, layout)
    assert sparse.ndim == (4 if expected.ndim == 4 else 3)
    if expected.shape[:-2] == (1,):
        expected = expected[0]  # a sparse tensor cannot tell one head from none
    assert_close(to_dense(sparse, layout), expected)

    for leading in [(), (2, 1)]:
        after, before = normal(*leading, 64, 5) / 4, normal(*leading, 5, 48) / 4
        assert_close(dsd(sparse, after, layout), expected @ after)
        assert_close(dds(before, sparse, layout), before @ expected)


@BOTH_DEVICES
def test_layout_without_blocks(backend, normal):
    layout = Layout(np.zeros((2, 3), bool), 16)
    sparse = backend.call(sdd, normal(2, 4, 32, 8), normal(2, 4, 8, 48), layout)
    assert backend.call(softmax, sparse, layout).shape == (2, 0, 16, 16)
    assert_close(backend.call(dsd, sparse, normal(2, 4, 48, 8), layout), np.zeros((2, 4, 32, 8)))


@PRODUCTS
@pytest.mark.parametrize("transposed", [False, True])
def test_gradients_are_products_too(normal, product, transposed):
    """A product is linear in each operand x, so sum(dx * x) = sum(dout * out)."""
    layout = Layout(GRID, 16)
    a, b, out = product_case(normal, product, GRID, transposed=transposed, dtype=np.float64)
    dout = normal(*out.shape, dtype=np.float64)
    same, other = {"transpose_sparse": transposed}, {"transpose_sparse": not transposed}
    if product is sdd:
        da, db = dsd(dout, b.mT, layout, **same), dds(a.mT, dout, layout, **same)
    elif product is dsd:
        da, db = sdd(dout, b.mT, layout, **same), dsd(a, dout, layout, **other)
    else:
        da, db = dds(dout, b, layout, **other), sdd(a.mT, dout, layout, **same)
    assert [(da * a).sum(), (db * b).sum()] == pytest.approx([(dout * out).sum()] * 2, rel=1e-10)


@on(*BACKENDS)
@GRIDS
@pytest.mark.parametrize("name", SOFTMAX_OPTIONS)
def test_softmax_option(backend, normal, grid, name):
    x, options = 3 * normal(2, 3, 48, 64), SOFTMAX_OPTIONS[name](normal)
    expected = stored(dense_softmax(x, token_mask(grid, 16), **options), grid, 16)
    assert_close(backend.call(softmax, stored(x, grid, 16), Layout(grid, 16), **options), expected)


@BOTH_DEVICES
@pytest.mark.parametrize("size", BLOCK_SIZES)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_softmax_and_backward_on_every_candidate(backend, normal, size, dtype):
    layout = Layout(GRID, size)
    x, dout = normal(2, 2, 3, 3 * size, 4 * size, dtype=dtype)
    out = dense_softmax(x, token_mask(GRID, size), scale=2).astype(dtype)
    dx = 2 * wide(out) * (dout - (wide(out) * dout).sum(axis=-1, keepdims=True))
    x, out, dout, dx = (stored(array, GRID, size) for array in (x, out, dout, dx))
    assert_every_candidate(backend, out, softmax, x, layout, scale=2)
    assert_every_candidate(backend, dx, softmax_backward, dout, out, layout, output="dx", scale=2)


@on(*BACKENDS)
def test_softmax_backward_agrees_with_finite_differences(backend, normal):
    x, dout, direction = normal(3, 2, 3, 48, 64)

    def forward(step):
        return dense_softmax(wide(x) + step * wide(direction), token_mask(GRID, 16), scale=0.5)

    sparse = [stored(array, GRID, 16) for array in (dout, forward(0).astype(np.float32))]
    dx = backend.call(softmax_backward, *sparse, Layout(GRID, 16), scale=0.5)
    slope = ((forward(1e-6) - forward(-1e-6)) * dout).sum() / 2e-6
    assert (wide(dx) * stored(direction, GRID, 16)).sum() == pytest.approx(slope, abs=1e-4)


@BOTH_DEVICES
def test_softmax_and_backward_in_place(backend, normal):
    layout = Layout(GRID, 16)
    x, dout = (backend.put(normal(2, layout.num_blocks, 16, 16)) for _ in range(2))
    out = softmax(x, layout)
    dx = softmax_backward(dout, out, layout)
    assert softmax(x, layout, out=x) is x
    assert softmax_backward(dout, x, layout, dx=dout) is dout
    assert_close(backend.get(x), backend.get(out))
    assert_close(backend.get(dout), backend.get(dx))


def test_explain_runs_nothing(normal):
    a, b, expected = product_case(normal, dsd, GRID)
    out = np.full(expected.shape, 7, np.float32)
    report = kops.explain(dsd, a, b, Layout(GRID, 16), out=out)
    assert report.kernel in report.candidates
    assert (out == 7).all()


@BOTH_DEVICES
@PRODUCTS
def test_tuning_is_shared_by_equal_layouts(backend, normal, product):
    a, b, expected = product_case(normal, product, GRID, 32, dtype=np.float16)
    a, b = backend.put(a), backend.put(b)
    with kops.options(tune="on"):
        assert_close(backend.get(product(a, b, Layout(GRID, 32))), expected)
    report = kops.explain(product, a, b, Layout(GRID, 32))
    assert report.origin == "cached" or len(report.candidates) == 1
