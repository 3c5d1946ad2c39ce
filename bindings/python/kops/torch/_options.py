"""kops.options as text, which is how an operator takes them into a traced graph.

`kops.torch._options.in_force` is the text of the options in force. It is computed on each read,
because Dynamo cannot trace a context variable, but does guard on a module's attribute: compiled
code that is called under other options is compiled again, and so is its backward pass.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

from kops._execution import DEFAULT_OPTIONS, Options, current_options

Result = TypeVar("Result")


@functools.cache
def _to_text(options: Options) -> str:
    if options == DEFAULT_OPTIONS:
        return ""
    tune, deterministic, kernel, check_indices = options
    return f"{tune} {deterministic:d} {check_indices:d} {kernel}"


@functools.cache
def from_text(text: str) -> Options:
    if not text:
        return DEFAULT_OPTIONS
    tune, deterministic, check_indices, kernel = text.split(" ", 3)
    return Options(tune, deterministic == "1", kernel, check_indices == "1")


def run_under(options: Options, function: Callable[..., Result], *args: object) -> Result:
    if options == current_options():
        return function(*args)
    with options.applied():
        return function(*args)


def for_backward(options: Options) -> Options:
    """A forced kernel is left out, since it names a kernel of the forward operation."""
    return options._replace(kernel="") if options.kernel else options


def __getattr__(name: str) -> str:
    if name == "in_force":
        return _to_text(current_options())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
