"""The one JAX primitive behind every operation. Its rules defer to an Operation.

With rules of a primitive, unlike those of jax.custom_vjp, the gradient of a vmap is that of the one
folded call, and forward mode works.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from kops._dlpack import CUDA, HOST
from kops._errors import UnsupportedError
from kops._execution import Options, current_options, is_dry_run
from kops._frameworks import Array
from kops.jax import _launch, _placement
from kops.jax._axes import Batch
from kops.jax._buffers import Buffer
from kops.jax._launch import Result, Signature, signature_of

Arrays = dict[str, Array]
Dual = tuple[Sequence[Array], Sequence[Array]]
"""Results, and their tangents."""
_Derived = TypeVar("_Derived", bound="Operation")


@dataclass(frozen=True)
class Operation:
    """A call without its arrays. The fields of a subclass are its static keywords."""

    execution: Options = field(default_factory=current_options, kw_only=True)

    def __call__(self, **operands: Array | None) -> Sequence[Array]:
        given = {name: array for name, array in operands.items() if array is not None}
        arrays = _placement.varying_alike(list(given.values()))
        results: Sequence[Array] = _primitive.bind(*arrays, operation=self, names=tuple(given))
        return results

    def arguments(self, operands: dict[str, Buffer]) -> dict[str, Any]:
        """Of the function in kops._direct."""
        return {name: value for name, value in vars(self).items() if name != "execution"} | operands

    def derived(self, kind: type[_Derived], **changes: Any) -> _Derived:
        """An operation for a derivative: with the keywords that it shares, and no forced kernel."""
        known = vars(self) | {"execution": self.execution._replace(kernel="")}
        shared = {each.name: known[each.name] for each in fields(kind) if each.name in known}
        return kind(**shared | changes)

    def run(self, **operands: Buffer) -> Iterable[Buffer]:
        """Calls the library, and returns the results."""
        raise NotImplementedError

    def results(self, signature: Signature) -> Sequence[Result]:
        return _launch.results_of(self, signature)

    def lower(self, names: tuple[str, ...], *arrays: Array) -> Sequence[Array]:
        return _launch.launch(self, names, *arrays)

    def formula(self, **operands: Array) -> Sequence[Array]:
        """The same maths in JAX's terms, for JAX to differentiate."""
        raise NotImplementedError

    def jvp(self, operands: Arrays, tangents: Arrays) -> Dual:
        """`tangents` lacks those that are zero."""
        results = self(**operands)
        _, changes = jvp_of(self.formula, operands, tangents)
        return results, [change.astype(x.dtype) for change, x in zip(changes, results, strict=True)]

    def transpose(
        self, cotangents: Sequence[Array | None], known: Arrays, linear: Arrays
    ) -> Arrays:
        """The cotangents of the operands in `linear`, of which it has the shapes and types."""
        raise UnsupportedError(
            f"{', '.join(linear)}: kops cannot transpose this call; use jax.vjp on it"
        )

    def fold(self, batch: Batch) -> Sequence[Array] | None:
        """All examples' results, in order and in any shape, from one call. None asks for a loop."""
        return None


def jvp_of(function: Callable[..., Sequence[Array]], operands: Arrays, tangents: Arrays) -> Dual:
    varied = {name: operands[name] for name in tangents}
    dual: Dual = jax.jvp(lambda varied: function(**operands | varied), (varied,), (tangents,))
    return dual


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(operation: Operation, names: tuple[str, ...], *arrays: Array) -> Sequence[Array]:
    return operation.lower(names, *arrays)


def _evaluate(*arrays: Array, operation: Operation, names: tuple[str, ...]) -> Sequence[Array]:
    if is_dry_run():
        results = operation.results(signature_of(names, arrays))
        return [jnp.zeros(result.shape, result.dtype) for result in results]
    if operation.execution.kernel:
        device = _placement.device_of(arrays)
        _launch.check_forced_kernel(operation, signature_of(names, arrays), device)
    try:
        outputs: Sequence[Array] = _compiled(operation, names, *arrays)
    except ValueError:
        _placement.check_same_devices(dict(zip(names, arrays, strict=True)))
        raise
    return outputs


def _evaluate_types(*types: Any, operation: Operation, names: tuple[str, ...]) -> list[Any]:
    return [
        types[0].update(shape=result.shape, dtype=result.dtype, weak_type=False)
        for result in operation.results(signature_of(names, types))
    ]


def _lower(context: Any, *values: Any, operation: Operation, names: tuple[str, ...]) -> Any:
    if operation.execution.kernel:
        on_gpu = "cuda" in context.module_context.platforms
        device = (CUDA, 0) if on_gpu else HOST
        _launch.check_forced_kernel(operation, signature_of(names, context.avals_in), device)
    rule = mlir.lower_fun(functools.partial(operation.lower, names), multiple_results=True)
    return rule(context, *values)


def _jvp(
    arrays: Sequence[Array], tangents: Sequence[Array], operation: Operation, names: tuple[str, ...]
) -> Dual:
    nonzero = {
        name: tangent
        for name, tangent in zip(names, tangents, strict=True)
        if type(tangent) is not ad.Zero and tangent.dtype != jax.dtypes.float0
    }
    operands = dict(zip(names, arrays, strict=True))
    if nonzero:
        return operation.jvp(operands, nonzero)
    results = operation(**operands)
    return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]


def _transpose(
    cotangents: Sequence[Array], *arrays: Array, operation: Operation, names: tuple[str, ...]
) -> list[Array | None]:
    operands = dict(zip(names, arrays, strict=True))
    linear = {name: x.aval for name, x in operands.items() if ad.is_undefined_primal(x)}
    known = {name: x for name, x in operands.items() if name not in linear}
    nonzero = [None if type(x) is ad.Zero or x.size == 0 else x for x in cotangents]
    gradients: Arrays = {}
    if any(cotangent is not None for cotangent in nonzero):
        gradients = operation.transpose(nonzero, known, linear)
    return [gradients.get(name) if name in linear else None for name in names]


def _batch(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    operation: Operation,
    names: tuple[str, ...],
) -> tuple[Sequence[Array], list[int]]:
    mapped = {
        name: jnp.moveaxis(array, axis, 0)
        for name, array, axis in zip(names, arrays, axes, strict=True)
        if axis is not None
    }
    for name, array in mapped.items():
        _placement.check_not_split(name, array)
    operands = dict(zip(names, arrays, strict=True)) | mapped
    batch = Batch(next(iter(mapped.values())).shape[0], operands, mapped)
    examples = operation.results(tuple((x, batch.shape(x), operands[x].dtype) for x in names))

    results = operation.fold(batch)
    if results is None:
        results = jax.lax.map(lambda example: operation(**operands | example), mapped)
    pairs = zip(results, examples, strict=True)
    return [x.reshape(batch.size, *example.shape) for x, example in pairs], [0] * len(results)


_primitive = Primitive("kops")
_primitive.multiple_results = True
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_evaluate_types)
mlir.register_lowering(_primitive, _lower)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
