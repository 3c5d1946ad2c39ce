"""How calls run, as opposed to what they compute: the Python side of kops_exec."""

import operator
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from kops import _native
from kops._enums import ORIGIN, TUNE
from kops._errors import InvalidError, from_status
from kops._frameworks import Array, Framework, framework_of


class Report(NamedTuple):
    """What a call would run, and what it chose from."""

    kernel: str
    """The chosen candidate, as "kernel" or "kernel:config". Empty when there is nothing to do."""
    origin: str
    """Where the choice came from: "default", "cached" or "forced"."""
    workspace_size: int
    """The bytes of scratch memory that the call needs."""
    candidates: tuple[str, ...]
    """The candidates that can run the call, best guess first."""
    declined: dict[str, str]
    """The kernels that cannot, and the reason of each."""


class _Settings(NamedTuple):
    """The end of the tuple that the C module takes as a kops_exec."""

    flags: int = 0
    tune: int = _native.KOPS_TUNE_DEFAULT
    kernel: str | None = None
    reports: list[tuple[Any, ...]] | None = None


_DEFAULTS = _Settings()
_settings = ContextVar("kops.options", default=_DEFAULTS)
_native.read_settings_from(_settings.get)


def run(operation: Callable[..., int], framework: Framework, *arguments: Array) -> None:
    """Calls a function of the C module in `framework`, which owns the first array."""
    first = arguments[0]
    if type(first) is tuple:
        first = first[0]
    flags, tune, kernel, reports = _settings.get()
    flags |= framework.flags()
    execution = (framework.lend, framework.stream(first), flags, tune, kernel, reports)
    status = operation(*arguments, execution)
    if status:
        raise from_status(status)
    if not framework.knows_stream:
        framework.wait(first)


def run_into(
    outputs: dict[str, Array],
    operation: Callable[..., int],
    framework: Framework,
    *arguments: Array,
) -> None:
    """As run(), for a call that writes to arrays of the caller's, given by name."""
    for name, array in outputs.items():
        framework_of(name, array).check_output(name, array)
    run(operation, framework, *arguments)
    if is_dry_run():
        return
    for name, array in outputs.items():
        framework_of(name, array).mark_written(array)


def is_dry_run() -> bool:
    return bool(_settings.get().flags & _native.KOPS_DRY_RUN)


@contextmanager
def _applied(settings: _Settings) -> Iterator[None]:
    token = _settings.set(settings)
    try:
        yield
    finally:
        _settings.reset(token)


def _shown_to_jax(settings: _Settings) -> AbstractContextManager[object]:
    """jax.jit reuses its traces, whatever a context variable holds."""
    if "jax" not in sys.modules:
        return nullcontext()
    from kops._frameworks import jax

    if settings.reports is not None:
        return jax.without_jit()
    return jax.tracing_under(None if settings == _DEFAULTS else settings)


def _switched(flags: int, flag: int, on: bool | None) -> int:
    if on is None:
        return flags
    return flags | flag if on else flags & ~flag


@contextmanager
def options(
    *,
    tune: Literal["default", "cached", "on", "off"] | None = None,
    deterministic: bool | None = None,
    kernel: str | None = None,
    check_indices: bool | None = None,
) -> Iterator[None]:
    """Sets how the calls inside a `with` block run, in this thread or task alone.

    None keeps the value of the enclosing block.

    Args:
        tune: "cached" uses a stored choice, "on" also measures what is missing, and "off" takes the
            first candidate. "default" follows the environment variable KOPS_TUNE.
        deterministic: The same bits on every run; stored choices are ignored.
        kernel: Run this candidate or fail. "" lets kops choose again.
        check_indices: Check starts, lengths and page numbers on the GPU too. It synchronises.
    """
    outer = _settings.get()
    flags = _switched(outer.flags, _native.KOPS_DETERMINISTIC, deterministic)
    inner = outer._replace(
        flags=_switched(flags, _native.KOPS_CHECK_INDICES, check_indices),
        tune=outer.tune if tune is None else TUNE.code("tune", tune),
        kernel=outer.kernel if kernel is None else kernel or None,
    )
    with _applied(inner), _shown_to_jax(inner):
        yield


class Options(NamedTuple):
    """The arguments of options(), as plain values that can be hashed and stored."""

    tune: Any = "default"
    deterministic: bool = False
    kernel: str = ""
    check_indices: bool = False

    def applied(self) -> AbstractContextManager[None]:
        """Puts exactly these in force, as for a backward pass on another thread."""
        return options(**self._asdict())


def current_options() -> Options:
    flags, tune, kernel, _ = _settings.get()
    return Options(
        TUNE.name(tune),
        bool(flags & _native.KOPS_DETERMINISTIC),
        kernel or "",
        bool(flags & _native.KOPS_CHECK_INDICES),
    )


def explain(function: Callable[..., object], /, *args: object, **kwargs: object) -> Report:
    """Reports which kernel `function(*args, **kwargs)` would run, without running it.

    `function` is an operation of kops, or any function that calls exactly one.
    """
    reports: list[tuple[Any, ...]] = []
    outer = _settings.get()
    inner = outer._replace(flags=outer.flags | _native.KOPS_DRY_RUN, reports=reports)
    with _applied(inner), _shown_to_jax(inner):
        function(*args, **kwargs)
    if len(reports) != 1:
        raise InvalidError(f"function: expected it to call 1 kops operation, got {len(reports)}")
    kernel, origin, workspace_size, candidates, declined, reasons = reports[0]
    declined = dict(zip(declined, reasons, strict=True))
    return Report(kernel, ORIGIN.name(origin), workspace_size, candidates, declined)


def set_cache_dir(path: str | os.PathLike[str] | None) -> None:
    """Keeps tuning results in `path` from now on, in the whole process.

    None restores the default: $KOPS_CACHE_DIR, else $XDG_CACHE_HOME/kops, else ~/.cache/kops.
    """
    encoded = None if path is None else os.fsencode(path)
    if encoded is not None and b"\0" in encoded:
        raise InvalidError(f"path: expected a name without NUL, got {path!r}")
    status = _native.kops_set_cache_dir(encoded)
    if status:
        raise from_status(status)


def cache_dir() -> str | None:
    """Where tuning results are kept now. None when the environment names no place."""
    status, path = _native.kops_cache_dir()
    if status:
        raise from_status(status)
    return os.fsdecode(path) or None


def set_num_threads(count: int) -> None:
    """Lets each CPU call of this process use up to `count` threads, its caller's included.

    0 restores the default: $KOPS_NUM_THREADS, else the affinity mask capped by the cgroup's quota.
    Calls that other threads have begun keep their count.
    """
    try:
        status = _native.kops_set_num_threads(operator.index(count))
    except (TypeError, OverflowError):
        raise InvalidError(f"count: expected a 64-bit integer, got {count!r}") from None
    if status:
        raise from_status(status)


def num_threads() -> int:
    """How many threads a CPU call may use now."""
    status, count = _native.kops_num_threads()
    if status:
        raise from_status(status)
    return count
