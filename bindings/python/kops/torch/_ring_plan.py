"""Who holds which tokens in ring attention, and which pairs of them must meet. No communication."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from kops._errors import InvalidError


class Run(NamedTuple):
    """Consecutive tokens of one shard."""

    rows: slice
    """Where they lie in the shard."""
    start: int
    """The first one's place in the whole sequence."""
    length: int


def runs_of_shards(lens: Sequence[int], zigzag: bool) -> list[list[Run]]:
    """For each rank, its runs that are not empty.

    In zigzag order the sequence is the shards' first halves by rising rank, then their second
    halves by falling rank. The first half of an odd shard is the longer.
    """
    fronts = [(length + 1) // 2 if zigzag else length for length in lens]
    backs = [length - front for length, front in zip(lens, fronts, strict=True)]
    front_ends, back_totals = accumulate(fronts), accumulate(backs)
    shards = []
    for front, back, end, behind in zip(fronts, backs, front_ends, back_totals, strict=True):
        first = Run(slice(0, front), end - front, front)
        second = Run(slice(front, front + back), sum(lens) - behind, back)
        shards.append([run for run in (first, second) if run.length])
    return shards


class Meeting(NamedTuple):
    """One call of attention: a run of this rank's queries, and a run of some rank's keys."""

    query_run: int
    queries: slice
    keys: slice
    q_position: int


class Plan:
    """The calls that one rank makes on each rank's keys."""

    def __init__(
        self,
        rank: int,
        q_lens: Sequence[int],
        k_lens: Sequence[int],
        zigzag: bool,
        options: dict[str, Any],
    ) -> None:
        self.k_lens, self.options = k_lens, options
        self._left, right = options["window"]
        self._right = 0 if options["causal"] else right
        # Where positions do not matter, neither does the order, and whole shards meet.
        has_bounds = self._left is not None or self._right is not None
        zigzag = zigzag and (has_bounds or options["alibi_slopes"] is not None)
        self.query_runs = runs_of_shards(q_lens, zigzag)[rank]
        self._key_runs = runs_of_shards(k_lens, zigzag)
        self._bottom_right = sum(k_lens) - sum(q_lens)

    def meetings(self, owner: int) -> Iterator[Meeting]:
        """With the keys of rank `owner`, less those in which every key is hidden."""
        for index, queries in enumerate(self.query_runs):
            for keys in self._key_runs[owner]:
                first = queries.start + self._bottom_right - keys.start
                last = first + queries.length - 1
                is_before = self._right is not None and last + self._right < 0
                is_past = self._left is not None and first - self._left >= keys.length
                if not is_before and not is_past:
                    yield Meeting(index, queries.rows, keys.rows, first)


def place_in(group: Any) -> tuple[int, int]:
    """This process's rank in the group, and the group's size."""
    if not dist.is_available() or not dist.is_initialized():
        raise InvalidError(
            "group: expected a process group, but torch.distributed is not initialised;"
            " call torch.distributed.init_process_group() first"
        )
    rank = dist.get_rank(group)
    if rank < 0:
        raise InvalidError("group: expected one that this process belongs to")
    return rank, dist.get_world_size(group)


def ring_shard(x: Tensor, axis: int = 1, *, group: Any = None, zigzag: bool = False) -> Tensor:
    """This rank's tokens of a whole sequence, in the order that ring_attention() expects.

    The shards differ in length by at most one. `ring_shard(torch.arange(tokens), 0)` gives the
    tokens' positions, for rotary embeddings or to put a result back in order.
    """
    rank, size = place_in(group)
    share, extra = divmod(x.shape[axis], size)
    lens = [share + (other < extra) for other in range(size)]
    parts = [x.narrow(axis, run.start, run.length) for run in runs_of_shards(lens, zigzag)[rank]]
    return torch.cat(parts or [x.narrow(axis, 0, 0)], axis)
