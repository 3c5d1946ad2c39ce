"""The gradients of the block-sparse products, which are such products with the same layout."""

from typing import NamedTuple


class Gradient(NamedTuple):
    """The product of `dout` and the other operand that gives the gradient of one operand.

    `dout` takes the place of that operand: it is `a` for the gradient of `a`.
    """

    product: str
    transposes_other: bool
    """The other operand is dense, and its last two axes are swapped."""
    flips_sparse: bool
    """`transpose_sparse` is the opposite of the forward call's."""


PRODUCT_GRADIENTS = {
    ("sdd", "a"): Gradient("dsd", transposes_other=True, flips_sparse=False),
    ("sdd", "b"): Gradient("dds", transposes_other=True, flips_sparse=False),
    ("dsd", "a"): Gradient("sdd", transposes_other=True, flips_sparse=False),
    ("dsd", "b"): Gradient("dsd", transposes_other=False, flips_sparse=True),
    ("dds", "a"): Gradient("dds", transposes_other=False, flips_sparse=True),
    ("dds", "b"): Gradient("sdd", transposes_other=True, flips_sparse=False),
}
