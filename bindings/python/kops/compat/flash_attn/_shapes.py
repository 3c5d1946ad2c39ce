"""Checks of rank. kops takes more forms than each function here, so it would miss a wrong one."""

from torch import Tensor

from kops._errors import InvalidError


def check_axes(axes: str, **tensors: Tensor) -> None:
    """`axes` names them, as in "B, S, 3, H, D". A number must match."""
    names = axes.split(", ")
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise InvalidError(f"{name}: expected a torch.Tensor, got {type(tensor).__name__}")
        sizes = zip(names, tensor.shape, strict=False)
        is_wrong = any(axis.isdigit() and int(axis) != size for axis, size in sizes)
        if tensor.ndim != len(names) or is_wrong:
            raise InvalidError(f"{name}: expected the shape [{axes}], got {list(tensor.shape)}")


def unbound(name: str, stacked: Tensor, axes: str) -> tuple[Tensor, ...]:
    """The tensors that are stacked ahead of the heads."""
    check_axes(axes, **{name: stacked})
    return tuple(stacked.unbind(-3))
