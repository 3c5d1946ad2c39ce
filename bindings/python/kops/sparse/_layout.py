"""Layout: a planned kops_layout, and the grid that it came from."""

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kops import _native
from kops._errors import check, from_status
from kops._frameworks import Array, Shape, framework_of
from kops.sparse import _picture
from kops.sparse._arguments import HostArray, read_device, read_integer, read_matrices


class Layout:
    """Which square blocks of a matrix exist. Plan it once, and use it on any device and thread.

    A layout is immutable. Two are equal when their grids and block sizes are. `print(layout)` draws
    it, and so does a notebook.

    Args:
        blocks: A grid of 0 and 1, as any array of bools or integers, or as nested lists:
            [rows, columns], which the heads share, or [H, rows, columns]. It is copied.
        block_size: 16, 32, 64 or 128.
    """

    __module__ = "kops.sparse"
    __slots__ = ("__weakref__", "_bits", "_block_size", "_count", "_plan", "_shape", "_text")

    def __init__(self, blocks: Array, block_size: int) -> None:
        self._block_size = read_integer("block_size", block_size)
        grid = read_matrices("blocks", blocks)
        self._plan = _make_plan(grid, self._block_size)
        self._shape: Shape = grid.shape
        kept = grid.astype(bool, copy=False)
        self._count = int(np.count_nonzero(kept))
        self._bits = np.packbits(kept).tobytes()
        # Stored, not computed on demand, so that Dynamo can read it as a constant.
        extents = "x".join(map(str, self._shape))
        self._text = f"{self._block_size} {extents} {base64.b64encode(self._bits).decode()}"

    @property
    def block_size(self) -> int:
        return self._block_size

    @property
    def shape(self) -> Shape:
        """The grid's shape."""
        return self._shape

    @property
    def num_blocks(self) -> int:
        """The number of ones in the grid."""
        return self._count

    @property
    def density(self) -> float:
        """The share of the grid that is kept."""
        return self._count / max(math.prod(self._shape), 1)

    @property
    def grid(self) -> HostArray:
        """A copy of the grid, as a NumPy array of bools."""
        return _unpack(self._bits, self._shape)

    def prepare(self, device: Any) -> None:
        """Copies the plan to a device now. Otherwise the first call there does, and waits for it.

        Args:
            device: An array on it, a device of PyTorch, JAX or CuPy, or a name such as "cuda:0".
        """
        check(_native.kops_layout_prepare(self._plan, read_device("device", device)))

    def _identity(self) -> tuple[bytes, Shape, int]:
        return self._bits, self._shape, self._block_size

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Callable[..., "Layout"], tuple[object, ...]]:
        return _restore, self._identity()

    # Copies of an immutable object may be the object, which saves planning it again.
    def __copy__(self) -> "Layout":
        return self

    def __deepcopy__(self, memo: object) -> "Layout":
        return self

    def __repr__(self) -> str:
        return f"<Layout {self._summary()}>"

    def __str__(self) -> str:
        return _picture.as_text(self.grid, f"Layout {self._summary()}")

    def _repr_svg_(self) -> str:
        return _picture.as_svg(self.grid, f"Layout {self._summary()}")

    def _summary(self) -> str:
        shape = " x ".join(map(str, self._shape))
        return f"{shape}, block size {self._block_size}, {self._count} kept ({self.density:.1%})"


def from_text(text: str) -> Layout:
    """The inverse of `layout._text`, which is how a layout enters a framework's graph."""
    block_size, extents, bits = text.split(" ")
    return _restore(base64.b64decode(bits), tuple(map(int, extents.split("x"))), int(block_size))


def _make_plan(grid: HostArray, block_size: int) -> object:
    capsule = framework_of("blocks", grid).capsule(grid, None)
    status, plan = _native.kops_layout_create(capsule, block_size)
    if status:
        error = from_status(status)
        # The message goes by the C function's name for the argument.
        raise type(error)(str(error).removeprefix("kops_layout_create: ").replace("grid", "blocks"))
    return plan


def _unpack(bits: bytes, shape: Shape) -> HostArray:
    cells = np.unpackbits(np.frombuffer(bits, np.uint8), count=math.prod(shape))
    return cells.view(bool).reshape(shape)


def _restore(bits: bytes, shape: Shape, block_size: int) -> Layout:
    """Pickles name this function, so it keeps its name and its arguments."""
    return Layout(_unpack(bits, shape), block_size)
