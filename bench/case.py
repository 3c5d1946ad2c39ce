"""What a suite tells the harness about one piece of work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch

from bench.accuracy import Expected, ExpectedParts, Result

Inputs = tuple[torch.Tensor, ...]

SCRATCH_ALLOWANCE = 32 * 2**20


@dataclass(frozen=True)
class Contender:
    """One way to do a case's work."""

    name: str
    run: Callable[..., Result]
    """Takes the case's inputs and returns the result."""
    context: Callable[[], AbstractContextManager[object]] = nullcontext
    """Surrounds the calls, outside the timed region."""
    prepare: Callable[[Inputs], Inputs] = tuple
    """Turns the case's inputs into the ones that `run` takes, outside the timed region."""
    finish: Callable[[Result], Result] = lambda result: result
    """On the CPU, turns its result into ordinary tensors, outside the timed region."""
    yardstick: bool = False
    """It only moves the same bytes, so its result is not checked."""
    expected: Callable[[Inputs], Expected | ExpectedParts] | None = None
    """Its own reference, from the case's inputs, if it does dense work in place of sparse."""
    alternative: bool = False
    """It is the first peer in another setting. Ratios refer to the faster."""
    optional: bool = False
    """Timed only under --all-peers."""


@dataclass(frozen=True)
class Case(ABC):
    """One operation at one size. It holds no tensors until a worker process runs it."""

    device: str
    dtype: torch.dtype
    in_summary: bool = field(default=True, kw_only=True)
    kernel: str = field(default="", kw_only=True)
    """The kernel to force, if any."""
    tokens: int = field(default=0, kw_only=True)
    """When given, the case is about memory: it is not tuned, and reports its bytes a token."""

    @abstractmethod
    def name(self) -> str: ...

    def flops(self) -> int:
        """The floating-point operations needed; zero for work that only memory limits."""
        return 0

    @abstractmethod
    def bytes_moved(self) -> int:
        """Each input read once and each output written once."""

    @abstractmethod
    def make_inputs(self) -> Inputs:
        """Fresh random inputs, followed by the output if every contender can be given one."""

    @abstractmethod
    def run_kops(self, *inputs: torch.Tensor) -> Result:
        """Calls one operation of kops and returns its result."""

    @abstractmethod
    def peers(self) -> list[Contender]:
        """What kops is compared with. Ratios refer to the first."""

    @abstractmethod
    def expected(self, inputs: Inputs) -> Expected | ExpectedParts:
        """A sample of the right result, in f64."""

    def compilation(self) -> Hashable | None:
        """If a peer takes seconds to compile: a key, equal for cases that can share the result."""
        return None

    def chooses_kernel(self) -> bool:
        """False for work that has nothing to tune, force or explain."""
        return True

    def smaller(self) -> "Case | None":
        """For a case about growth: the same work at a smaller size, which stands in for a peer."""
        return None

    def model_tokens(self) -> int:
        """For a whole model: the tokens that its rate counts."""
        return 0

    def facts(self) -> dict[str, float]:
        """What a reader of the JSON needs beyond the name."""
        return {}

    def scratch_limit(self) -> int | None:
        """The most workspace that kops may ask for, if the case holds it to a limit."""
        return None

    def precision(self) -> str:
        """The type that the arithmetic runs in."""
        return str(self.dtype).removeprefix("torch.")

    def copy_peers(self) -> list[Contender]:
        """Copies that read half of the case's bytes, and write the other half.

        The driver's copy is slow at some odd sizes, so a plain kernel stands beside it.
        """
        count = self.bytes_moved() // (2 * self.element_size())

        def buffers(_inputs: Inputs) -> Inputs:
            return self.empty(count), self.random(count)

        def negate(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
            return torch.neg(source, out=target)

        return [
            Contender("copy", torch.Tensor.copy_, prepare=buffers, yardstick=True),
            Contender("copy kernel", negate, prepare=buffers, yardstick=True, alternative=True),
        ]

    def element_size(self) -> int:
        return int(self.dtype.itemsize)

    def random(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=self.dtype)

    def empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(shape, device=self.device, dtype=self.dtype)


@dataclass(frozen=True)
class DenseCase(Case):
    """Work whose scratch memory may not exceed its inputs and output by more than an allowance."""

    def scratch_limit(self) -> int:
        return self.bytes_moved() + SCRATCH_ALLOWANCE
