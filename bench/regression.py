"""Holds each regression shape's share of the GPU's peak against the figure stored for that GPU.

The exit status is 0 when all is well, 1 when a shape is slower, wrong or unchecked, and 2 when the
check cannot run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from bench import peaks, suites

SUITES = ["matmul", "matmul_bf16", "matmul_tf32", "matmul_int8", "matmul_fp8"]
FIGURES = Path(__file__).with_name("regression.json")
TOLERANCE = 0.15
"""Long kernels run at the power limit, where two cards of one model differ by up to 12%."""

Shares = dict[str, float]
"""Shares of the peak, by type and shape."""


class CannotCheckError(Exception):
    pass


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.regression", description=__doc__)
    add = parser.add_argument
    add("--results", type=Path, metavar="FILE", help="from `python -m bench --json`; default: run")
    add("--update", action="store_true", help="store this GPU's figures in place of checking them")
    add("--figures", type=Path, default=FIGURES, metavar="FILE", help="default: %(default)s")
    add("--tolerance", type=float, default=TOLERANCE, help="of each figure (default: %(default)s)")
    return parser


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise CannotCheckError(f"cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise CannotCheckError(f"{path}: expected a JSON object")
    return content


def read_results(path: Path) -> dict[str, Any]:
    results = read_json(path)
    if not {"device", "tuning", "suites"} <= results.keys():
        raise CannotCheckError(f"{path}: expected the output of `python -m bench --json`")
    if results["tuning"] != "on":
        raise CannotCheckError(f"{path}: expected tuned times, got a run with --tune off")
    return results


def run_benchmarks() -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="kops-regression-") as directory:
        path = Path(directory, "results.json")
        # A failed case is in the results, so the exit status adds nothing.
        subprocess.run([sys.executable, "-m", "bench", *SUITES, "--json", path], check=False)
        print()
        return read_results(path)


def local_gpu() -> str:
    if not torch.cuda.is_available():
        raise CannotCheckError("torch finds no GPU; --results checks a run from another machine")
    return str(torch.cuda.get_device_name())


def shape_names() -> list[str]:
    cases = [case for suite in SUITES for case in suites.load(suite, "cuda", None)]
    return [f"{case.precision()} {case.name()}" for case in cases]


def measured_shares(results: dict[str, Any]) -> Shares:
    """Leaves out the cases in which kops failed."""
    return {
        f"{case['dtype']} {case['name']}": case["rate"]["share_of_peak"]
        for suite in SUITES
        for case in results["suites"].get(suite, {}).get("cases", [])
        if case["rate"] and not case["kops"]["failure"]
    }


def check(measured: Shares, stored: Shares, tolerance: float) -> bool:
    """Prints a line for each shape, and returns whether all of them pass."""
    print(f"{'shape':<36} {'stored':>7} {'now':>7} {'change':>7}")
    names = shape_names()
    failures = 0
    for name in names:
        before, now = stored.get(name), measured.get(name)
        if before is None or now is None:
            reason = "no stored figure" if before is None else "wrong or not measured"
            print(f"{name:<36} FAILED: {reason}")
            failures += 1
            continue
        change = now / before - 1
        verdict = "  SLOWER" if change < -tolerance else "  faster" if change > tolerance else ""
        print(f"{name:<36} {before:>7.1%} {now:>7.1%} {change:>+7.1%}{verdict}")
        failures += change < -tolerance
    print(
        f"{len(names) - failures} of {len(names)} shapes pass, with a tolerance of {tolerance:.0%}"
    )
    return failures == 0


def update(path: Path, figures: dict[str, Shares], gpu: str, measured: Shares) -> None:
    """Replaces one GPU's figures, and only with a complete set."""
    names = shape_names()
    if missing := [name for name in names if name not in measured]:
        raise CannotCheckError(f"nothing was stored: wrong or not measured: {', '.join(missing)}")
    figures = {**figures, gpu: {name: round(measured[name], 4) for name in names}}
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            draft = Path(directory, path.name)
            draft.write_text(json.dumps(figures, indent=1) + "\n")
            draft.replace(path)
    except OSError as error:
        raise CannotCheckError(f"cannot write {path}: {error}") from error
    print(f"stored {len(names)} figures for {gpu} in {path}")


def run(arguments: argparse.Namespace) -> bool:
    figures = read_json(arguments.figures) if arguments.figures.exists() else {}
    results = read_results(arguments.results) if arguments.results else None
    gpu = results["device"] if results else local_gpu()
    if gpu not in peaks.PEAKS:
        raise CannotCheckError(f"the peak rates of {gpu!r} are unknown; add them to bench/peaks.py")
    if gpu not in figures and not arguments.update:
        known = ", ".join(figures) or "none"
        raise CannotCheckError(
            f"{arguments.figures} has no figures for {gpu!r} (it has {known});"
            " store them with --update"
        )

    measured = measured_shares(results or run_benchmarks())
    if arguments.update:
        update(arguments.figures, figures, gpu, measured)
        return True
    print(f"Shares of the peak of {gpu}")
    return check(measured, figures[gpu], arguments.tolerance)


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    if not 0 <= arguments.tolerance < 1:
        parser.error(f"--tolerance: expected a share from 0 to 1, got {arguments.tolerance}")
    try:
        return 0 if run(arguments) else 1
    except CannotCheckError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
