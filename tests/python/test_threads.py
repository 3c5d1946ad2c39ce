import numpy as np
import pytest

import kops


@pytest.fixture(autouse=True)
def default_count():
    yield kops.num_threads()
    kops.set_num_threads(0)


def test_zero_restores_the_default(default_count):
    kops.set_num_threads(np.int64(default_count + 3))
    assert kops.num_threads() == default_count + 3
    kops.set_num_threads(0)
    assert kops.num_threads() == default_count


@pytest.mark.parametrize("count", [-1, 4097, 2**70, 2.0, "2", None])
def test_a_bad_count_is_refused(count, default_count):
    with pytest.raises(kops.InvalidError, match=f"count: expected .*, got {count!r}"):
        kops.set_num_threads(count)
    assert kops.num_threads() == default_count


def test_results_do_not_depend_on_the_count():
    a = np.random.default_rng(0).standard_normal((400, 400), np.float32)
    with kops.options(deterministic=True):
        kops.set_num_threads(1)
        alone = kops.matmul(a, a)
        kops.set_num_threads(7)
        np.testing.assert_array_equal(kops.matmul(a, a), alone)
