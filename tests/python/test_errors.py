import numpy as np
import pytest

import kops

M = np.ones((3, 4), np.float32)
Q = np.ones((1, 5, 2, 8), np.float32)
LSE = np.ones((1, 2, 5), np.float32)
BACKWARD = (Q, Q, Q, Q, Q, LSE)

INVALID = {
    r"^kops_matmul: b: .*\[3, 4\].*\[3, 4\]": lambda: kops.matmul(M, M),
    r"b: .*batch.*\[2, 3, 4\].*\[3, 4, 3\]": lambda: kops.matmul(
        np.ones((2, 3, 4)), np.ones((3, 4, 3))
    ),
    r"b: .*f32.*f64": lambda: kops.matmul(M, np.ones((4, 2))),
    r"a: .*1 axis": lambda: kops.matmul(np.ones(()), np.ones(())),
    r"^a: .*DLPack, got str; convert it": lambda: kops.matmul("text", M),
    r"^b: .*DLPack, got NoneType": lambda: kops.matmul(M, None),
    r"^bias: .*DLPack, got dict": lambda: kops.matmul(M, M.T, bias={}),
    r"^alpha: .*str": lambda: kops.matmul(M, M.T, alpha="2"),
    r"^beta: .*out=": lambda: kops.matmul(M, M.T, beta=1),
    r"^activation: .*'gelu_tanh'.*got 'swish'": lambda: kops.matmul(M, M.T, activation="swish"),
    r"^out_dtype: .*float32, got float16": lambda: kops.matmul(
        M, M.T, out_dtype=np.float16, out=M[:, :3].copy()
    ),
    r"^out_dtype: ndarray has no type 'sum'": lambda: kops.matmul(M, M.T, out_dtype="sum"),
    r"^out_dtype: .*no type 'floating'": lambda: kops.matmul(M, M.T, out_dtype=np.floating),
    r"^kops_add: y: .*\[3, 4\].*\[4, 3\]": lambda: kops.add(M, M.T),
    r"^y: .*DLPack": lambda: kops.add(M, M.astype(object)),
    r"^out: .*DLPack, got list": lambda: kops.add(M, M, out=[]),
    r"^kops_softmax: axis: .*2": lambda: kops.softmax(M, 2),
    r"^axis: .*float": lambda: kops.softmax(M, 1.0),
    r"^axis: .*None; .*flatten": lambda: kops.softmax(M, None),
    r"^axis: .*None": lambda: kops.softmax_backward(M, M, None),
    r"^axis: .*big": lambda: kops.softmax(M, 2**70),
    r"^kops_attention: q: .*\[3, 4\]": lambda: kops.attention(M, M, M, return_lse=True),
    r"^window: .*pair.*got 3": lambda: kops.attention(Q, Q, Q, window=3),
    r"window_left: .*-1": lambda: kops.attention(Q, Q, Q, window=(-1, None)),
    r"^layout: .*Layout, got ndarray": lambda: kops.attention(Q, Q, Q, layout=np.ones((1, 1))),
    r"^window: .*pair.*got \(1, 2, 3\)": lambda: kops.attention(Q, Q, Q, window=(1, 2, 3)),
    r"^window: .*str": lambda: kops.attention(Q, Q, Q, window=(1, "2")),
    r"^causal: .*ambiguous": lambda: kops.attention(Q, Q, Q, causal=M),
    r"^seed: .*float": lambda: kops.attention(Q, Q, Q, seed=0.5),
    r"k_lens.*6": lambda: kops.attention(Q, Q, Q, k_lens=np.array([6])),
    r"dropout: .*1.5": lambda: kops.attention(Q, Q, Q, dropout=1.5),
    r"^seed: .*forward call": lambda: kops.attention_backward(*BACKWARD, dropout=0.1),
    r"^bias_grad: .*no bias": lambda: kops.attention_backward(*BACKWARD, bias_grad=True),
    r"^kops_attention_backward: dout: ": lambda: kops.attention_backward(Q[:, 1:], *BACKWARD[1:]),
    r"^path: .*got 3": lambda: kops.set_cache_dir(3),
    r"^outs: .*at least 1": lambda: kops.merge_attention([], []),
    r"^outs: .*list of arrays, got ndarray": lambda: kops.merge_attention(Q, LSE),
    r"^outs: .*DLPack, got str": lambda: kops.merge_attention([Q, "Q"], [LSE, LSE]),
    r"^lses: .*2 outs, got 1": lambda: kops.merge_attention([Q, Q], [LSE]),
    r"lses\[1\]: .*\[1, 2, 4\]": lambda: kops.merge_attention([Q, Q], [LSE, LSE[..., 1:]]),
}
UNSUPPORTED = {
    r"page_table: .*backward": lambda: kops.attention_backward(
        *BACKWARD, page_table=np.array([[0]]), k_lens=np.array([5])
    ),
    r"at most 32 parts, got 100": lambda: kops.merge_attention([Q] * 100, [LSE] * 100),
    r"x: .*types": lambda: kops.softmax(M.astype(np.complex64)),
}


@pytest.mark.parametrize("message", INVALID)
def test_mistake_is_a_value_error_that_names_the_argument(message):
    with pytest.raises(ValueError, match=message) as caught:
        INVALID[message]()
    assert isinstance(caught.value, kops.InvalidError)


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_unsupported_request_is_not_implemented(message):
    with pytest.raises(NotImplementedError, match=message) as caught:
        UNSUPPORTED[message]()
    assert isinstance(caught.value, kops.UnsupportedError)


def test_every_error_derives_from_one_base():
    errors = [getattr(kops, name) for name in kops.__all__ if name.endswith("Error")]
    assert len(errors) == 6
    assert all(issubclass(error, kops.Error) for error in errors)


def test_overlapping_output_is_refused_and_untouched():
    square = np.arange(16.0).reshape(4, 4)
    with pytest.raises(kops.InvalidError, match=r"out: .*overlap"):
        kops.matmul(square, square, out=square)
    np.testing.assert_array_equal(square.ravel(), np.arange(16))
