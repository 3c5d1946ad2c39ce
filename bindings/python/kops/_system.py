"""What works on this machine."""

from types import SimpleNamespace

from kops import _native
from kops._errors import check


class SystemInfo(SimpleNamespace):
    """What `kops info` prints. It is no tuple, so that it can gain fields."""

    __module__ = "kops"

    text: str
    """For people. The wording may change."""
    json: str
    """The same facts for programs, as one JSON object that only gains keys."""
    failures: int
    """The trials that should have worked and did not."""


def describe_system(*, self_test: bool = False) -> SystemInfo:
    """Describes the devices, and which kernel serves each operation in each type.

    It starts CUDA on every visible GPU. With `self_test` it also runs and checks each of them.
    """
    flags = _native.KOPS_SELF_TEST if self_test else 0
    status, text, json, failures = _native.kops_system_describe(flags)
    check(status)
    return SystemInfo(text=text, json=json, failures=failures)
