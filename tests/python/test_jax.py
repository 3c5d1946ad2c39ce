"""How calls with JAX arrays run: errors, options, compilation, lifetimes and sharding."""

import gc
import runpy
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import kops
import reference
from jax_cases import assert_same, draw, on_each_device
from reference import assert_close

pytestmark = [pytest.mark.check, pytest.mark.usefixtures("jax_device")]

ROOT = Path(__file__).parents[2]
ROWS = (1, 4, 2, 8)


def test_outputs_are_refused(jax):
    (x,) = draw(ROWS, dtype=np.float32)
    with pytest.raises(kops.InvalidError, match=r"^out: JAX arrays are immutable"):
        kops.add(x, x, out=x)
    with pytest.raises(kops.InvalidError, match=r"^k_cache: .*kops\.jax\.append_kv"):
        jax.jit(lambda x: kops.append_kv(x, x, np.zeros(1, np.int32), x, x))(x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: kops.matmul(x, x), kops.InvalidError, r"b: expected 8 rows .*\[1, 4, 2, 8\]"),
        (lambda x: kops.matmul(x, x.mT, activation="swish"), kops.InvalidError, "^activation: "),
        (lambda x: kops.matmul(x, x.mT, beta=1), kops.InvalidError, "^beta: "),
        (lambda x: kops.add(x, object()), kops.InvalidError, "^y: expected an array"),
        (lambda x: kops.add(x, None), kops.InvalidError, "^y: expected an array"),
        (lambda x: kops.softmax(x, 4), kops.InvalidError, "axis: "),
        (lambda x: kops.softmax(x, scale=x.sum()), kops.UnsupportedError, "^scale: .*tracing"),
        (lambda x: kops.attention(x, x, x, dropout=0.5), kops.InvalidError, "^seed: .*key"),
        (lambda x: kops.attention(x, x, x, dropout=0.5, seed=x), kops.InvalidError, "^seed: "),
        (lambda x: kops.attention(x, x, x, window=3), kops.InvalidError, "^window: "),
        (lambda x: kops.attention(x, x, x, layout=[[1]]), kops.InvalidError, "^layout: "),
        (lambda x: kops.sparse.softmax(x, None), kops.InvalidError, "^layout: "),
    ],
)
def test_faults_are_found_while_tracing_in_one_examples_shapes(jax, call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(jax.vmap(call), np.zeros((3, *ROWS), np.float32))


def test_missing_derivatives_are_named(jax):
    x = np.ones(ROWS, np.float32)

    def loss(q, **options):
        return kops.attention(q, x, x, **options).sum()

    with pytest.raises(kops.UnsupportedError, match="forward mode"):
        jax.jvp(loss, (x,), (x,))
    with pytest.raises(kops.UnsupportedError, match="higher ones"):
        jax.grad(lambda q: jax.grad(loss)(q).sum())(x)
    with pytest.raises(kops.UnsupportedError, match=r"^alibi_slopes: .*stop_gradient"):
        jax.grad(lambda slopes: loss(x, alibi_slopes=slopes))(np.ones(2, np.float32))
    with pytest.raises(kops.UnsupportedError, match="page_table: "):
        jax.grad(loss)(x, page_table=np.zeros((1, 1), np.int32), k_lens=np.ones(1, np.int32))


def test_bad_indices_are_named_when_the_program_runs(jax):
    (x,) = draw(ROWS)
    with pytest.raises(Exception, match=r"k_lens.* 9"):
        kops.attention(x, x, x, k_lens=np.array([9], np.int32)).block_until_ready()


@on_each_device
def test_pending_inputs_and_eager_readers(jax, normal):
    """XLA is still computing the input when kops is called, and reads the result at once."""
    a = np.sign(normal(1024, 1024))
    product, array = a @ a, jax.device_put(a)

    def chain(factor):
        return kops.matmul(array * factor, array) + 1

    for factor, function in enumerate([chain, chain, jax.jit(chain)]):
        np.testing.assert_array_equal(function(factor), factor * product + 1)


@on_each_device
def test_threads_share_a_program(jax):
    x = np.arange(64.0)
    double = jax.jit(lambda x: kops.add(x, x))
    inputs = [jax.device_put(x + step) for step in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(double, inputs)), [2 * (x + step) for step in range(32)])


@on_each_device
def test_bfloat16_with_numbers_and_numpy_arrays(jax, normal):
    x = normal(4, 8).astype(jax.numpy.bfloat16)
    out = kops.matmul(jax.device_put(x), x.T, bias=1.5, out_dtype=jax.numpy.float32)
    assert_close(np.asarray(out), reference.matmul(x, x.T, bias=1.5))
    total = jax.jit(kops.add)(x, 2.0)
    assert total.dtype == x.dtype
    assert_same(total, x.astype(float) + 2, 1e-2)


def test_a_number_means_the_same_after_it_passes_through_jit(jax):
    (x,) = draw((3, 4, 2, 8))

    def attend(sink, length):
        return kops.attention(x, x, x, sinks=sink, k_lens=length)

    assert_same(jax.jit(attend)(0.5, 2), attend([0.5] * 2, [2] * 3))


def test_torch_operand_keeps_its_sign_and_loses_no_gradient(jax, torch):
    x = jax.numpy.ones(4, "float32")
    assert kops.add(x, torch._neg_view(torch.ones(4))).tolist() == [0] * 4
    with pytest.raises(kops.UnsupportedError, match=r"^y: .*requires grad.*detach"):
        kops.add(x, torch.ones(4, requires_grad=True))


def test_eager_calls_compile_once(jax, caplog):
    (x,) = draw((1, 3, 2, 8), dtype=np.float32)

    def step(seed):
        attend = partial(kops.attention, dropout=0.5, seed=seed)
        return jax.grad(lambda x: kops.softmax(kops.matmul(attend(x, x, x), x.mT)).max())(x)

    with jax.log_compiles():
        step(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        step(2)
        assert "Compiling" not in caplog.text


@on_each_device
def test_options_reach_a_function_that_is_already_compiled(jax):
    (x,) = draw(ROWS)
    attend = jax.jit(lambda x: kops.attention(x, x, x))
    expected = attend(x)
    with kops.options(kernel="no_such_kernel"):
        with pytest.raises(kops.Error, match="no_such_kernel"):
            attend(x)
        with pytest.raises(kops.Error, match="no_such_kernel"):
            kops.attention(x, x, x)
    assert_same(attend(x), expected)


def test_options_reach_the_backward_pass_but_for_the_kernel(jax, monkeypatch):
    from kops import _direct
    from kops._execution import current_options, is_dry_run

    (x,) = draw(ROWS, dtype=np.float32)
    seen, backward = [], _direct.attention_backward

    def watched(**arguments):
        if not is_dry_run():
            seen.append(current_options())
        return backward(**arguments)

    monkeypatch.setattr(_direct, "attention_backward", watched)
    kernel = kops.explain(kops.attention, x, x, x).candidates[-1]
    with kops.options(deterministic=True, kernel=kernel):
        out, pull_back = jax.vjp(lambda x: kops.attention(x, x, x), x)
    jax.block_until_ready(jax.jit(pull_back)(out))
    assert [(each.deterministic, each.kernel) for each in seen] == [(True, "")]


@on_each_device
def test_explain(jax, jax_device):
    (x,) = draw(ROWS)
    attend = jax.jit(lambda x: kops.attention(x, x, x, dropout=0.5, seed=jax.random.key(0)))
    report = kops.explain(attend, x)
    on_host = kops.explain(kops.attention, *[np.asarray(x)] * 3, dropout=0.5)
    assert report.kernel in report.candidates
    assert (report == on_host) == (jax_device.platform == "cpu")
    assert np.asarray(attend(x)).any()
    assert kops.explain(attend, x) == report
    assert kops.explain(jax.eval_shape, lambda x: attend(x), x) == report


@on_each_device
def test_a_compiled_function_keeps_its_layout(jax, jax_device):
    (x,) = draw((1, 16, 16))
    # A grid of its own, or an equal layout of an earlier test would serve in its place.
    columns = 13 if jax_device.platform == "cpu" else 14
    layouts = [kops.sparse.Layout(np.eye(1, columns, dtype=bool), 16)]
    alive = weakref.ref(layouts[0])
    compiled = jax.jit(lambda x: kops.sparse.softmax(x, layouts.pop())).lower(x).compile()
    gc.collect()
    assert alive() is not None
    assert_close(np.asarray(compiled(x)), reference.softmax(x))


def test_debugging_modes(jax):
    x = jax.numpy.array([1.0, np.inf])
    with jax.disable_jit():
        np.testing.assert_array_equal(kops.add(x, x), [2, np.inf])
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        kops.add(x, -x)


def test_several_devices():
    subprocess.run([sys.executable, Path(__file__).with_name("jax_on_two_devices.py")], check=True)


def test_the_example_learns(jax):
    train = runpy.run_path(str(ROOT / "examples" / "jax_training.py"))["train"]
    with jax.enable_x64(False):
        losses = list(train(40))
    assert losses[0] > 2.5
    assert losses[-1] < 0.3
