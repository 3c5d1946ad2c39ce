import numpy as np
import pytest

import kops
from kops import sparse
from kops.sparse import Layout
from producers import Producer

LAYOUT = Layout([[1, 0, 1], [0, 1, 0]], 16)
PER_HEAD = Layout([[[1, 0, 1], [0, 0, 0]], [[0, 0, 0], [0, 1, 0]]], 16)
X = np.ones((3, 16, 16), np.float32)
A, B = np.ones((32, 8), np.float32), np.ones((8, 48), np.float32)
Q = np.ones((1, 32, 2, 8), np.float32)

INVALID = {
    r"^blocks\[1, 0\]: expected 0 or 1, got 2": lambda: Layout([[1], [2]], 16),
    r"^blocks\[0, 0, 1\]: .*got -1": lambda: Layout([[[1, -1]]], 16),
    r"^blocks: .*integer type, got float64": lambda: Layout(np.ones((2, 2)), 16),
    r"^blocks: .*got shape \[2\]": lambda: Layout([1, 0], 16),
    r"^blocks: .*got NoneType": lambda: Layout(None, 16),
    r"^blocks: .*inhomogeneous": lambda: Layout([[1, 0], [1]], 16),
    r"^block_size: .*16, 32, 64 or 128, got 24": lambda: Layout([[1]], 24),
    r"^block_size: .*integer, got 16\.0": lambda: Layout([[1]], 16.0),
    r"^block_size: .*2\*\*63": lambda: Layout([[1]], 2**64 + 16),
    r"^device: .*got 'gpu'": lambda: LAYOUT.prepare("gpu"),
    r"^layout: .*Layout, got list": lambda: sparse.sdd(A, B, [[1]]),
    r"^layout: .*Layout, got NoneType": lambda: sparse.softmax(X, None),
    r"^layout: .*Layout, got int": lambda: sparse.to_dense(X, 16),
    r"layout: .*\[2, 2\].*\[2, 3\]": lambda: kops.attention(Q, Q, Q, layout=LAYOUT),
    r"a: .*32 rows.*\[2, 3\].*\[31, 8\]": lambda: sparse.sdd(A[1:], B, LAYOUT),
    r"a: .*2 heads.*\[3, 32, 8\]": lambda: sparse.sdd(np.stack([A] * 3), B, PER_HEAD),
    r"a: .*axes.*\[8\]": lambda: sparse.sdd(A[0], B, LAYOUT),
    r"a: .*3, 16, 16\].*\[2, 16, 16\]": lambda: sparse.dsd(X[1:], B.T, LAYOUT),
    r"b: .*48 rows.*\[32, 8\]": lambda: sparse.dsd(X, A, LAYOUT),
    r"b: .*f32.*f64": lambda: sparse.dds(A.T, X.astype(float), LAYOUT),
    r"^b: .*DLPack, got dict": lambda: sparse.dsd(X, {}, LAYOUT),
    r"out: .*\[32, 9\]": lambda: sparse.dsd(X, B.T, LAYOUT, out=np.ones((32, 9), np.float32)),
    r"key_bias: .*\[32\]": lambda: sparse.softmax(X, LAYOUT, key_bias=A[:, 0]),
    r"^q_position: .*float": lambda: sparse.softmax(X, LAYOUT, q_position=0.5),
    r"^dx: .*DLPack, got list": lambda: sparse.softmax_backward(X, X, LAYOUT, dx=[]),
    r"^dense: .*\[Z, H, 32, 48\].*\[2, 3\].*\[32, 8\]": lambda: sparse.from_dense(A, LAYOUT),
    r"^dense: .*\[Z, 2, 32, 48\].*\[3, 32, 48\]": lambda: sparse.from_dense(
        np.ones((3, 32, 48)), PER_HEAD
    ),
    r"^sparse: .*H \* 3, 16, 16\].*\[2, 16, 16\]": lambda: sparse.to_dense(X[1:], LAYOUT),
    r"^sparse: .*\[Z, 3, 16, 16\].*\[32, 8\]": lambda: sparse.to_dense(A, PER_HEAD),
    r"^mask: .*masked": lambda: sparse.from_mask(np.ma.array([[1]], mask=True), 16),
    r"^fill: .*'none'": lambda: sparse.to_dense(X, LAYOUT, fill="none"),
    r"^tokens: .*at least 1, got 0": lambda: sparse.fixed(0, 16),
    r"^block_size: .*got 1$": lambda: sparse.fixed(2**40, 1),
    r"^window_blocks: .*at least 1": lambda: sparse.fixed(64, 16, window_blocks=0),
    r"^global_blocks: .*4, got 5": lambda: sparse.fixed(64, 16, global_blocks=5),
    r"^heads: .*at least 1": lambda: sparse.fixed(64, 16, heads=0),
    r"^window_blocks: .*odd.*got 2": lambda: sparse.bigbird(64, 16, window_blocks=2),
    r"^random_blocks: .*got -1": lambda: sparse.bigbird(64, 16, random_blocks=-1),
    r"^seed: .*integer, got None": lambda: sparse.bigbird(64, 16, seed=None),
    r"^global_tokens: .*below 64, got 64": lambda: sparse.longformer(64, 16, global_tokens=[64]),
    r"^global_tokens: .*list.*got 2": lambda: sparse.longformer(64, 16, global_tokens=2),
    r"^radius_tokens: .*got -1": lambda: sparse.sliding_window(64, 16, radius_tokens=[1, -1]),
    r"^mask: .*got float32": lambda: sparse.from_mask(A, 16),
    r"^mask: .*got shape \[1, 32, 2, 8\]": lambda: sparse.from_mask(Q > 0, 16),
}


@pytest.mark.parametrize("message", INVALID)
def test_mistake_names_the_argument(message):
    with pytest.raises(kops.InvalidError, match=message):
        INVALID[message]()


def test_grid_beyond_the_limits():
    with pytest.raises(kops.UnsupportedError, match=r"^blocks: .*\[1, 2097152\]"):
        Layout(np.broadcast_to(True, (1, 2**21)), 16)


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_conversions_refuse_an_unknown_framework(name):
    conversion = sparse.from_dense if name == "dense" else sparse.to_dense
    with pytest.raises(kops.UnsupportedError, match=f"^{name}: .*cannot index a Producer"):
        conversion(Producer(X), LAYOUT)
