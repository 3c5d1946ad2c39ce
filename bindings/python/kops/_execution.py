"""How calls run, as opposed to what they compute: the Python side of kops_exec."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from kops import _native
from kops._enums import ORIGIN, TUNE
from kops._errors import InvalidError


class Report(SimpleNamespace):
    """What a call would run, and what it chose from. It is no tuple, so that it can gain fields."""

    __module__ = "kops"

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
current_settings = _settings.get
_native.read_settings_from(current_settings)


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


DEFAULT_OPTIONS = Options()


def current_options() -> Options:
    settings = _settings.get()
    if settings is _DEFAULTS:
        return DEFAULT_OPTIONS
    flags, tune, kernel, _ = settings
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
    return Report(
        kernel=kernel,
        origin=ORIGIN.name(origin),
        workspace_size=workspace_size,
        candidates=candidates,
        declined=dict(zip(declined, reasons, strict=True)),
    )
