"""ColossalAI's BLOOM prefill case, and what its all-zero slopes and equal lengths cannot detect."""

import numpy as np
import pytest

import kops
import reference
from backends import DEVICES, is_hopper

pytestmark = [pytest.mark.check, pytest.mark.parametrize("device", DEVICES)]

HEADS, HEAD_SIZE = 8, 64
BLOOM_SLOPES = 2 ** (-8 * np.arange(1, HEADS + 1, dtype=np.float32) / HEADS)
UNTOUCHED = 7.0

EQUAL = {"rows": 4096, "starts": [0, 1024, 2048, 3072], "lens": [1024] * 4}
RAGGED = {"rows": 1800, "starts": [700, 3, 1750, 340, 650], "lens": [1024, 333, 1, 129, 0]}


@pytest.mark.parametrize(
    ("batch", "slopes"),
    [(EQUAL, 0 * BLOOM_SLOPES), (RAGGED, BLOOM_SLOPES), (RAGGED, None)],
    ids=["bloom", "bloom-ragged", "llama-ragged"],
)
def test_context_attention(torch, normal, device, batch, slopes):
    from kops.compat import colossalai

    rows, starts, lens = batch["rows"], batch["starts"], batch["lens"]
    qkv = normal(rows, 3, HEADS, HEAD_SIZE, dtype=np.float16)
    q, k, v = torch.tensor(qkv, device=device, requires_grad=True).unbind(1)
    o = torch.full(q.shape, UNTOUCHED, dtype=q.dtype, device=device)
    ranges = [torch.tensor(values, dtype=torch.int32, device=device) for values in (starts, lens)]
    function, arguments = colossalai.llama_context_attn_fwd, [q, k, v, o, *ranges, max(lens)]
    if slopes is not None:
        function = colossalai.bloom_context_attn_fwd
        arguments.append(torch.tensor(slopes, device=device))

    assert function(*arguments) is None

    expected, _ = reference.packed_attention(
        *qkv.swapaxes(0, 1), starts, lens, outside=UNTOUCHED, causal=True, alibi_slopes=slopes
    )
    np.testing.assert_allclose(o.cpu().numpy(), expected, rtol=1e-3, atol=1e-2, equal_nan=False)
    if device == "cuda" and is_hopper(torch):
        report = kops.explain(function, *arguments)
        assert report.kernel.startswith(("sm90_wgmma", "sm80_split")), report.declined
