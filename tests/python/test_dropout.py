"""With the identity for `v`, attention's result is its matrix of weights, dropout and all."""

import numpy as np
import pytest

import kops
import reference
from backends import ON_GPU, on, require
from reference import assert_close

SIZE = 64
DROPOUT = 0.25
ZEROS = np.zeros((2, SIZE, 2, SIZE), np.float16)
IDENTITY = ZEROS + np.eye(SIZE, dtype=np.float16)[:, None]


def kept(backend, **options):
    return backend.call(kops.attention, ZEROS, ZEROS, IDENTITY, dropout=DROPOUT, **options) != 0


@on("numpy", "torch-cuda")
def test_survivors_are_scaled_in_both_passes(backend, normal):
    dout, q, k = (normal(*ZEROS.shape) for _ in range(3))
    v, options = IDENTITY.astype(np.float32), {"dropout": DROPOUT, "seed": 5}
    survivors = kept(backend, seed=5)
    assert survivors.mean() == pytest.approx(1 - DROPOUT, abs=0.02)
    weights = reference.attention(q, k, v)[0] * survivors / (1 - DROPOUT)

    out, lse = backend.call(kops.attention, q, k, v, return_lse=True, **options)
    assert_close(out, weights)
    _, _, dv, _, _ = backend.call(kops.attention_backward, dout, q, k, v, out, lse, **options)
    assert_close(dv, np.einsum("bihj,bihd->bjhd", weights, dout))


@on("numpy", "torch-cpu", "torch-cuda", "cupy-cuda")
def test_only_the_seeds_value_matters(backend):
    expected = kops.attention(ZEROS, ZEROS, IDENTITY, dropout=DROPOUT, seed=2**64 - 3) != 0
    assert (kept(backend, seed=-3) == expected).all()
    assert (kept(backend, seed=np.array([-3])) == expected).all()
    assert (kept(backend, seed=3) != expected).any()


@pytest.mark.parametrize(
    ("backend", "package"),
    [
        ("numpy", "numpy"),
        pytest.param("torch-cpu", "torch", marks=pytest.mark.check),
        pytest.param("torch-cuda", "torch", marks=ON_GPU),
        pytest.param("cupy-cuda", "cupy", marks=ON_GPU),
    ],
    indirect=["backend"],
)
def test_no_seed_draws_from_the_frameworks_generator(backend, package):
    framework = require(package)
    reseed = framework.manual_seed if package == "torch" else framework.random.seed
    reseed(1)
    first, second = kept(backend), kept(backend)
    assert (first != second).any()

    reseed(1)
    zeros = backend.put(ZEROS)
    kops.attention(zeros, zeros, zeros)
    kops.explain(kops.attention, zeros, zeros, zeros, dropout=DROPOUT)
    assert (kept(backend) == first).all()


@on("jax-cpu")
def test_jax_needs_a_seed(backend):
    assert not kept(backend, seed=1).all()
    with pytest.raises(kops.InvalidError, match=r"^seed: .*generator"):
        kept(backend)


@on("torch-cuda")
def test_each_replay_of_a_graph_draws_anew(backend, torch):
    zeros, identity = backend.put(ZEROS), backend.put(IDENTITY)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = kops.attention(zeros, zeros, identity, dropout=DROPOUT)
    graph.replay()
    first = backend.get(out)
    graph.replay()
    assert (backend.get(out) != first).any()
