"""Calls a function of the C module: on the framework's stream, and under kops.options."""

from collections.abc import Callable

from kops._errors import from_status
from kops._execution import current_settings, is_dry_run
from kops._frameworks import Array, DType, Framework, Shape, framework_of

Operation = Callable[..., int]


def run(operation: Operation, framework: Framework, *arguments: Array) -> None:
    """`framework` owns the first array."""
    first = arguments[0]
    if type(first) is tuple:
        first = first[0]
    flags, tune, kernel, reports = current_settings()
    flags |= framework.flags()
    execution = (framework.lend, framework.stream(first), flags, tune, kernel, reports)
    status = operation(*arguments, execution)
    if status:
        raise from_status(status)
    if not framework.knows_stream:
        framework.wait(first)


def run_into(
    outputs: dict[str, Array], operation: Operation, framework: Framework, *arguments: Array
) -> None:
    """As run(), for a call that writes to arrays of the caller's, given by name."""
    for name, array in outputs.items():
        framework_of(name, array).check_output(name, array)
    run(operation, framework, *arguments)
    if is_dry_run():
        return
    for name, array in outputs.items():
        framework_of(name, array).mark_written(array)


def compute(
    operation: Operation,
    framework: Framework,
    inputs: tuple[Array, ...],
    out: Array | None,
    *opts: object,
    result: Callable[[], tuple[Shape, DType]],
    out_name: str = "out",
    keeps_subclass: bool = False,
) -> Array:
    """Runs operation(*inputs, out, *opts), and returns `out`.

    Args:
        result: The shape and type of the array to allocate, if the caller gave no `out`.
        keeps_subclass: Returns that array as the framework's own dense functions would.
    """
    if out is not None:
        run_into({out_name: out}, operation, framework, *inputs, out, *opts)
        return out
    out = framework.empty(inputs[0], *result())
    run(operation, framework, *inputs, out, *opts)
    return framework.finished(inputs[0], out) if keeps_subclass else out
