"""Calls a function of the C module: on the framework's stream, and under kops.options."""

from collections.abc import Callable

from kops._errors import from_status
from kops._execution import current_settings
from kops._frameworks import Array, Framework, framework_of
from kops._native import KOPS_DRY_RUN

Operation = Callable[..., int]


def run(
    operation: Operation,
    framework: Framework,
    arguments: tuple[Array, ...],
    *given: tuple[str, Array | None],
) -> None:
    """Runs operation(*arguments, exec) in `framework`, which owns the first array.

    Args:
        given: The name of each output that the caller may bring, and what the caller passed.
    """
    for name, array in given:
        if array is not None:
            framework_of(name, array).check_output(name, array)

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

    for name, array in given:
        if array is not None and not flags & KOPS_DRY_RUN:
            framework_of(name, array).mark_written(array)
