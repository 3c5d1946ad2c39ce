"""What the subcommands share: their error, common options, and the layout of output."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import kops


class CommandError(Exception):
    """Something that the user must put right before the work can begin."""


class Parser(argparse.ArgumentParser):
    """Takes no abbreviated flags: a script that used one would break when a flag is added."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)


class Device(NamedTuple):
    gpu: int | None
    """A GPU's ordinal, or None for the CPU."""
    description: str


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    def directory(text: str) -> str:
        # An unset variable in a script must not come to mean the current directory.
        if not text:
            raise argparse.ArgumentTypeError("expected a directory, got an empty name")
        return text

    text = "the tuning cache (default: $KOPS_CACHE_DIR, else $XDG_CACHE_HOME/kops or ~/.cache/kops)"
    parser.add_argument("--cache-dir", type=directory, metavar="DIR", help=text)


def cache_directory() -> Path:
    directory = kops.cache_dir()
    if directory is None:
        raise CommandError("neither KOPS_CACHE_DIR nor HOME is set; pass --cache-dir")
    return Path(directory)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    text = "cpu, cuda or cuda:N (default: cuda if there is a GPU, else cpu)"
    parser.add_argument("--device", type=str.lower, help=text)


def choose_device(wanted: str | None) -> Device:
    if wanted is not None and not re.fullmatch(r"cpu|cuda(:[0-9]+)?", wanted):
        raise CommandError(f"--device: expected cpu, cuda or cuda:N, got {wanted!r}")
    system = json.loads(kops.describe_system().json)
    devices = system["devices"]
    name = wanted or ("cuda" if "cuda:0" in devices else "cpu")
    name = "cuda:0" if name == "cuda" else name

    gap = devices[name]["gap"] if name in devices else system["cuda"]["gap"]
    if gap:
        raise CommandError(f"cannot use {name}: {gap['reason']}; {gap['remedy']}")
    if name not in devices:
        raise CommandError(f"--device: expected one of {', '.join(devices)}, got {name}")

    description = f"{name} ({devices[name]['model']})"
    if name != "cpu":
        cublaslt = system["cublaslt"]["version"]
        description += f" with cuBLASLt {cublaslt}" if cublaslt else " without cuBLASLt"
        return Device(int(name.removeprefix("cuda:")), description)
    if wanted is None:
        description += f", since {system['cuda']['gap']['reason']}"
    return Device(None, description)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
