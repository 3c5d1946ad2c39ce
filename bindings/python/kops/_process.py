"""The settings that hold for the whole process: the tuning cache's place and the CPU's threads."""

import operator
import os

from kops import _native
from kops._errors import InvalidError, check


def set_cache_dir(path: str | os.PathLike[str] | None) -> None:
    """Keeps tuning results in `path` from now on, in the whole process.

    None restores the default: $KOPS_CACHE_DIR, else $XDG_CACHE_HOME/kops, else ~/.cache/kops.
    """
    try:
        encoded = None if path is None else os.fsencode(path)
    except (TypeError, UnicodeError):
        raise InvalidError(f"path: expected a directory's name or None, got {path!r}") from None
    if encoded is not None and b"\0" in encoded:
        raise InvalidError(f"path: expected a name without NUL, got {path!r}")
    check(_native.kops_set_cache_dir(encoded))


def cache_dir() -> str | None:
    """Where tuning results are kept now. None when the environment names no place."""
    status, path = _native.kops_cache_dir()
    check(status)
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
    check(status)


def num_threads() -> int:
    """How many threads a CPU call may use now."""
    status, count = _native.kops_num_threads()
    check(status)
    return count
