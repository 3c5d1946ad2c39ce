"""`kops bench`: a short comparison with the frameworks that are installed."""

import argparse
import importlib.util
import os
from pathlib import Path

from kops._command.common import CommandError, add_cache_option, add_device_option, choose_device
from kops._timing import QUICK, THOROUGH, thread_environment

_OPERATIONS = ("matmul", "softmax", "add", "attention")
_PEERS = ("numpy", "torch", "cupy", "jax")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = f"any of {', '.join(_OPERATIONS)} (default: all)"
    parser.add_argument("operations", nargs="*", type=str.lower, metavar="OPERATION", help=text)
    add_device_option(parser)
    add_cache_option(parser)
    text = "compare only with this one; may be repeated"
    parser.add_argument("--peer", action="append", choices=_PEERS, help=text)
    text = "also draw a .svg, .png or .pdf picture, with matplotlib"
    parser.add_argument("--plot", type=Path, metavar="FILE", help=text)
    parser.add_argument("--quick", action="store_true", help="small shapes and few rounds")
    parser.set_defaults(run=run)


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise CommandError(f"--plot: expected a name that ends in .svg, .png or .pdf, got {path}")
    if not path.parent.is_dir():
        raise CommandError(f"--plot: there is no directory {path.parent}")
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib; run `pip install matplotlib`")


def run(arguments: argparse.Namespace) -> int:
    for name in arguments.operations:
        if name not in _OPERATIONS:
            raise CommandError(f"expected one of {', '.join(_OPERATIONS)}, got {name!r}")
    if arguments.plot is not None:
        _check_plot(arguments.plot)

    # The peers read these when they load, so they and NumPy are imported only now.
    settings = thread_environment() | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    from kops._command.bench import cases, measure, peers, report

    # The library takes the cuBLASLt that a peer has loaded, as it would in a job.
    modules, absent = peers.import_installed(arguments.peer or _PEERS)
    device = choose_device(arguments.device)
    found = peers.start(modules, device.gpu, absent)
    if arguments.peer and absent:
        reasons = "; ".join(f"{name} {reason}" for name, reason in absent.items())
        raise CommandError(f"--peer: {reasons}")
    sides = [peers.kops_beside(found, device.gpu), *found]

    dtype = "float32" if device.gpu is None else "float16"
    title = f"{dtype} on {device.description}"
    report.print_heading(title, sides, absent)
    chosen = cases.chosen(arguments.operations or _OPERATIONS, device.gpu, arguments.quick)
    results = measure.measure_all(chosen, dtype, sides, QUICK if arguments.quick else THOROUGH)
    report.print_results(results)
    if arguments.plot is not None:
        report.draw(results, title, arguments.plot)
    return 1 if any(outcomes["kops"].failure for outcomes in results.values()) else 0
