"""Reads a table as people save it, into rows of named cells that know their place."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from kops._command.columns import COLUMNS, column_named, operation_named, suggestion
from kops._command.work import OPERATIONS

_DELIMITERS = ",;\t"


class Cell(NamedTuple):
    column: int
    text: str


class Row(NamedTuple):
    line: int
    cells: dict[str, Cell]
    """One for each named column of the header, even if it is empty."""


class Fault(NamedTuple):
    line: int
    column: int
    message: str


def _lines(content: bytes) -> list[str]:
    """Only titles and notes hold more than ASCII, so a legacy encoding does no harm."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8", errors="replace")
    # Files that were joined have a BOM in the middle too.
    text = text.replace("\ufeff", "").replace("\0", "\ufffd")
    return [line.rstrip("\n") for line in io.StringIO(text, newline=None)]


def _is_comment(text: str) -> bool:
    is_broken_formula = re.match(r"\s*#(N/A|[A-Z/0]+[!?])", text)
    return text.lstrip().startswith(("#", "//")) and not is_broken_formula


def _is_header(cells: list[str]) -> bool:
    names = [column_named(cell) for cell in cells]
    return "op" in names and sum(name in COLUMNS for name in names) > 1


def _header_delimiter(line: str) -> str | None:
    for delimiter in _DELIMITERS:
        if _is_header([cell.strip(' "') for cell in line.split(delimiter)]):
            return delimiter
    return None


def _is_title(text: str) -> bool:
    """Rather than a row that has lost its delimiters, or the rest of its cells."""
    words = re.findall(r"[^\s,;|\"]+", text)
    if not words or operation_named(words[0]) not in OPERATIONS:
        return True
    return len(words) > 1 and not any(word.isdigit() for word in words)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.rows: list[Row] = []
        self.faults: list[Fault] = []
        self._lines = _lines(content)
        self._lines_taken = 0
        self._delimiter = ""
        self._header: list[str] = []

    def read(self) -> None:
        while self._lines_taken < len(self._lines):
            text = self._lines[self._lines_taken]
            line = self._lines_taken + 1
            if _is_comment(text):
                self._lines_taken += 1
            elif delimiter := _header_delimiter(text):
                self._delimiter = delimiter
                self._read_header(line, self._take_cells())
            elif self._header:
                self._read_row(line, self._take_cells())
            else:
                self._lines_taken += 1
                if re.search("[,;\t]", text) and not _is_title(text):
                    self.faults.append(Fault(line, 1, "expected a header above this row"))
        if not self._header:
            example = "a header such as op,dtype,m,n,k, with commas, semicolons or tabs"
            self.faults = [Fault(1, 1, f"expected {example}, and found none")]

    def _take_cells(self) -> list[str]:
        """One record, which a quoted cell can carry over several lines."""
        first = self._lines_taken

        def rest() -> Iterator[str]:
            while self._lines_taken < len(self._lines):
                self._lines_taken += 1
                yield self._lines[self._lines_taken - 1] + "\n"
            raise csv.Error("a quote is never closed")

        try:
            cells = next(csv.reader(rest(), delimiter=self._delimiter, skipinitialspace=True))
            if not all(map(_is_title, self._lines[first + 1 : self._lines_taken])):
                raise csv.Error("a quote is not closed before the next row")
        except csv.Error as error:
            column = self._lines[first].rpartition('"')[0].count(self._delimiter) + 1
            self.faults.append(Fault(first + 1, column, str(error)))
            self._lines_taken = first + 1
            return []
        return [cell.strip() for cell in cells]

    def _read_header(self, line: int, cells: list[str]) -> None:
        self._header = [column_named(cell) for cell in cells]
        for index, name in enumerate(self._header):
            if name in ("", "note"):
                continue
            if name not in COLUMNS:
                hint = suggestion(name, [*COLUMNS, "note"])
                message = f"{cells[index]!r} is not a column; {hint}"
                self.faults.append(Fault(line, index + 1, message))
            elif name in self._header[:index]:
                self.faults.append(Fault(line, index + 1, f"{name} is in the header twice"))

    def _read_row(self, line: int, cells: list[str]) -> None:
        filled = [cell for cell in cells if cell]
        if not filled or _is_comment(filled[0]):
            return
        if len(filled) == 1 and _is_title(filled[0]):
            return
        if len(filled) == 1:
            message = "this row has one cell; use the header's delimiter, or start a title with #"
            self.faults.append(Fault(line, cells.index(filled[0]) + 1, message))
            return

        named = {}
        cells += [""] * (len(self._header) - len(cells))
        for index, text in enumerate(cells):
            name = self._header[index] if index < len(self._header) else ""
            if name in COLUMNS:
                named[name] = Cell(index + 1, text)
            # pandas numbers its rows in a first column without a name.
            elif not name and text and index > 0 and not _is_comment(text):
                self.faults.append(Fault(line, index + 1, f"{text!r} is under no heading"))
        self.rows.append(Row(line, named))


def read_table(content: bytes) -> tuple[list[Row], list[Fault]]:
    """Skips blank, comment and title rows. A later header replaces an earlier one."""
    reader = _Reader(content)
    reader.read()
    return reader.rows, reader.faults
