"""Finds the fenced blocks of the docs. docs/testing.md says what becomes of each.

`python samples.py julia` prints a program that runs the Julia ones.
"""

import re
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "bench/README.md"]

_BLOCK = re.compile(
    r"""
    (?: ^[ ]* <!--[ ] (?P<marker>.*) [ ]-->\n )?
    ^[ ]* (?P<fence>`{3,}|~{3,}) (?P<language>.*) \n
    (?P<code>(?s:.*?))
    (?: ^[ ]* (?P=fence) [ ]*$ | \Z )
    """,
    re.MULTILINE | re.VERBOSE,
)


class Sample(NamedTuple):
    page: str
    line: int
    """Of the code's first line."""
    language: str
    code: str
    marker: str
    """The comment on the line above the fence."""

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def needs_gpu(self):
        return self.marker == "needs: gpu"

    @property
    def is_exempt(self):
        return self.marker.startswith("not run: ")


def samples_in(page, text):
    return [
        Sample(
            page,
            1 + text.count("\n", 0, block.start("code")),
            block["language"].strip(),
            textwrap.dedent(block["code"]),
            block["marker"] or "",
        )
        for block in _BLOCK.finditer(text)
    ]


SAMPLES = [
    sample
    for path in PAGES
    for sample in samples_in(str(path.relative_to(ROOT)), path.read_text(encoding="utf-8"))
]


def runnable(language):
    return [each for each in SAMPLES if each.language == language and not each.is_exempt]


def sessions(language):
    """The blocks that run together: those of a page, except that one for a GPU stands alone."""
    groups = {}
    for sample in runnable(language):
        groups.setdefault(sample if sample.needs_gpu else sample.page, []).append(sample)
    return list(groups.values())


def joined(session):
    """One program, in which each line has the number that it has in the page."""
    program = ""
    for sample in session:
        program += "\n" * (sample.line - 1 - program.count("\n")) + sample.code
    return program


def _julia_program():
    """Each page gets a module, so that one process, which compiles once, serves them all."""
    for session in sessions("julia"):
        code = re.sub(r'[\\"$]', r"\\\g<0>", joined(session))
        yield f'include_string(Module(), "{code}", "{session[0].page}")'


if __name__ == "__main__":
    if sys.argv[1:] != ["julia"]:
        sys.exit(__doc__)
    print(*_julia_program(), sep="\n")
