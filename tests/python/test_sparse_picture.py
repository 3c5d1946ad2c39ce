import base64
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest

from kops.sparse import Layout

SVG = "{http://www.w3.org/2000/svg}"


def picture(blocks):
    return str(Layout(blocks, 16)).splitlines()[1:]


def pixels(image):
    png = base64.b64decode(image.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
    width, height = struct.unpack_from(">II", png, png.index(b"IHDR") + 4)
    rows = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])
    return np.frombuffer(rows, np.uint8).reshape(height, 1 + width)[:, 1:]


def test_small_layout_shows_every_block():
    layout = Layout([[1, 0, 1], [0, 1, 0]], 32)
    assert repr(layout) == "<Layout 2 x 3, block size 32, 3 kept (50.0%)>"
    assert str(layout).splitlines() == [repr(layout)[1:-1], "██· ██", "· ██·"]


def test_few_heads_stand_side_by_side():
    assert picture([[[1, 0]], [[0, 1]]]) == ["head 0   head 1", "██·      · ██"]


def test_equal_heads_are_drawn_once():
    assert picture([[[1, 0]]] * 3) == ["██·", "(all 3 heads are alike)"]


def test_many_heads_are_averaged():
    heads = np.arange(6)[:, None, None] < np.array([0, 1, 3, 5, 6])
    assert picture(heads) == ["· ░░▒▒▓▓██", "(the mean of 6 heads)"]


def test_scaling_hides_neither_a_lone_block_nor_a_lone_hole():
    grid = np.zeros((10, 315), bool)
    grid[:, :20] = grid[7, 33] = grid[:, 310:] = True
    grid[4, 15] = False
    assert picture(grid) == ["██▓▓· ░░" + "· " * 27 + "██", "(a cell is 10 x 10 blocks)"]


def test_svg_shows_every_block_of_each_head():
    grid = np.random.default_rng(0).random((3, 20, 30)) < 0.5
    svg = ElementTree.fromstring(Layout(grid, 16)._repr_svg_())
    np.testing.assert_array_equal([pixels(image) > 0 for image in svg.iter(f"{SVG}image")], grid)
    assert [text.text for text in svg.iter(f"{SVG}text")][:3] == ["head 0", "head 1", "head 2"]


@pytest.mark.parametrize(
    "shape", [(0, 0), (1, 1), (1, 5000), (5000, 1), (1000, 1000), (4, 300, 300), (16, 256, 256)]
)
def test_any_layout_fits_a_screen(shape):
    layout = Layout(np.random.default_rng(0).random(shape) < 0.1, 16)
    lines = str(layout).splitlines()
    assert len(lines) <= 35
    assert max(map(len, lines)) <= 80
    svg = layout._repr_svg_()
    assert len(svg) < 50_000
    assert all(int(ElementTree.fromstring(svg).get(side)) < 640 for side in ("width", "height"))
