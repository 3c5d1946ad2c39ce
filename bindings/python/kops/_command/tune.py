"""`kops tune`: checks a whole table of shapes, and then measures what the cache lacks.

The cache is the only record of progress, so a second run resumes the first.
"""

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import MISSING, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kops
from kops._command.columns import COLUMNS
from kops._command.common import (
    CommandError,
    add_cache_option,
    add_device_option,
    cache_directory,
    choose_device,
    counted,
)
from kops._command.progress import Progress
from kops._command.table import Fault, Row, read_table
from kops._command.work import OPERATIONS, Work

if TYPE_CHECKING:
    from kops._command.tensors import Memory

# What spreadsheets fill a cell with that does not apply.
_BLANKS = ("", "-", "n/a", "na", "nan", "null")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a table with a header such as op,dtype,m,n,k; - is the standard input"
    parser.add_argument("file", metavar="FILE", help=text)
    add_device_option(parser)
    add_cache_option(parser)
    text = "check the table and show what would be tuned"
    parser.add_argument("-n", "--dry-run", action="store_true", help=text)
    parser.set_defaults(run=run)


def _read_file(name: str) -> bytes:
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CommandError(f"{name} is a workbook or an archive; save the table as CSV")
    return content


def _parse(row: Row) -> tuple[Work | None, dict[str, str]]:
    """The row's work, or else what is wrong in each of its columns."""
    values: dict[str, Any] = {}
    faults: dict[str, str] = {}
    for name, cell in row.cells.items():
        try:
            if cell.text.casefold() not in _BLANKS:
                values[name] = COLUMNS[name](cell.text)
        except ValueError as error:
            faults[name] = str(error)
    if "op" not in values:
        return None, {"op": f"expected one of {', '.join(OPERATIONS)}, got nothing"} | faults

    operation = values["op"]
    defaults = {field.name: field.default for field in fields(OPERATIONS[operation])}
    for name, default in defaults.items():
        if default is MISSING and name not in values:
            lack = "the cell is empty" if name in row.cells else "the header has no such column"
            faults.setdefault(name, f"{operation} needs it, and {lack}")
    for name in values.keys() - defaults.keys():
        # A column that is filled down with its neutral value asks for nothing.
        value = values.pop(name)
        if value is not False and (name, value) not in (("batch", 1), ("activation", "none")):
            faults[name] = f"{operation} takes only {', '.join(list(defaults)[1:])}"
    if faults:
        return None, faults
    work = OPERATIONS[operation](**values)
    return work, work.faults()


def _explain(work: Work, sketch: "Memory") -> kops.Report:
    return kops.explain(work.prepare(sketch))


def _check(name: str, content: bytes, sketch: "Memory") -> list[tuple[int, Work]]:
    """Each row's line and work. Raises after printing every fault, if there is one."""
    rows, faults = read_table(content)
    works = []
    for row in rows:
        work, problems = _parse(row)
        if work is not None and not problems:
            works.append((row.line, work))
            try:
                _explain(work, sketch)
            except (kops.InvalidError, kops.UnsupportedError) as error:
                problems["op"] = str(error)
        for column, message in problems.items():
            cell = row.cells.get(column, row.cells["op"])
            faults.append(Fault(row.line, cell.column, f"{column}: {message}"))

    for line, place, message in sorted(faults):
        print(f"{name}: line {line}, column {place}: {message}", file=sys.stderr)
    if faults:
        raise CommandError(f"{counted(len(faults), 'fault')} in {name}; nothing was tuned")
    if not works:
        raise CommandError(f"{name} has a header and no rows")
    return works


def _require_writable(directory: Path) -> None:
    """The library would keep its choices in memory, and say nothing."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        reason = f"cannot write to the cache {directory}: {error.strerror}"
        raise CommandError(f"{reason}; pass --cache-dir, or set KOPS_CACHE_DIR") from None


def _has_a_choice(report: kops.Report) -> bool:
    """The generic kernels race only among themselves."""
    fast = [name for name in report.candidates if not name.startswith("generic")]
    return len(fast or report.candidates) > 1


def _tune(work: Work, sketch: "Memory", memory: "Memory | None") -> tuple[str, str]:
    """The outcome, and the kernel or the cause. Without `memory` it measures nothing."""
    report = _explain(work, sketch)
    if report.origin == "cached":
        return "already tuned", report.kernel
    if not _has_a_choice(report):
        return "no choice", report.kernel
    if memory is None:
        return "to tune", counted(len(report.candidates), "candidate")

    try:
        call = work.prepare(memory)
        with kops.options(tune="on"):
            call()
    except (kops.Error, MemoryError) as error:
        return "failed", str(error)
    kops.set_cache_dir(kops.cache_dir())  # From here on, only what reached the disk counts.
    report = _explain(work, sketch)
    if report.origin != "cached":
        return "failed", "no result was stored, for lack of memory or disk; KOPS_LOG=1 tells more"
    return "tuned", report.kernel


def run(arguments: argparse.Namespace) -> int:
    from kops._command.tensors import Memory  # NumPy is slow to import.

    content = _read_file(arguments.file)
    device = choose_device(arguments.device)
    directory = cache_directory()
    sketch = Memory(device.gpu, is_real=False)
    with kops.options(tune="cached"):
        works = _check(arguments.file, content, sketch)
        if not arguments.dry_run:
            _require_writable(directory)
        memory = None if arguments.dry_run else Memory(device.gpu)
        print(f"device: {device.description}\ncache:  {directory}", flush=True)

        outcomes: Counter[str] = Counter()
        progress = Progress(len(works))
        try:
            for line, work in works:
                progress.begin(str(work))
                outcome, detail = _tune(work, sketch, memory)
                outcomes[outcome] += 1
                place = f"line {line}: " if outcome == "failed" else ""
                progress.finish(f"{place}{work}: {outcome} ({detail})")
        except KeyboardInterrupt:
            progress.erase()
            stop = f"interrupted after {counted(progress.done, 'row')}"
            print(f"kops: {stop}; run the same command to resume", file=sys.stderr)
            raise
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return 1 if outcomes["failed"] else 0
