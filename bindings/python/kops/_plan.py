"""The kops_layout inside a kops.sparse.Layout, for modules that must not import NumPy."""

from typing import TYPE_CHECKING

from kops._errors import InvalidError

if TYPE_CHECKING:
    from kops.sparse import Layout


def plan_of(layout: "Layout") -> object:
    """What the C module takes as a layout."""
    try:
        return layout._plan
    except AttributeError:
        raise InvalidError(
            f"layout: expected a kops.sparse.Layout, got {type(layout).__name__};"
            " make one with kops.sparse.Layout(blocks, block_size)"
        ) from None
