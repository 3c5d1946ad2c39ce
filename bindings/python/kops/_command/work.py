"""The calls that a row of a table can stand for. Each field is a column."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import kops

if TYPE_CHECKING:
    from kops._command.tensors import Memory

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_NARROW = ("int8", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    op: str
    dtype: str

    types: ClassVar[tuple[str, ...]] = _FLOATS

    @abstractmethod
    def prepare(self, memory: "Memory") -> Callable[[], object]:
        """Makes the inputs, and returns the one call that is to be tuned."""

    def faults(self) -> dict[str, str]:
        """For each column whose value does not go with the others, why."""
        if self.dtype in self.types:
            return {}
        return {"dtype": f"{self.op} takes {', '.join(self.types)}, not {self.dtype}"}

    def __str__(self) -> str:
        words = [self.op, self.dtype]
        for field in fields(self)[2:]:
            value = getattr(self, field.name)
            if value != field.default:
                words.append(field.name if value is True else f"{field.name}={value}")
        return " ".join(words)


@dataclass(frozen=True, kw_only=True)
class Matmul(Work):
    batch: int = 1
    m: int
    n: int
    k: int
    layout: str = "nn"
    bias: bool = False
    activation: Any = "none"
    tf32: bool = False
    out_dtype: str | None = None

    types = _FLOATS + _NARROW

    def _result_types(self) -> tuple[str, ...]:
        """The default comes first."""
        if self.dtype not in _NARROW:
            return (self.dtype, "float32") if self.dtype in _FLOATS[:2] else (self.dtype,)
        scaled = ("bfloat16", "float16", "float32")
        is_exact = self.dtype == "int8" and not self.bias and self.activation == "none"
        return ("int32", *scaled) if is_exact else scaled

    def faults(self) -> dict[str, str]:
        faults = super().faults()
        if not faults and self.out_dtype not in (None, *self._result_types()):
            types = ", ".join(self._result_types())
            return {"out_dtype": f"this product gives {types}, not {self.out_dtype}"}
        return faults

    def prepare(self, memory: "Memory") -> Callable[[], object]:
        def matrices(letter: str, rows: int, columns: int) -> object:
            return memory.random((self.batch, rows, columns), self.dtype, transposed=letter == "t")

        result = self.out_dtype or self._result_types()[0]
        is_scaled = self.dtype in _NARROW and result != "int32"
        scale = memory.random((1,), "float32") if is_scaled else None
        return partial(
            kops.matmul,
            matrices(self.layout[0], self.m, self.k),
            matrices(self.layout[1], self.k, self.n),
            bias=memory.random((self.n,), result) if self.bias else None,
            activation=self.activation,
            scale_a=scale,
            scale_b=scale,
            tf32=self.tf32,
            out=memory.empty((self.batch, self.m, self.n), result),
        )


@dataclass(frozen=True, kw_only=True)
class Add(Work):
    size: int

    def prepare(self, memory: "Memory") -> Callable[[], object]:
        x, y = (memory.random((self.size,), self.dtype) for _ in range(2))
        return partial(kops.add, x, y)


@dataclass(frozen=True, kw_only=True)
class Softmax(Work):
    rows: int
    columns: int

    def prepare(self, memory: "Memory") -> Callable[[], object]:
        return partial(kops.softmax, memory.random((self.rows, self.columns), self.dtype))


@dataclass(frozen=True, kw_only=True)
class Attention(Work):
    batch: int = 1
    heads: int
    kv_heads: int | None = None
    q_len: int
    k_len: int | None = None
    head_size: int
    causal: bool = False
    window: int | None = None

    def faults(self) -> dict[str, str]:
        faults = super().faults()
        if self.kv_heads and self.heads % self.kv_heads:
            faults["kv_heads"] = f"expected a divisor of heads, {self.heads}, got {self.kv_heads}"
        return faults

    def prepare(self, memory: "Memory") -> Callable[[], object]:
        queries = (self.batch, self.q_len, self.heads, self.head_size)
        keys = (self.batch, self.k_len or self.q_len, self.kv_heads or self.heads, self.head_size)
        q, k, v = (memory.random(shape, self.dtype) for shape in (queries, keys, keys))
        options: dict[str, Any] = {"causal": self.causal, "window": (self.window, None)}
        if self.op == "attention":
            return partial(kops.attention, q, k, v, **options)

        forward = partial(kops.attention, q, k, v, return_lse=True, **options)
        if memory.is_real:
            out, lse = forward()
        else:
            lse_type = "float64" if self.dtype == "float64" else "float32"
            out = memory.empty(queries, self.dtype)
            lse = memory.empty((self.batch, self.heads, self.q_len), lse_type)
        dout = memory.random(queries, self.dtype)
        return partial(kops.attention_backward, dout, q, k, v, out, lse, **options)


OPERATIONS: dict[str, type[Work]] = {
    "matmul": Matmul,
    "add": Add,
    "softmax": Softmax,
    "attention": Attention,
    "attention_backward": Attention,
}
