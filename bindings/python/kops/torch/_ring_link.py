"""The communication of ring attention: each rank sends to the next, and hears from the previous."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from kops.torch._ring_plan import place_in


class Ring:
    def __init__(self, group: Any, device: torch.device) -> None:
        self.rank, self.size = place_in(group)
        self._group = dist.group.WORLD if group is None else group
        self._next = dist.get_global_rank(self._group, (self.rank + 1) % self.size)
        self._previous = dist.get_global_rank(self._group, (self.rank - 1) % self.size)
        self._device = device
        # Gloo sends only from the host.
        self._wire = torch.device("cpu") if dist.get_backend(group) == "gloo" else device

    def owner(self, step: int) -> int:
        """The rank whose shard is here after that many passes."""
        return (self.rank - step) % self.size

    def gather(self, numbers: Sequence[int]) -> list[list[int]]:
        """Every rank's numbers. The host waits for them."""
        mine = torch.tensor(numbers, dtype=torch.int64, device=self._wire)
        everyone = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyone, mine, group=self._group)
        return list(torch.stack(everyone).tolist())

    def pass_on(
        self, shards: Sequence[Tensor], incoming_len: int, tag: int = 0
    ) -> Callable[[], list[Tensor]]:
        """Starts to send `shards`, each [B, S, H, D]; the result waits for the previous rank's.

        They must not change until then. Passes that are under way at once need tags of their own.
        """
        if self.size == 1:
            return lambda: list(shards)
        outgoing = [x.contiguous().to(self._wire) for x in shards]
        incoming = [x.new_empty(x.shape[0], incoming_len, *x.shape[2:]) for x in outgoing]
        transfers = []
        for index, (sent, received) in enumerate(zip(outgoing, incoming, strict=True)):
            label = tag * len(shards) + index
            if sent.numel():
                transfers.append(dist.P2POp(dist.isend, sent, self._next, self._group, label))
            if received.numel():
                transfers.append(
                    dist.P2POp(dist.irecv, received, self._previous, self._group, label)
                )
        # As one batch, or NCCL would have every rank wait in its send.
        pending = dist.batch_isend_irecv(transfers) if transfers else []

        def wait() -> list[Tensor]:
            for work in pending:
                work.wait()
            transfers.clear()  # only now may the sent tensors be freed
            return [x.to(self._device) for x in incoming]

        return wait
