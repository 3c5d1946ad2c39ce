"""Gives every side on the CPU the same threads, and the cores to itself while it is timed."""

import os
import platform
import threading
import time
from contextlib import suppress
from pathlib import Path

import kops

PATIENCE_SECONDS = 10.0


def peer_environment() -> dict[str, str]:
    """What the peers' libraries must find when they load: kops's thread count, and no AMX."""
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    settings = dict.fromkeys(names, str(kops.num_threads()))
    if platform.machine() == "x86_64":
        settings["ONEDNN_MAX_CPU_ISA"] = os.environ.get("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_FP16")
    return settings


def wait_until_others_sleep(patience: float = PATIENCE_SECONDS) -> None:
    """Thread pools spin for a while after their work, OpenBLAS's for tens of milliseconds."""
    deadline = time.monotonic() + patience
    while _others_run():
        if time.monotonic() > deadline:
            raise TimeoutError(f"idle threads still spin after {patience:g} s; see OMP_WAIT_POLICY")
        time.sleep(1e-3)


def _others_run() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            state = (task / "stat").read_text().rpartition(") ")[2][:1]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False
