"""Gives every side on the CPU the same threads and instructions."""

import os
import platform

from kops._timing import thread_environment


def peer_environment() -> dict[str, str]:
    """What the peers' libraries must find when they load: kops's thread count, and no AMX."""
    settings = thread_environment()
    if platform.machine() == "x86_64":
        settings["ONEDNN_MAX_CPU_ISA"] = os.environ.get("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_FP16")
    return settings
