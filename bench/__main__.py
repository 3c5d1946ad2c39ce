"""Checks kops and times it beside its peers. A ratio above 1 means that kops is faster."""

import argparse
import fnmatch
import json
import os
import platform
import sys
import tempfile
from collections.abc import Hashable
from contextlib import ExitStack, closing
from pathlib import Path

import torch

import kops
from bench import peaks, suites, threads
from bench.case import Case
from bench.measure import Settings
from bench.report import SuiteReport
from bench.worker import Worker, rehearse

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    names = ", ".join(suites.names())
    add("suites", nargs="*", metavar="suite", help=f"{names}, or a pattern with * (default: all)")
    add("-k", "--filter", action="append", metavar="TEXT", help="only cases with TEXT in the name")
    add("--device", choices=["cuda", "cpu"], help="default: cuda, if there is a GPU")
    add("--dtype", choices=DTYPES, help="default: each suite's own on a GPU, f32 on the CPU")
    add("--tune", choices=["on", "off"], default="on", help="default: on, into a temporary cache")
    add("--untuned", action="store_true", help="also time the call without tuning")
    add("--quick", action="store_true", help="take few samples; for development, not for figures")
    add("--rounds", type=int, metavar="N", help="take at most N samples of each side (default: 40)")
    add("--all-peers", action="store_true", help="also time the optional peers")
    add("--candidates", action="store_true", help="also time each kops candidate, forced")
    add("--generic", action="store_true", help="as --candidates, with the slow generic kernels")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for a case (default: 120)")
    add("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    return parser


def match_suites(patterns: list[str]) -> list[str]:
    names = []
    for pattern in patterns:
        if not (matching := fnmatch.filter(suites.names(), pattern)):
            known = ", ".join(suites.names())
            raise ValueError(f"no suite is named {pattern!r}; there are {known}")
        names += matching
    return names


def select_cases(arguments: argparse.Namespace, device: str) -> dict[str, list[Case]]:
    """The cases to run, by suite. Raises ValueError when the arguments select nothing."""
    if device == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda: torch finds no GPU")
    texts = arguments.filter or [""]
    names = match_suites(arguments.suites or ["*"])
    runnable = [name for name in names if device == "cpu" or not suites.needs_cpu(name)]
    if not runnable:
        raise ValueError(f"{names[0]} needs --device cpu")
    selected = {}
    for name in runnable:
        cases = suites.load(name, device, DTYPES.get(arguments.dtype))
        if matching := [case for case in cases if any(text in case.name() for text in texts)]:
            selected[name] = matching
    if not selected:
        raise ValueError(f"no case has {' or '.join(map(repr, texts))} in its name")
    return selected


def describe_run(device: str, tune: str) -> dict[str, str]:
    if device == "cuda":
        name = torch.cuda.get_device_name()
    else:
        name = f"{platform.machine()} CPU with {kops.num_threads()} threads"
    return {"device": name, "torch": str(torch.__version__), "tuning": tune}


def group_by_worker(cases: list[Case]) -> list[list[Case]]:
    """A process serves one device, and compiles for one case or for several that are alike."""
    groups: dict[Hashable, list[Case]] = {}
    for case in cases:
        groups.setdefault((case.device, case.compilation()), []).append(case)
    return list(groups.values())


def run(
    selected: dict[str, list[Case]], device: str, arguments: argparse.Namespace, cache: str
) -> int:
    """Measures and reports every case. Returns how many failed."""
    description = describe_run(device, arguments.tune)
    print(", ".join(f"{key}: {value}" for key, value in description.items()))
    if device == "cpu" and (load := os.getloadavg()[0]) > (os.cpu_count() or 1) / 2:
        print(f"The load average is {load:.1f}. Busy cores make the ratios meaningless.")
    settings = Settings(
        tune=arguments.tune == "on",
        untuned=arguments.untuned,
        quick=arguments.quick,
        rounds=arguments.rounds,
        cache=cache,
        all_peers=arguments.all_peers,
        candidates=arguments.candidates or arguments.generic,
        generic=arguments.generic,
    )
    reports = [SuiteReport(name, peaks.PEAKS.get(description["device"])) for name in selected]
    with ExitStack() as stack:
        groups = group_by_worker([case for suite in selected.values() for case in suite])
        workers = {}
        for group in groups:
            worker = stack.enter_context(closing(Worker(settings, arguments.timeout)))
            workers.update(dict.fromkeys(group, worker))
        if len(groups) > 1:
            rehearse({group[0]: workers[group[0]] for group in groups})
        for report in reports:
            for case in selected[report.name]:
                report.add(case, workers[case].measure(case))
                if any(case is group[-1] for group in groups):
                    workers[case].close()
                sys.stdout.flush()
                if arguments.json:
                    results = {each.name: each.as_json() for each in reports if each.rows}
                    text = json.dumps({**description, "suites": results}, indent=1)
                    arguments.json.write_text(text + "\n")

    print()
    for report in reports:
        report.print_summary()
    return sum(report.failed_cases() for report in reports)


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    if arguments.untuned and arguments.tune == "off":
        parser.error("--untuned compares with the tuned call, so it needs --tune on")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error(f"--rounds: expected 1 or more, got {arguments.rounds}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no directory {arguments.json.parent}")
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        selected = select_cases(arguments, device)
        if device == "cpu":  # The workers inherit it.
            os.environ.update(threads.peer_environment())
    except ValueError as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory(prefix="kops-bench-") as cache:
        return 1 if run(selected, device, arguments, cache) else 0


if __name__ == "__main__":
    sys.exit(main())
