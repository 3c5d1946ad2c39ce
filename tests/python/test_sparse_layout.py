import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kops
from backends import BACKENDS, DEVICES, on
from kops.sparse import Layout, from_dense, to_dense
from sparse_reference import irregular_grid, stored, token_mask

GRID = irregular_grid(3, 4, 5)
EVERYWHERE = on(*BACKENDS)


def test_attributes():
    layout = Layout([[1, 0, 1], [0, 0, 1]], 32)
    assert (layout.shape, layout.block_size, layout.num_blocks, layout.density) == (
        (2, 3),
        32,
        3,
        0.5,
    )
    assert layout.grid.dtype == bool
    assert layout.grid.tolist() == [[True, False, True], [False, False, True]]
    with pytest.raises(AttributeError):
        layout.block_size = 16


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, ">i4"])
def test_grid_of_any_integer_type_and_strides(dtype):
    view = GRID.astype(dtype)[::-1, :, ::2].swapaxes(1, 2)
    np.testing.assert_array_equal(Layout(view, 16).grid, view)


@EVERYWHERE
@pytest.mark.parametrize("dtype", [bool, np.int32])
def test_grid_from_any_framework(backend, dtype):
    assert Layout(backend.put(GRID.astype(dtype)), 16) == Layout(GRID, 16)


def test_grid_from_an_unknown_producer():
    class Wrapper:
        __dlpack__, __dlpack_device__ = GRID.__dlpack__, GRID.__dlpack_device__

    assert Layout(Wrapper(), 16) == Layout(GRID, 16)


@pytest.mark.parametrize("blocks", [[[]], np.zeros((0, 3), int), np.zeros((0, 2, 2), int), [[0]]])
def test_grid_that_keeps_nothing(blocks):
    layout = Layout(blocks, 16)
    assert (layout.shape, layout.num_blocks, layout.density) == (np.shape(blocks), 0, 0)
    assert pickle.loads(pickle.dumps(layout)) == layout


def test_grid_is_copied_in_and_out():
    given = GRID.copy()
    layout = Layout(given, 16)
    given[:] = False
    layout.grid[:] = True
    np.testing.assert_array_equal(layout.grid, GRID)


def test_equality_takes_shape_blocks_and_size():
    layouts = [
        Layout([[1, 0], [0, 1]], 16),
        Layout([[1, 0], [0, 1]], 32),
        Layout([[1, 0], [1, 1]], 16),
        Layout([[1, 0, 0, 1]], 16),
        Layout([[[1, 0], [0, 1]]], 16),
    ]
    assert [layouts.index(Layout(x.grid, x.block_size)) for x in layouts] == [0, 1, 2, 3, 4]
    assert len({*layouts, Layout(np.eye(2, dtype=int), 16)}) == 5


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda layout: pickle.loads(pickle.dumps(layout))]
)
def test_duplicate_works_once_the_original_is_gone(normal, duplicate):
    x = normal(GRID.sum(), 32, 32)
    expected = kops.sparse.softmax(x, Layout(GRID, 32))
    layout = duplicate(Layout(GRID, 32))
    np.testing.assert_array_equal(layout.grid, GRID)
    np.testing.assert_array_equal(kops.sparse.softmax(x, layout), expected)


def test_pickle_takes_a_bit_for_each_block():
    assert len(pickle.dumps(Layout(np.ones((256, 256), np.int64), 16))) < 256 * 256 / 8 + 200


def test_calls_keep_no_reference(normal):
    layout, q = Layout([[1]], 16), normal(1, 16, 1, 8)
    kops.attention(q, q, q, layout=layout)
    kops.sparse.softmax(normal(1, 16, 16), layout)
    alive = weakref.ref(layout)
    del layout
    assert alive() is None


def test_threads_share_a_layout(normal):
    layout, x = Layout(GRID, 16), normal(8, GRID.sum(), 16, 16)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda entry: kops.sparse.softmax(entry, layout), x))
    np.testing.assert_allclose(results, kops.sparse.softmax(x, layout), rtol=1e-5)


@EVERYWHERE
def test_prepare_takes_an_array_a_device_or_its_name(backend):
    x = backend.put(np.zeros((1, 16, 16), np.float32))
    name = "cpu" if x.__dlpack_device__()[0] == 1 else "cuda"
    for place in (x, x.device, name, f"{name}:0"):
        layout = Layout([[1]], 16)
        layout.prepare(place)
        np.testing.assert_allclose(backend.get(kops.sparse.softmax(x, layout)), 1 / 16, rtol=1e-5)


def test_prepare_refuses_a_gpu_that_does_not_exist():
    with pytest.raises(kops.Error, match=r"^kops_layout_prepare: "):
        Layout([[1]], 16).prepare("cuda:9999")


@EVERYWHERE
@pytest.mark.parametrize("grid", [GRID, GRID[0]], ids=["per_head", "shared"])
def test_conversions(backend, normal, grid):
    layout, dense = Layout(grid, 16), normal(2, 3, 64, 80)
    sparse = backend.call(from_dense, dense, layout)
    np.testing.assert_array_equal(sparse, stored(dense, grid, 16))
    for fill in (0, -np.inf):
        expected = np.where(token_mask(grid, 16), dense, fill)
        np.testing.assert_array_equal(backend.call(to_dense, sparse, layout, fill=fill), expected)


@EVERYWHERE
def test_conversions_of_bools_and_of_no_blocks(backend, normal):
    mask = normal(64, 80) > 0
    for grid in (GRID[0], GRID[1]):
        layout = Layout(grid, 16)
        again = backend.call(to_dense, backend.call(from_dense, mask, layout), layout)
        np.testing.assert_array_equal(again, mask & token_mask(grid, 16), strict=True)


def test_from_dense_broadcasts_over_heads_and_is_contiguous(normal):
    dense = normal(2, 1, 80, 64).swapaxes(2, 3)
    sparse = from_dense(dense, Layout(GRID, 16))
    np.testing.assert_array_equal(sparse, stored(dense.repeat(3, axis=1), GRID, 16))
    assert sparse.flags.c_contiguous


def test_conversions_never_return_a_view(normal):
    layout, dense = Layout([[1]], 16), normal(16, 16)
    sparse = from_dense(dense, layout)
    assert not np.shares_memory(sparse, dense)
    assert not np.shares_memory(to_dense(sparse, layout), sparse)


@pytest.mark.check
@pytest.mark.parametrize("device", DEVICES)
def test_autograd_follows_the_conversions(torch, device):
    layout = Layout(GRID, 16)
    dense = torch.ones(3, 64, 80, dtype=torch.bfloat16, device=device, requires_grad=True)
    to_dense(from_dense(dense, layout), layout).sum().backward()
    np.testing.assert_array_equal(dense.grad.float().cpu(), token_mask(GRID, 16))
