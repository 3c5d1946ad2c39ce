"""`kops cache`: lists, merges and deletes tuning results."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

from kops._command.cache_files import Contents, Entry, publish, scan
from kops._command.common import (
    CommandError,
    add_cache_option,
    cache_directory,
    counted,
    print_table,
)


def _days(text: str) -> float:
    try:
        days = float(text)
    except ValueError:
        days = math.nan
    if not days >= 0:
        raise argparse.ArgumentTypeError(f"expected a number of days, such as 30, got {text!r}")
    return days


def _some_text(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected part of a key, got no text")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", required=True, metavar="ACTION")

    def action(run: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
        name = run.__name__.removeprefix("_")
        added = actions.add_parser(name, help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        add_cache_option(added)
        return added

    listing, merge, prune, clear = map(action, (_list, _merge, _prune, _clear))
    listing.add_argument("--json", action="store_true", help="print a JSON array")
    merge.add_argument("sources", type=Path, nargs="+", metavar="SOURCE", help="another cache")
    for each in (listing, prune):
        text = "the entries that were measured longer ago than this"
        each.add_argument("--older-than", type=_days, metavar="DAYS", help=text)
        text = "the entries whose key or choice holds this, in any letter case"
        each.add_argument("--match", type=_some_text, metavar="TEXT", help=text)
    for each in (prune, clear):
        each.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")


def _scan_cache() -> tuple[Path, Contents]:
    directory = cache_directory()
    if directory.exists() and not directory.is_dir():
        raise CommandError(f"the cache {directory} is not a directory")
    return directory, scan(directory)


def _selected(entries: list[Entry], arguments: argparse.Namespace) -> list[Entry]:
    if arguments.older_than is not None:
        latest = time.time() - arguments.older_than * 24 * 3600
        entries = [entry for entry in entries if entry.modified < latest]
    text = (arguments.match or "").casefold()
    return [entry for entry in entries if text in f"{entry.key} {entry.choice}".casefold()]


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


def _list(arguments: argparse.Namespace) -> int:
    """show the entries"""
    directory, contents = _scan_cache()
    entries = _selected(contents.entries, arguments)
    if arguments.json:
        records = [
            {"file": str(path), "key": key, "choice": choice, "modified": modified}
            for path, key, choice, modified, _ in entries
        ]
        print(json.dumps(records, indent=2))
        return 0

    rows = [
        (time.strftime("%Y-%m-%d", time.localtime(entry.modified)), entry.choice, entry.key)
        for entry in entries
    ]
    if rows:
        print_table([("measured", "choice", "key"), *rows])
    print(f"{_entries(len(entries))} in {directory}")
    if contents.debris:
        print(f"{counted(len(contents.debris), 'damaged file')}, which `kops cache prune` deletes")
    return 0


def _merge(arguments: argparse.Namespace) -> int:
    """copy the entries of other caches into this one, whose own entries stay"""
    directory, contents = _scan_cache()
    offered = []
    for source in arguments.sources:
        if not source.is_dir():
            raise CommandError(f"{source} is not a directory; name the cache that holds entries")
        found = scan(source)
        offered += found.entries
        if skipped := len(found.debris) + len(found.others):
            print(f"{source}: skipped {counted(skipped, 'file')} that kops cannot read as an entry")

    directory.mkdir(parents=True, exist_ok=True)
    unusable = {path.name for path in contents.debris + contents.others}
    blocked = [entry for entry in offered if entry.path.name in unusable]
    added = sum(publish(entry, directory) for entry in offered)
    print(f"added {_entries(added)} to {directory}; it had {len(offered) - added - len(blocked)}")
    for entry in blocked:
        place = directory / entry.path.name
        print(f"kops: {place} is no entry, and is in the way of {entry.path}", file=sys.stderr)
    return 1 if blocked else 0


def _delete(entries: list[Entry], debris: list[Path], directory: Path, dry_run: bool) -> int:
    doomed = [(entry.path, entry.key) for entry in entries]
    doomed += [(path, "damaged") for path in debris]
    deleted = failed = 0
    for path, what in doomed:
        if path.is_symlink():  # Somebody put it there, and it was not kops.
            print(f"kept {path.name}: it is a link")
            continue
        try:
            if dry_run:
                print(f"would delete {path.name}: {what}")
            else:
                path.unlink(missing_ok=True)
            deleted += 1
        except OSError as error:
            print(f"kops: cannot delete {path}: {error.strerror}", file=sys.stderr)
            failed += 1
    print(f"{'would delete' if dry_run else 'deleted'} {counted(deleted, 'file')} in {directory}")
    return 1 if failed else 0


def _prune(arguments: argparse.Namespace) -> int:
    """delete damaged entries and abandoned drafts, and the entries that the options select"""
    directory, contents = _scan_cache()
    selects = arguments.older_than is not None or arguments.match is not None
    entries = _selected(contents.entries, arguments) if selects else []
    return _delete(entries, contents.debris, directory, arguments.dry_run)


def _clear(arguments: argparse.Namespace) -> int:
    """delete every entry, and no other file"""
    directory, contents = _scan_cache()
    status = _delete(contents.entries, contents.debris, directory, arguments.dry_run)
    if contents.others:
        print(f"kept {counted(len(contents.others), 'other file')}")
    return status
