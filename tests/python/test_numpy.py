"""What the users of NumPy and CuPy expect beyond right values."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import kops
import reference
from backends import ON_GPU, on
from reference import assert_close

EXAMPLE = Path(__file__).parents[2] / "examples" / "paged_decoding.py"
ONES = np.ones((2, 2), np.float32)


def test_result_without_axes_is_a_scalar():
    dot = kops.matmul(ONES[0], ONES[1])
    assert (type(dot), dot) == (np.float32, 2)
    out = np.empty((), np.float32)
    assert kops.add(dot, dot, out=out) is out
    assert out == 4


def test_subclass_is_kept_with_its_attributes():
    class Labelled(np.ndarray):
        def __array_finalize__(self, source):
            self.label = getattr(source, "label", None)

    x = ONES.view(Labelled)
    x.label = "logits"
    out = kops.softmax(x)
    assert (type(out), out.label, out.tolist()) == (Labelled, "logits", [[0.5] * 2] * 2)


def test_subclass_with_arithmetic_of_its_own_gives_a_plain_array():
    class Metres(np.ndarray):
        def __array_ufunc__(self, *_, **__):
            return NotImplemented

    assert type(kops.matmul(ONES.view(Metres), ONES)) is np.ndarray


def test_mapped_file(tmp_path):
    np.save(tmp_path / "weight.npy", ONES)
    weight = np.load(tmp_path / "weight.npy", mmap_mode="r")
    out = kops.matmul(weight, weight)
    assert (type(out), out.tolist()) == (np.ndarray, [[2, 2], [2, 2]])


def test_memory_that_dlpack_cannot_describe_is_refused():
    fields = np.ones(4, [("value", np.float32), ("flag", np.uint8)])
    for array in (fields["value"], np.ones(4, ">f4"), np.ones(4, np.longdouble)):
        with pytest.raises(kops.InvalidError, match=r"^x: "):
            kops.softmax(array)


def test_masked_array_is_refused():
    with pytest.raises(kops.InvalidError, match=r"^y: .*masked.*filled"):
        kops.add(ONES, np.ma.masked_equal(ONES, 1))


@pytest.mark.check
def test_bfloat16_and_fp8_of_ml_dtypes(normal):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    small = normal(16, 32)[:, ::2].round().clip(-2, 2)
    exact = reference.matmul(small, small)  # integers up to 64, which bfloat16 holds
    for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        a = small.astype(dtype)
        other = a.astype(ml_dtypes.float8_e4m3fn) if dtype is ml_dtypes.float8_e5m2 else a
        out = kops.matmul(a, other)
        assert out.dtype == ml_dtypes.bfloat16
        np.testing.assert_array_equal(out.astype(np.float64), exact)

    x = small.astype(ml_dtypes.bfloat16).T
    assert kops.add(x, 1, out=x) is x
    np.testing.assert_array_equal(x.astype(np.float32), small.T + 1)


def test_scaled_product_without_ml_dtypes_asks_for_a_type(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    a = ONES.astype(np.int8)
    with pytest.raises(kops.InvalidError, match=r"^out_dtype: ndarray has no type 'bfloat16'"):
        kops.matmul(a, a, scale_a=1.0)


@on("numpy", "cupy-cuda")
def test_example_decodes_as_one_causal_pass_does(backend, normal):
    q, k, v = normal(2, 40, 4, 32), normal(2, 40, 2, 32), normal(2, 40, 2, 32)
    on_device = backend.put(q)
    namespace = sys.modules[type(on_device).__module__.partition(".")[0]]
    out = runpy.run_path(str(EXAMPLE))["decode"](
        namespace, on_device, backend.put(k), backend.put(v)
    )
    assert_close(backend.get(out), reference.attention(q, k, v, causal=True)[0])


class TestCuPy:
    pytestmark = ON_GPU

    def test_result_without_axes_is_an_array_as_in_cupy(self, cupy):
        x = cupy.asarray(ONES[0])
        dot = kops.matmul(x, x)
        assert (type(dot), dot.shape, dot.item()) == (cupy.ndarray, (), 2)
