"""How the package borrows tensors: with no copy, by every route, and giving each back once."""

import contextlib
import gc
import sys
import tracemalloc

import numpy as np
import pytest

import kops
import producers
import reference
from producers import ExchangeProducer, LegacyProducer, Producer
from reference import assert_close

ROUTES = [Producer, LegacyProducer, ExchangeProducer]


def test_strided_views_are_read_and_written_in_place(normal):
    a, b = normal(12, 10)[::-2, ::2], np.broadcast_to(normal(5, 1), (5, 4))
    buffer = np.full((4, 13), 9, np.float32)
    out = buffer[:, 1::2].T
    assert kops.matmul(a, b, out=out) is out
    assert_close(out, reference.matmul(a, b))
    np.testing.assert_array_equal(buffer[:, ::2], 9)


def test_nothing_is_copied(normal):
    x, out = normal(512, 512).T, np.empty((512, 512), np.float32)
    kops.add(x, x, out=out)
    tracemalloc.start()
    kops.add(x, x, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 100


def test_read_only_array_is_an_input_but_no_output(normal):
    x = normal(3, 4)
    before = x.copy()
    x.flags.writeable = False
    assert_close(kops.softmax(x), reference.softmax(x))
    with pytest.raises(kops.InvalidError, match=r"^out: .*read-only"):
        kops.softmax(before, out=x)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("kind", "capsule_name"),
    [
        (Producer, "used_dltensor_versioned"),
        (LegacyProducer, "used_dltensor"),
        (ExchangeProducer, None),
        (producers.NewerExchangeProducer, None),
        (producers.UnusableExchangeProducer, "used_dltensor_versioned"),
    ],
)
def test_each_route_lends_and_is_repaid_once(normal, kind, capsule_name):
    x, bias, out = kind(normal(3, 4)), kind(normal(4)), kind(normal(3, 4))
    assert kops.softmax(x, bias=bias, out=out) is out
    assert_close(out.array, reference.softmax(x.array, bias=bias.array))
    for producer in (x, bias, out):
        assert (producer.exports, producer.deletions) == (1, 1)
        names = [repr(capsule).split('"')[1] for capsule in producer.capsules]
        assert names == ([capsule_name] if capsule_name else [])


@pytest.mark.parametrize("kind", ROUTES)
@pytest.mark.parametrize("y", [np.ones(5, np.float32), "text"], ids=["library", "binding"])
def test_tensors_are_given_back_after_an_error(normal, kind, y):
    x, out = kind(normal(4)), kind(normal(4))
    with pytest.raises(kops.InvalidError, match="y: "):
        kops.add(x, y, out=out)
    assert (x.exports, x.deletions) == (1, 1)
    assert out.deletions == out.exports


@pytest.mark.parametrize("kind", ROUTES)
def test_deleter_may_be_null(normal, kind):
    x = normal(4)
    np.testing.assert_array_equal(kops.add(x, kind(x, has_deleter=False), out=x * 0), 2 * x)


@pytest.mark.parametrize("kind", [Producer, ExchangeProducer])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"flags": producers.READ_ONLY}, "read-only"),
        ({"flags": producers.IS_COPIED}, "exports a copy"),
        ({"version": (2, 0)}, "DLPack 2.0"),
    ],
    ids=["read-only", "copied", "newer"],
)
def test_unsafe_output_is_refused_and_given_back(normal, kind, fault, message):
    out = kind(np.zeros(4, np.float32), **fault)
    with pytest.raises(kops.InvalidError, match=f"^out: .*{message}"):
        kops.softmax(normal(4), out=out)
    assert out.deletions == 1
    np.testing.assert_array_equal(out.array, 0)


def test_used_capsule_is_refused(normal):
    class Repeater(Producer):
        def __dlpack__(self, **options):
            return self.capsules[0] if self.capsules else super().__dlpack__(**options)

    x = Repeater(normal(4))
    with pytest.raises(kops.InvalidError, match=r"^y: expected an unused DLPack capsule"):
        kops.add(x, x, out=normal(4))
    assert x.deletions == 1


def test_mixed_devices_are_named(normal):
    with pytest.raises(kops.InvalidError, match=r"y: .* cpu like x, got one on cuda:3; move it"):
        kops.add(normal(4), Producer(normal(4), device=(2, 3)), out=normal(4))


def test_result_comes_from_the_array_namespace(normal):
    class Wrapper(Producer):
        dtype = np.float32
        shape = property(lambda self: self.array.shape)

        def __array_namespace__(self):
            return Wrapper

        @staticmethod
        def empty(shape, *, dtype, device):
            return Wrapper(np.empty(shape, dtype), device=device)

    x = Wrapper(normal(3, 4))
    out = kops.softmax(x)
    assert isinstance(out, Wrapper)
    assert_close(out.array, reference.softmax(x.array))


def test_producer_without_a_namespace_is_told_to_pass_out(normal):
    x = Producer(normal(4))
    with pytest.raises(kops.InvalidError, match="pass out="):
        kops.softmax(x)
    x.shape, x.dtype = (4,), np.float32
    with pytest.raises(kops.InvalidError, match="__array_namespace__; pass out="):
        kops.softmax(x)


def test_interrupt_during_an_export_stays_an_interrupt(normal):
    class Interrupted(Producer):
        def __dlpack__(self, **_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kops.add(normal(4), Interrupted(normal(4)), out=normal(4))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: kops.attention(x, x, x, bias=x[..., :1], return_lse=True),
        lambda x: kops.attention(x, x, x, window=[1, 300], sinks=0.5, k_lens=[1], out=x.copy()),
        lambda x: kops.explain(kops.matmul, x, x),
        lambda x: kops.matmul(x, x[..., :1, :]),
        lambda x: kops.matmul(x, x, bias=x, tf32=True, alpha="text"),
        lambda x: kops.softmax(x, bias=x, mask={True}),
        lambda x: kops.add(x, x, out=np.broadcast_to(x, x.shape)),
    ],
    ids=["success", "lists", "report", "library-error", "bad-option", "no-tensor", "read-only"],
)
def test_calls_leave_no_references_and_no_memory(normal, call):
    x = normal(1, 2, 2, 2)

    def blocks_after(count):
        for _ in range(count):
            with contextlib.suppress(kops.InvalidError):
                call(x)
        gc.collect()
        return sys.getallocatedblocks()

    references = sys.getrefcount(x)
    warm = blocks_after(500)
    assert blocks_after(2000) - warm < 200
    assert sys.getrefcount(x) == references
