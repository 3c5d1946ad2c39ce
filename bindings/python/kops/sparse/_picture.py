"""Draws a grid of blocks, as text and as SVG, in a space that does not grow with the grid."""

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

from kops.sparse._arguments import HostArray
from kops.sparse._tiles import reduce_tiles

_MOST_PANELS = 4

# Two characters make a cell about square.
_TEXT_SHADES = ("· ", "░░", "▒▒", "▓▓", "██")
_TEXT_CELLS = 32
_TEXT_GAP = "   "

_SVG_SHADES = 16
_SVG_CELLS = 256
_SVG_PIXELS = 512
_SVG_LARGEST_CELL = 24
_SVG_MARGIN = 12
_SVG_LINE = 20
_SVG_CHARACTER = 7.3  # of 12-pixel monospace
_EMPTY_COLOUR, _PALEST_COLOUR, _FULL_COLOUR = (240, 242, 245), (198, 216, 238), (16, 66, 140)


class _Picture(NamedTuple):
    panels: HostArray
    """[panels, rows, columns]: a shade for each cell. 0 is for empty cells alone, and the last
    shade for full ones."""
    labels: list[str]
    """One for each panel, or none."""
    notes: list[str]


def _shrink(grid: HostArray, cells: int, shades: int) -> _Picture:
    """Fits the grid's heads side by side into `cells` a side, or their mean if they are many."""
    heads = grid if grid.ndim == 3 else grid[None]
    count, rows, columns = heads.shape
    labels, notes = [], []
    if count > 1 and all(np.array_equal(head, heads[0]) for head in heads[1:]):
        heads = heads[:1]
        notes.append(f"all {count} heads are alike")
    elif count > _MOST_PANELS:
        notes.append(f"the mean of {count} heads")
    elif count > 1:
        labels = [f"head {head}" for head in range(count)]

    across = cells // max(len(labels), 1)
    step = max(-(-rows // cells), -(-columns // across))
    if step > 1:
        notes.append(f"a cell is {step} x {step} blocks")
    kept = reduce_tiles(np.add, heads, step, np.int64)
    area = np.outer(*(np.diff([*range(0, extent, step), extent]) for extent in (rows, columns)))
    if not labels:
        kept, area = kept.sum(axis=0, keepdims=True), area * len(heads)
    partly = -(-kept * (shades - 2) // area)
    return _Picture(np.where(kept == area, shades - 1, partly).astype(np.uint8), labels, notes)


def as_text(grid: HostArray, title: str) -> str:
    if grid.size == 0:
        return title
    panels, labels, notes = _shrink(grid, _TEXT_CELLS, len(_TEXT_SHADES))
    table = [
        ["".join(_TEXT_SHADES[shade] for shade in cells) for cells in row]
        for row in panels.swapaxes(0, 1)
    ]
    if labels:
        table.insert(0, labels)
    width = max(map(len, table[0] + table[-1]))
    lines = [_TEXT_GAP.join(part.ljust(width) for part in row).rstrip() for row in table]
    return "\n".join([title, *lines, *_caption(notes)])


def as_svg(grid: HostArray, title: str) -> str:
    if grid.size == 0:
        return _svg_document([], [title], 0, 0)
    panels, labels, notes = _shrink(grid, _SVG_CELLS, _SVG_SHADES)
    count, rows, columns = panels.shape
    zoom = min(_SVG_PIXELS // max(rows, count * columns), _SVG_LARGEST_CELL)
    width, height = columns * zoom, rows * zoom
    pitch = max([width, *map(_svg_text_width, labels)]) + _SVG_MARGIN
    top = _SVG_MARGIN + (_SVG_LINE if labels else 0)

    elements = [
        _svg_text(label, _SVG_MARGIN + index * pitch, _SVG_MARGIN)
        for index, label in enumerate(labels)
    ]
    # A bitmap, because a shape for each block would take a hundred times the bytes.
    elements += [
        f'<image x="{_SVG_MARGIN + index * pitch}" y="{top}" width="{width}" height="{height}"'
        ' image-rendering="optimizeSpeed" style="image-rendering:pixelated"'
        f' xlink:href="data:image/png;base64,{base64.b64encode(_png(panel)).decode()}"/>'
        for index, panel in enumerate(panels)
    ]
    return _svg_document(elements, [title, *_caption(notes)], count * pitch, top + height)


def _caption(notes: list[str]) -> list[str]:
    return [f"({'; '.join(notes)})"] if notes else []


def _svg_text(text: str, left: int, top: int) -> str:
    return f'<text x="{left}" y="{top + _SVG_LINE * 2 // 3}">{text}</text>'


def _svg_text_width(text: str) -> int:
    return round(len(text) * _SVG_CHARACTER)


def _svg_document(elements: list[str], caption: list[str], right: int, bottom: int) -> str:
    """Puts the caption below the elements, on white so that it shows in a dark notebook too."""
    top = bottom + _SVG_MARGIN // 2
    lines = [_svg_text(text, _SVG_MARGIN, top + at * _SVG_LINE) for at, text in enumerate(caption)]
    width = max(right, *(_svg_text_width(text) + _SVG_MARGIN for text in caption)) + _SVG_MARGIN
    height = top + len(caption) * _SVG_LINE + _SVG_MARGIN // 2
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
        f' width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="monospace" font-size="12">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(elements + lines)}</svg>'
    )


def _png(shades: HostArray) -> bytes:
    """An 8-bit image with a palette."""
    rows, columns = shades.shape
    ramp = np.linspace(_PALEST_COLOUR, _FULL_COLOUR, _SVG_SHADES - 1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", columns, rows, 8, 3, 0, 0, 0),
        b"PLTE": np.vstack([_EMPTY_COLOUR, ramp]).astype(np.uint8).tobytes(),
        # Each row opens with the number of its filter, and 0 is none.
        b"IDAT": zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
