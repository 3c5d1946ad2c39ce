"""kops.options, kops.explain and the tuning cache."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kops
import reference
from reference import assert_close

A = np.random.default_rng(0).integers(-4, 5, (256, 256)).astype(np.float32)


def report():
    return kops.explain(kops.matmul, A, A)


@pytest.fixture
def cache(tmp_path, private_cache):
    kops.set_cache_dir(tmp_path)
    yield tmp_path
    kops.set_cache_dir(private_cache)


def test_explain_reports_without_running():
    out = np.zeros_like(A)
    found = kops.explain(kops.matmul, A, A, out=out)
    assert (found.kernel, found.origin) == (found.candidates[0], "default")
    assert not out.any()
    assert kops.matmul(A, A, out=out).any()


def test_explain_needs_exactly_one_operation():
    with pytest.raises(kops.InvalidError, match="got 0"):
        kops.explain(np.matmul, A, A)
    with pytest.raises(kops.InvalidError, match="got 2"):
        kops.explain(lambda: kops.softmax(kops.add(A, A)))


def test_explain_of_empty_work_names_no_kernel():
    assert kops.explain(kops.softmax, A[:0]).kernel == ""


def test_every_candidate_can_be_forced():
    for candidate in report().candidates:
        with kops.options(kernel=candidate):
            assert (report().kernel, report().origin) == (candidate, "forced")
            assert_close(kops.matmul(A, A), reference.matmul(A, A))


def test_blocks_nest_and_restore():
    with kops.options(kernel=report().kernel):
        with kops.options(deterministic=True):
            assert report().origin == "forced"
        with kops.options(kernel=""):
            assert report().origin == "default"
        with pytest.raises(kops.InvalidError, match="absent"), kops.options(kernel="absent"):
            kops.matmul(A, A)
        assert report().origin == "forced"
    assert report().origin == "default"


@pytest.mark.parametrize(
    "option", [{"tune": "fast"}, {"tune": True}, {"kernel": 3}, {"kernel": "a\0b"}], ids=str
)
def test_bad_option_is_named(option):
    (name,) = option
    with pytest.raises(kops.InvalidError, match=f"^{name}: expected"), kops.options(**option):
        kops.matmul(A, A)


def test_options_stay_in_their_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(report).result()
        with kops.options(kernel="absent"):
            assert pool.submit(report).result().origin == "default"


def test_options_stay_in_their_task():
    async def origin(kernel):
        with kops.options(kernel=kernel):
            await asyncio.sleep(0)
            return report().origin

    async def both():
        return await asyncio.gather(origin(report().kernel), origin(None))

    assert asyncio.run(both()) == ["forced", "default"]


def test_tuning_stores_a_choice_for_later_calls(cache):
    with kops.options(tune="on", deterministic=True):
        kops.matmul(A, A)
    assert not list(cache.iterdir())

    with kops.options(tune="on"):
        assert_close(kops.matmul(A, A), reference.matmul(A, A))
    assert len(list(cache.glob("matmul-*.kops"))) == 1
    assert report().origin == "cached"
    with kops.options(tune="off"):
        assert report().origin == "default"
    with kops.options(deterministic=True):
        assert report().origin == "default"
        with kops.options(deterministic=False):
            assert report().origin == "cached"


def test_cache_directory_need_not_be_utf8(cache):
    directory = cache / "caf\udce9"
    kops.set_cache_dir(directory)
    with kops.options(tune="on"):
        kops.matmul(A, A)
    assert list(directory.glob("*.kops"))


def test_cache_directory_with_nul_is_refused():
    with pytest.raises(kops.InvalidError, match=r"^path: "):
        kops.set_cache_dir("a\0b")


def test_threads_get_their_own_results_and_errors(normal):
    inputs = [normal(64, size) for size in range(30, 34)]
    start = threading.Barrier(len(inputs))

    def work(x):
        start.wait()
        for _ in range(50):
            assert_close(kops.matmul(x, x.T), reference.matmul(x, x.T))
            with pytest.raises(kops.InvalidError, match=f"expected {x.shape[1]} rows"):
                kops.matmul(x, x)

    with ThreadPoolExecutor(len(inputs)) as pool:
        list(pool.map(work, inputs))
