"""The prefill attention of `colossalai.kernel.triton`, with its signatures and meanings.

`q`, `k`, `v` and `o` are [tokens, heads, head size]. Sequence b is the `b_seq_len[b]` rows from
`b_start_loc[b]`; gaps and any order are legal. Attention is causal, the result goes to `o`, and
rows of `o` outside every sequence stay as they are. As in ColossalAI, there is no autograd.
"""

import torch

import kops

__all__ = ["bloom_context_attn_fwd", "llama_context_attn_fwd"]


def bloom_context_attn_fwd(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    o: torch.Tensor,
    b_start_loc: torch.Tensor,
    b_seq_len: torch.Tensor,
    max_input_len: int,
    alibi: torch.Tensor | None = None,
) -> None:
    """`alibi` holds a positive slope for each head: slope * (i - j) is taken off the scores."""
    with torch.no_grad():
        kops.attention(
            q,
            k,
            v,
            causal=True,
            alibi_slopes=alibi,
            q_starts=b_start_loc,
            q_lens=b_seq_len,
            max_q_len=max_input_len,
            max_k_len=max_input_len,
            out=o,
        )


def llama_context_attn_fwd(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    o: torch.Tensor,
    b_start_loc: torch.Tensor,
    b_seq_len: torch.Tensor,
    max_input_len: int,
) -> None:
    """The same without ALiBi."""
    bloom_context_attn_fwd(q, k, v, o, b_start_loc, b_seq_len, max_input_len)
