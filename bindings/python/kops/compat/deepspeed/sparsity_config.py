"""The layouts of DeepSpeed's sparse attention, block for block.

A layout is int64 [heads, query blocks, key blocks], on the CPU. Random blocks come from Python's
global `random` generator, drawn in DeepSpeed's order, so one seed gives both the same layout. The
`set_*` methods add one pattern to head `h` and return the layout, for subclasses to combine.
"""

import itertools
import random
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from kops._errors import InvalidError, UnsupportedError

__all__ = [
    "BSLongformerSparsityConfig",
    "BigBirdSparsityConfig",
    "DenseSparsityConfig",
    "FixedSparsityConfig",
    "LocalSlidingWindowSparsityConfig",
    "SparsityConfig",
    "VariableSparsityConfig",
]

_BIDIRECTIONAL = "bidirectional"
_UNIDIRECTIONAL = "unidirectional"


class SparsityConfig:
    """The base of the configs. A subclass defines make_layout()."""

    def __init__(
        self, num_heads: int, block: int = 16, different_layout_per_head: bool = False
    ) -> None:
        self.num_heads = num_heads
        self.block = block
        self.different_layout_per_head = different_layout_per_head
        self.num_layout_heads = num_heads if different_layout_per_head else 1

    def make_layout(self, seq_len: int) -> Tensor:
        """The layout for `seq_len` tokens, a multiple of the block size."""
        raise UnsupportedError(
            "sparsity_config: expected one that defines make_layout, such as FixedSparsityConfig,"
            f" got {type(self).__name__}"
        )

    def setup_layout(self, seq_len: int) -> Tensor:
        """A layout without any block."""
        if seq_len % self.block:
            raise InvalidError(
                f"seq_len: expected a multiple of the block size {self.block}, got {seq_len}"
            )
        count = seq_len // self.block
        return torch.zeros(self.num_heads, count, count, dtype=torch.int64, device="cpu")

    def check_and_propagate_first_head_layout(self, layout: Tensor) -> Tensor:
        """Copies the first head to the others, unless each has its own."""
        if not self.different_layout_per_head:
            layout[1:] = layout[:1]
        return layout

    def _combine(self, seq_len: int, *patterns: Callable[[int, Tensor], Tensor]) -> Tensor:
        layout = self.setup_layout(seq_len)
        for h, pattern in itertools.product(range(self.num_layout_heads), patterns):
            layout = pattern(h, layout)
        return self.check_and_propagate_first_head_layout(layout)


class DenseSparsityConfig(SparsityConfig):
    """Every block."""

    def make_layout(self, seq_len: int) -> Tensor:
        return self.setup_layout(seq_len).fill_(1)


class FixedSparsityConfig(SparsityConfig):
    """Sparse Transformer's pattern: local windows, each with global blocks that all rows see.

    The global blocks are the last of their window. With several global patterns, each further head
    takes the ones before those of the previous head.
    """

    def __init__(
        self,
        num_heads: int,
        block: int = 16,
        different_layout_per_head: bool = False,
        num_local_blocks: int = 4,
        num_global_blocks: int = 1,
        attention: str = _BIDIRECTIONAL,
        horizontal_global_attention: bool = False,
        num_different_global_patterns: int = 1,
    ) -> None:
        super().__init__(num_heads, block, different_layout_per_head)
        if num_global_blocks < 1 or num_local_blocks % num_global_blocks:
            raise InvalidError(
                f"num_global_blocks: expected a divisor of num_local_blocks, {num_local_blocks},"
                f" got {num_global_blocks}"
            )
        _check_attention(attention, horizontal_global_attention)
        if num_different_global_patterns > 1 and not different_layout_per_head:
            raise InvalidError(
                "num_different_global_patterns: expected 1 without different_layout_per_head,"
                f" got {num_different_global_patterns}"
            )
        if not 1 <= num_different_global_patterns <= num_local_blocks // num_global_blocks:
            raise InvalidError(
                "num_different_global_patterns: expected 1 to num_local_blocks / num_global_blocks,"
                f" {num_local_blocks // num_global_blocks}, got {num_different_global_patterns}"
            )
        self.num_local_blocks = num_local_blocks
        self.num_global_blocks = num_global_blocks
        self.attention = attention
        self.horizontal_global_attention = horizontal_global_attention
        self.num_different_global_patterns = num_different_global_patterns

    def set_local_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_windows(layout[h], [self.num_local_blocks], self.attention)
        return layout

    def set_global_layout(self, h: int, layout: Tensor) -> Tensor:
        count, window, width = layout.shape[1], self.num_local_blocks, self.num_global_blocks
        first = window - (1 + h % self.num_different_global_patterns) * width
        whole = count - count % window
        starts = list(range(first, whole, window))
        if whole < count:
            # Negative in a grid narrower than `width`, and then it counts from the end.
            starts.append(min(whole + first, count - width))
        spans = [slice(start, start + width) for start in starts]
        _add_stripes(layout[h], spans, self.attention, self.horizontal_global_attention)
        return layout

    def make_layout(self, seq_len: int) -> Tensor:
        return self._combine(seq_len, self.set_local_layout, self.set_global_layout)


class VariableSparsityConfig(SparsityConfig):
    """Random blocks, local windows of the listed sizes, and global blocks at the listed places.

    The last window size repeats. Random blocks may lie in the future even when unidirectional.
    """

    def __init__(
        self,
        num_heads: int,
        block: int = 16,
        different_layout_per_head: bool = False,
        num_random_blocks: int = 0,
        local_window_blocks: Sequence[int] = (4,),
        global_block_indices: Sequence[int] = (0,),
        global_block_end_indices: Sequence[int] | None = None,
        attention: str = _BIDIRECTIONAL,
        horizontal_global_attention: bool = False,
    ) -> None:
        super().__init__(num_heads, block, different_layout_per_head)
        _check_spans(global_block_indices, global_block_end_indices)
        _check_attention(attention, horizontal_global_attention)
        self.num_random_blocks = num_random_blocks
        self.local_window_blocks = list(local_window_blocks)
        self.global_block_indices = list(global_block_indices)
        self.global_block_end_indices = global_block_end_indices
        self.attention = attention
        self.horizontal_global_attention = horizontal_global_attention

    def set_random_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_random(layout[h], self.num_random_blocks, past_only=False)
        return layout

    def set_local_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_windows(layout[h], self.local_window_blocks, self.attention)
        return layout

    def set_global_layout(self, h: int, layout: Tensor) -> Tensor:
        spans = _spans(self.global_block_indices, self.global_block_end_indices)
        _add_stripes(layout[h], spans, self.attention, self.horizontal_global_attention)
        return layout

    def make_layout(self, seq_len: int) -> Tensor:
        return self._combine(
            seq_len, self.set_random_layout, self.set_local_layout, self.set_global_layout
        )


class BigBirdSparsityConfig(SparsityConfig):
    """BigBird's pattern: random blocks, a sliding window, and the first rows and columns."""

    def __init__(
        self,
        num_heads: int,
        block: int = 16,
        different_layout_per_head: bool = False,
        num_random_blocks: int = 1,
        num_sliding_window_blocks: int = 3,
        num_global_blocks: int = 1,
        attention: str = _BIDIRECTIONAL,
    ) -> None:
        super().__init__(num_heads, block, different_layout_per_head)
        _check_attention(attention)
        self.num_random_blocks = num_random_blocks
        self.num_sliding_window_blocks = num_sliding_window_blocks
        self.num_global_blocks = num_global_blocks
        self.attention = attention

    def set_random_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_random(layout[h], self.num_random_blocks, past_only=self.attention == _UNIDIRECTIONAL)
        return layout

    def set_sliding_window_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_band(layout[h], self.num_sliding_window_blocks)
        return layout

    def set_global_layout_itc(self, h: int, layout: Tensor) -> Tensor:
        _check_fits("num_global_blocks", self.num_global_blocks, layout.shape[1])
        _add_crosses(layout[h], [slice(self.num_global_blocks)], self.attention)
        return layout

    def make_layout(self, seq_len: int) -> Tensor:
        return self._combine(
            seq_len,
            self.set_random_layout,
            self.set_sliding_window_layout,
            self.set_global_layout_itc,
        )


class BSLongformerSparsityConfig(SparsityConfig):
    """Longformer's pattern in blocks: a sliding window, and the listed rows and columns."""

    def __init__(
        self,
        num_heads: int,
        block: int = 16,
        different_layout_per_head: bool = False,
        num_sliding_window_blocks: int = 3,
        global_block_indices: Sequence[int] = (0,),
        global_block_end_indices: Sequence[int] | None = None,
        attention: str = _BIDIRECTIONAL,
    ) -> None:
        super().__init__(num_heads, block, different_layout_per_head)
        _check_spans(global_block_indices, global_block_end_indices)
        self.num_sliding_window_blocks = num_sliding_window_blocks
        self.global_block_indices = list(global_block_indices)
        self.global_block_end_indices = global_block_end_indices
        self.attention = attention

    def set_sliding_window_layout(self, h: int, layout: Tensor) -> Tensor:
        _add_band(layout[h], self.num_sliding_window_blocks)
        return layout

    def set_global_layout(self, h: int, layout: Tensor) -> Tensor:
        spans = _spans(self.global_block_indices, self.global_block_end_indices)
        _add_crosses(layout[h], spans, self.attention)
        return layout

    def make_layout(self, seq_len: int) -> Tensor:
        return self._combine(seq_len, self.set_sliding_window_layout, self.set_global_layout)


class LocalSlidingWindowSparsityConfig(SparsityConfig):
    """A sliding window. Unidirectional keeps its past half, so it looks back half the width."""

    def __init__(
        self,
        num_heads: int,
        block: int = 16,
        num_sliding_window_blocks: int = 3,
        attention: str = _UNIDIRECTIONAL,
    ) -> None:
        super().__init__(num_heads, block)
        self.num_sliding_window_blocks = num_sliding_window_blocks
        self.attention = attention

    def set_sliding_window_layout(self, h: int, layout: Tensor) -> Tensor:
        past_only = self.attention != _BIDIRECTIONAL
        _add_band(layout[h], self.num_sliding_window_blocks, past_only)
        return layout

    def make_layout(self, seq_len: int) -> Tensor:
        return self._combine(seq_len, self.set_sliding_window_layout)


def _check_attention(attention: str, horizontal: bool = False) -> None:
    if attention not in (_BIDIRECTIONAL, _UNIDIRECTIONAL):
        raise UnsupportedError(
            f"attention: expected {_BIDIRECTIONAL!r} or {_UNIDIRECTIONAL!r}, got {attention!r}"
        )
    if horizontal and attention == _UNIDIRECTIONAL:
        raise InvalidError(
            "horizontal_global_attention: expected False for unidirectional attention, got True"
        )


def _check_fits(name: str, wanted: int, available: int) -> None:
    if wanted > available:
        raise InvalidError(
            f"{name}: expected at most the {available} blocks that a row can see, got {wanted}"
        )


def _check_spans(starts: Sequence[int], ends: Sequence[int] | None) -> None:
    if ends is None:
        return
    if len(ends) != len(starts) or any(a >= b for a, b in zip(starts, ends, strict=True)):
        raise InvalidError(
            "global_block_end_indices: expected a larger index for each of global_block_indices,"
            f" {list(starts)}, got {list(ends)}"
        )


def _spans(starts: Sequence[int], ends: Sequence[int] | None) -> list[slice]:
    if ends is None:
        return [slice(start, start + 1 or None) for start in starts]  # -1 is the last block
    return [slice(start, end) for start, end in zip(starts, ends, strict=True)]


def _add_windows(head: Tensor, sizes: Sequence[int], attention: str) -> None:
    """Squares along the diagonal. The last size repeats."""
    if not sizes or sizes[-1] < 1:
        raise InvalidError(f"local_window_blocks: expected positive sizes, got {list(sizes)}")
    start = 0
    for size in itertools.chain(sizes, itertools.repeat(sizes[-1])):
        if start >= len(head):
            return
        window = head[start : start + size, start : start + size]
        ones = torch.ones_like(window)
        window |= ones.tril() if attention == _UNIDIRECTIONAL else ones
        start += size


def _add_stripes(head: Tensor, spans: Iterable[slice], attention: str, horizontal: bool) -> None:
    """Columns. Unidirectional ones begin at their first row, so wide ones cross the diagonal."""
    for span in spans:
        first_row = span.start if attention == _UNIDIRECTIONAL else 0
        head[first_row:, span] = 1
        if horizontal:
            head[span] = 1


def _add_crosses(head: Tensor, spans: Iterable[slice], attention: str) -> None:
    """Rows and columns. Unidirectional then clears the future, of earlier patterns too."""
    _add_stripes(head, spans, _BIDIRECTIONAL, horizontal=True)
    if attention == _UNIDIRECTIONAL:
        head.tril_()


def _add_band(head: Tensor, width: int, past_only: bool = False) -> None:
    _check_fits("num_sliding_window_blocks", width, len(head))
    reach = width // 2
    head |= torch.ones_like(head).triu(-reach).tril(0 if past_only else reach)


def _add_random(head: Tensor, count: int, past_only: bool) -> None:
    for row in range(len(head)):
        choices = row + 1 if past_only else len(head)
        _check_fits("num_random_blocks", count, choices)
        for column in random.sample(range(choices), count):
            head[row, column] = 1
