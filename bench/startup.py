"""The time of `import kops`, and of the first attention call, each in a fresh process."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

IMPORT_LIMIT_SECONDS = 0.05
FIRST_CALL_LIMIT_SECONDS = 0.5
IMPORT_RUNS = 7

IMPORT = """
import time
start = time.perf_counter()
import kops
print(time.perf_counter() - start)
"""

FIRST_CALL = """
import sys, time, torch, kops
device = sys.argv[1] or ("cuda" if torch.cuda.is_available() else "cpu")
q = torch.randn(1, 256, 8, 64, device=device).half()
q.sum().item()  # torch has its context, and nothing pending
start = time.perf_counter()
out = kops.attention(q, q, q, causal=True)
if device == "cuda":
    torch.cuda.synchronize()
print(time.perf_counter() - start, device)
assert torch.allclose(out[:, 0], q[:, 0], rtol=1e-2, atol=1e-2)  # it sees only its own key
"""


def run(script: str, *arguments: str, **environment: str) -> list[str]:
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | environment).split()


def import_seconds() -> float:
    # An installed package has its bytecode, so the first run writes some, and does not count.
    with tempfile.TemporaryDirectory() as bytecode:
        runs = [
            run(IMPORT, PYTHONPYCACHEPREFIX=bytecode, PYTHONDONTWRITEBYTECODE="")
            for _ in range(1 + IMPORT_RUNS)
        ]
    return statistics.median(float(seconds) for (seconds,) in runs[1:])


def report(name: str, seconds: float, limit: float) -> bool:
    verdict = "" if seconds < limit else "  FAILED"
    print(f"{name:<24}{seconds * 1e3:8.1f} ms, limit {limit * 1e3:.0f}{verdict}")
    return seconds < limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default the GPU, if any")
    wanted = parser.parse_args().device or ""

    imports_quickly = report("import kops", import_seconds(), IMPORT_LIMIT_SECONDS)
    seconds, device = run(FIRST_CALL, wanted)
    starts_quickly = report(f"first attention, {device}", float(seconds), FIRST_CALL_LIMIT_SECONDS)
    return 0 if imports_quickly and starts_quickly else 1


if __name__ == "__main__":
    sys.exit(main())
