"""Tells a cache's own files from all others, by the format in docs/tuning.md."""

import os
import re
import secrets
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FORMAT_LINE = b"kops-tuning-cache 1\n"
_MAX_BYTES = 4096
_ENTRY = re.compile(re.escape(_FORMAT_LINE) + rb"key: ([^\n]+)\nchoice: ([^ \n]+)\n")
_NAME = re.compile(r"\w+-[0-9a-f]{16}\.kops(?P<draft>\.[0-9a-f]{16}\.tmp)?")
# A writer holds its draft for an instant. The rest allows for the clocks of other hosts.
_ABANDONED_SECONDS = 24 * 3600


class Entry(NamedTuple):
    path: Path
    key: str
    choice: str
    modified: float
    content: bytes


class Contents(NamedTuple):
    entries: list[Entry]
    debris: list[Path]
    """Entries that are cut short or damaged, and the drafts of writers that died."""
    others: list[Path]
    """Whatever else is there, which includes the drafts of running writers."""


def _entry_name(key: bytes) -> str:
    fnv1a = 0xCBF29CE484222325
    for byte in _FORMAT_LINE + key:
        fnv1a = (fnv1a ^ byte) * 0x100000001B3 % 2**64
    return f"{os.fsdecode(key.partition(b' ')[0])}-{fnv1a:016x}.kops"


def _read_small_file(path: Path) -> tuple[bytes, float] | None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
        return None
    return path.read_bytes().replace(b"\r", b""), status.st_mtime


def _sort_into(contents: Contents, path: Path) -> None:
    name = _NAME.fullmatch(path.name)
    file = _read_small_file(path) if name else None
    if name is None or file is None:
        contents.others.append(path)
        return

    content, modified = file
    if name["draft"]:
        is_ours = _FORMAT_LINE.startswith(content[: len(_FORMAT_LINE)])
        is_debris = is_ours and time.time() - modified > _ABANDONED_SECONDS
    elif (parts := _ENTRY.fullmatch(content)) and _entry_name(parts[1]) == path.name:
        key, choice = (part.decode(errors="replace") for part in parts.groups())
        contents.entries.append(Entry(path, key, choice, modified, content))
        return
    else:
        is_debris = content.startswith(_FORMAT_LINE)
    (contents.debris if is_debris else contents.others).append(path)


def scan(directory: Path) -> Contents:
    """A directory that does not exist is an empty cache. Subdirectories are not entered."""
    contents = Contents([], [], [])
    for path in sorted(directory.iterdir()) if directory.exists() else ():
        try:
            _sort_into(contents, path)
        except FileNotFoundError:
            continue  # Another process has removed it since.
        except OSError:
            contents.others.append(path)
    contents.entries.sort(key=lambda entry: entry.key)
    return contents


def publish(entry: Entry, directory: Path) -> bool:
    """Copies an entry there, whole, unless its name is taken. Returns whether it did."""
    path = directory / entry.path.name
    draft = directory / f"{path.name}.{secrets.token_hex(8)}.tmp"
    try:
        draft.write_bytes(entry.content)
        try:
            os.link(draft, path)
        except FileExistsError:
            raise
        except OSError:
            # A file system without links. Renaming could replace a file, and readers take an
            # entry that is half written for a miss.
            with path.open("xb") as file:
                file.write(entry.content)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # An entry keeps its age, where the file system lets it.
        os.utime(path, (entry.modified, entry.modified))
    return True
