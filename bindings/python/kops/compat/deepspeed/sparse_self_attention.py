"""DeepSpeed's sparse self-attention, on the fused kernel."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from kops._errors import InvalidError, UnsupportedError
from kops.compat._blocks import Blocks, Product
from kops.compat.deepspeed._terms import (
    MULTIPLY,
    Terms,
    check_dtype,
    compact,
    read_terms,
    softmax_in_place,
)
from kops.compat.deepspeed.matmul import MatMul
from kops.compat.deepspeed.softmax import Softmax
from kops.compat.deepspeed.sparsity_config import SparsityConfig
from kops.sparse import Layout
from kops.torch._operations import attention
from kops.torch._tensors import without_autocast

__all__ = ["SparseSelfAttention"]

DEFAULT_MAX_SEQ_LENGTH = 2048
BASE_CONFIG = SparsityConfig(num_heads=4)
"""DeepSpeed's default, which makes no layout."""


class Operators(NamedTuple):
    """The three steps of attention, on one planned layout."""

    sdd: MatMul
    dsd: MatMul
    softmax: Softmax


class _OperatorCache:
    """A module's operators by sequence length, for as long as its layout keeps its value."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._by_length: dict[int, Operators] = {}
        self._buffer: Tensor | None = None
        self._version = 0
        self._value: Tensor | None = None

    def valid_for(self, buffer: Tensor) -> dict[int, Operators]:
        version = 0 if buffer.is_inference() else buffer._version
        if buffer is not self._buffer or version != self._version:
            # Most writes change nothing: a move to a device, or a wrapper's broadcast of buffers.
            value = buffer.bool().cpu().clone()
            if self._value is None or not torch.equal(value, self._value):
                self._by_length = {}
            self._buffer, self._version, self._value = buffer, version, value
        return self._by_length


class SparseSelfAttention(torch.nn.Module):
    """Self-attention over the blocks of `master_layout`, a buffer that checkpoints hold.

    There is no dropout, and no causal mask within a block: a unidirectional model passes one.

    Args:
        key_padding_mask_mode: "mul" hides the entries where the mask is 0; any other adds it.
        attn_mask_mode: The same for `attn_mask`.
        max_seq_length: The tokens that `master_layout` covers. Fewer use its top-left corner.
        mpu: Ignored; GPT-NeoX passes it.
    """

    share_layouts = False
    """Set it to run a model as DeepSpeed trained it: at each sequence length, every module then
    uses the layout of the first one that ran. `ops.clear()` forgets those layouts."""

    ops: ClassVar[dict[int, Operators]] = {}

    def __init__(
        self,
        sparsity_config: SparsityConfig = BASE_CONFIG,
        key_padding_mask_mode: str = "add",
        attn_mask_mode: str = MULTIPLY,
        max_seq_length: int = DEFAULT_MAX_SEQ_LENGTH,
        mpu: object = None,
    ) -> None:
        super().__init__()
        self.sparsity_config = sparsity_config
        self.key_padding_mask_mode = key_padding_mask_mode
        self.attn_mask_mode = attn_mask_mode
        self.mpu = mpu
        self.register_buffer("master_layout", sparsity_config.make_layout(max_seq_length))
        self._need_layout_synchronization = True
        self._cache = _OperatorCache()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A module that DeepSpeed pickled has no cache.
        super().__setstate__({**state, "_cache": _OperatorCache()})

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        # In inference mode a write leaves no version behind.
        self._cache.forget()
        super()._load_from_state_dict(*args, **kwargs)

    def get_layout(self, L: int) -> Tensor:  # noqa: N803
        """The corner of `master_layout` for L tokens, on the CPU.

        Under torch.distributed, the first call takes `master_layout` from rank 0.
        """
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if self._need_layout_synchronization and distributed:
            torch.distributed.broadcast(self.master_layout, src=0)
            self._need_layout_synchronization = False
            self._cache.forget()
        block = self.sparsity_config.block
        limit = self.master_layout.shape[-1] * block
        if L % block:
            raise InvalidError(
                f"sequence length: expected a multiple of the block size {block}, got {L};"
                " SparseAttentionUtils.pad_to_block_size pads it"
            )
        if limit < L:
            raise InvalidError(
                f"sequence length: expected at most max_seq_length, {limit}, got {L}"
            )
        return self.master_layout[..., : L // block, : L // block].cpu()

    def get_ops(self, H: int, L: int) -> Operators:  # noqa: N803
        """The operators for L tokens. `H` is not used."""
        if L not in self._known_ops():
            block = self.sparsity_config.block
            blocks = Blocks(self.get_layout(L), block)
            self._known_ops()[L] = Operators(
                MatMul(blocks, block, "sdd", trans_b=True),
                MatMul(blocks, block, "dsd"),
                Softmax(blocks, block),
            )
        return self._known_ops()[L]

    def _known_ops(self) -> dict[int, Operators]:
        return self.ops if self.share_layouts else self._cache.valid_for(self.master_layout)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        rpe: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
    ) -> Tensor:
        """Returns [B, H, L, D]. A query whose stored keys are all hidden gives NaN.

        Args:
            query: [B, H, L, D].
            key: The same, or [B, H, D, L].
            value: [B, H, L, D].
            rpe: Added to the scores; broadcasts to [B, H, L, L]. It gets no gradient.
            key_padding_mask: [B, L], with any further axes of size 1; cast to the query's type.
            attn_mask: [L, L], likewise.
        """
        key = _like_query(query, key, value)
        terms = self._read_terms(query.dtype, rpe, key_padding_mask, attn_mask)
        blocks = self.get_ops(query.shape[1], query.shape[2]).softmax.blocks
        bias, key_bias, mask = terms
        if key_bias is not None:
            key_bias = key_bias[:, None, None, :]
            if bias is None:
                bias = key_bias
            elif mask is None and self.key_padding_mask_mode == MULTIPLY:
                mask = key_bias == 0
            else:
                return _attend_in_steps(query, key, value, blocks.layout, terms)

        operands = (x.transpose(1, 2) for x in (query, key, value))
        options = {"layout": blocks.layout, "bias": bias, "mask": mask}
        out, lse = without_autocast(
            attention, *operands, heads_first=True, return_lse=True, **options
        )
        out = out.transpose(1, 2)
        if bias is None and mask is None:
            return out
        is_hidden = lse.isneginf() & blocks.has_blocks(out.device)
        return torch.where(is_hidden.unsqueeze(-1), torch.nan, out)

    def _read_terms(
        self,
        dtype: torch.dtype,
        rpe: Tensor | None,
        key_padding_mask: Tensor | None,
        attn_mask: Tensor | None,
    ) -> Terms:
        check_dtype("rpe", rpe, dtype)
        if key_padding_mask is not None:
            if key_padding_mask.dim() > 2:
                key_padding_mask = key_padding_mask.squeeze(tuple(range(1, key_padding_mask.dim())))
            key_padding_mask = key_padding_mask.to(dtype)
        if attn_mask is not None:
            attn_mask = attn_mask.squeeze() if attn_mask.dim() > 2 else attn_mask
            if attn_mask.dtype != torch.bool or self.attn_mask_mode != MULTIPLY:
                attn_mask = compact(attn_mask).to(dtype)
        modes = self.key_padding_mask_mode, self.attn_mask_mode
        return read_terms(rpe, key_padding_mask, attn_mask, *modes)


def _like_query(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """The key as [B, H, L, D]."""
    if query.dim() != 4:
        raise InvalidError(f"query: expected [B, H, L, D], got shape {tuple(query.shape)}")
    is_transposed = key.dim() == 4 and key.shape[2] != query.shape[2]
    upright = key.mT if is_transposed else key
    if not query.shape == upright.shape == value.shape:
        raise UnsupportedError(
            f"key and value: expected the shape of query, {tuple(query.shape)}, as only"
            f" self-attention is supported, got {tuple(key.shape)} and {tuple(value.shape)}"
        )
    # The fast kernels read whole rows.
    return upright if upright.stride(-1) == 1 else upright.contiguous()


def _attend_in_steps(q: Tensor, k: Tensor, v: Tensor, layout: Layout, terms: Terms) -> Tensor:
    """For a key bias beside another bias. The fused kernel takes one, and their sum is dense."""
    scores = Product("sdd", layout)(q, k.mT)
    probabilities = softmax_in_place(scores, layout, q.shape[-1] ** -0.5, terms)
    return Product("dsd", layout)(probabilities, v)
