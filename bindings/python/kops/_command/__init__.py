"""The `kops` command. docs/command.md is its manual."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import kops
from kops._command import bench, cache, tune
from kops._command.common import CommandError, Parser


def _info(arguments: argparse.Namespace) -> int:
    found = kops.describe_system(self_test=arguments.check)
    print(found.json if arguments.json else found.text.rstrip("\n"))
    return 1 if arguments.check and found.failures else 0


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="kops", description="Inspects, tunes and times kops.")
    parser.add_argument("--version", action="version", version=f"kops {kops.__version__}")
    parser.set_defaults(cache_dir=None)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    info = command("info", "show the devices, and what works on each")
    info.add_argument("--check", action="store_true", help="also run and check each operation")
    info.add_argument("--json", action="store_true", help="print one JSON object")
    info.set_defaults(run=_info)
    tune.add_arguments(command("tune", "tune a table of shapes ahead of time"))
    cache.add_arguments(command("cache", "list, merge or delete tuning results"))
    bench.add_arguments(command("bench", "time kops beside the installed frameworks"))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 1 when the work failed, and with 2 when it could not begin."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path can hold any bytes.
    arguments = make_parser().parse_args(argv)
    try:
        if arguments.cache_dir is not None:
            kops.set_cache_dir(Path(arguments.cache_dir).expanduser())
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has left, as `head` does. Python's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (CommandError, kops.Error, OSError, MemoryError) as error:
        print(f"kops: {error}", file=sys.stderr)
        return 2 if isinstance(error, CommandError) else 1
    return status
