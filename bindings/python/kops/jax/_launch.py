"""Runs a call of the library as one step of an XLA program, on XLA's buffers and stream.

The step is a buffer callback. A handler of XLA's foreign function interface would be quicker to
enter, but XLA keeps that interface for only a year, and kops must not be rebuilt for a newer JAX.
"""

import contextvars
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from kops._dlpack import CPU, HOST, Device
from kops._errors import UnsupportedError
from kops._execution import Options, explain
from kops._frameworks import Array, DType, Shape
from kops.jax._buffers import Buffer, Site

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError as error:
    raise UnsupportedError(
        f"kops needs jax.experimental.buffer_callback, which JAX {jax.__version__} lacks;"
        " install a JAX that has it, such as 0.10 or 0.11"
    ) from error

Signature = tuple[tuple[str, Shape, DType], ...]
"""The name, shape and type of each operand."""


class LibraryCall(Protocol):
    @property
    def execution(self) -> Options: ...

    def __hash__(self) -> int: ...

    def run(self, **operands: Buffer) -> Iterable[Buffer]: ...


class Result(NamedTuple):
    shape: Shape
    dtype: DType
    zeroed: bool = False
    allocation: int | None = None
    """Its place among the allocations of the call."""
    operand: str | None = None
    """Or the operand that the call overwrites with it."""


def signature_of(names: Iterable[str], arrays: Iterable[Array]) -> Signature:
    return tuple((name, x.shape, x.dtype) for name, x in zip(names, arrays, strict=True))


def run_without_memory(
    call: LibraryCall, signature: Signature, device: Device
) -> tuple[Result, ...]:
    """The caller has made this a dry run."""
    site = Site(device)
    operands = {name: Buffer(site, shape, dtype) for name, shape, dtype in signature}
    names = {buffer: name for name, buffer in operands.items()}
    return tuple(
        Result(buffer.shape, buffer.dtype, operand=names[buffer])
        if buffer in names
        else Result(buffer.shape, buffer.dtype, buffer.zeroed, site.allocated.index(buffer))
        for buffer in call.run(**operands)
    )


@functools.lru_cache(maxsize=1024)
def results_of(call: LibraryCall, signature: Signature) -> tuple[Result, ...]:
    """Raises what the call would. Tracers have no device, but every device takes the same calls."""
    results: list[Result] = []
    _context_with(Options()).run(
        explain, lambda: results.extend(run_without_memory(call, signature, HOST))
    )
    return tuple(results)


def check_forced_kernel(call: LibraryCall, signature: Signature, device: Device) -> None:
    _context_with(call.execution).run(explain, run_without_memory, call, signature, device)


def launch(call: LibraryCall, names: tuple[str, ...], *arrays: Array) -> list[Array]:
    signature = signature_of(names, arrays)
    results = results_of(call, signature)
    inputs = list(arrays)
    aliases = {}
    for index, result in enumerate(results):
        if result.operand is not None:
            aliases[names.index(result.operand)] = index
        elif result.zeroed:
            aliases[len(inputs)] = index
            inputs.append(jnp.zeros(result.shape, result.dtype))
    types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    step = buffer_callback(_callback(call, signature), types, input_output_aliases=aliases)
    return list(step(*inputs))


@functools.lru_cache(maxsize=1024)
def _callback(call: LibraryCall, signature: Signature) -> Callable[..., None]:
    """An executable keeps its callbacks alive, and through `call` any layout."""
    results = results_of(call, signature)
    places = {result.allocation: index for index, result in enumerate(results)}
    allocated = [places[allocation] for allocation in range(len(results)) if allocation in places]
    overwritten = [
        (result.operand, index) for index, result in enumerate(results) if result.operand
    ]
    context = _context_with(call.execution)

    def callback(xla: Any, outputs: list[Array], *inputs: Array) -> None:
        device = inputs[0].__dlpack_device__()
        stream = None if device[0] == CPU else xla.stream
        site = Site(device, stream, map(outputs.__getitem__, allocated))
        operands = {
            name: Buffer(site, shape, dtype, memory)
            for (name, shape, dtype), memory in zip(signature, inputs, strict=False)
        }
        for name, index in overwritten:
            operands[name].memory = outputs[index]
        # A copy, since only one thread at a time may be inside a context.
        context.copy().run(call.run, **operands)

    return callback


def _context_with(options: Options) -> contextvars.Context:
    """A context that has these options, and nothing of the thread that happens to run in it."""

    def capture() -> contextvars.Context:
        with options.applied():
            return contextvars.copy_context()

    return contextvars.Context().run(capture)
