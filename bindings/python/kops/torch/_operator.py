"""Operator: one kernel and its gradient, offered to PyTorch by the cheapest route that works.

| The call                                      | Runs as                                        |
|-----------------------------------------------|------------------------------------------------|
| Plain tensors, eagerly                        | An autograd function straight over the kernel  |
| Traced, under a dispatch mode, or a subclass  | torch.ops.kops.<name>                          |
| Under torch.func                              | An autograd function with a rule for vmap      |

The dispatcher costs more than a small kernel, and torch.func refuses the gradient of an operator.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kops._errors import InvalidError, UnsupportedError
from kops._execution import current_options
from kops._frameworks.torch_state import has_storage, is_transformed, is_watched
from kops._plan import plan_of
from kops.torch import _options
from kops.torch._tensors import as_tensor

Arguments = Sequence[Any]
Gradients = tuple[Tensor | None, ...]

if not hasattr(torch.library, "register_vmap"):
    raise UnsupportedError(f"kops.torch: expected PyTorch 2.5 or later, got {torch.__version__}")

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_library = torch.library.Library("kops", "FRAGMENT")


class Operator:
    """Takes its arguments by position.

    Args:
        schema: As for torch.library. An argument `layout` is a string there, and a Layout
            everywhere else. A list of tensors must be the only argument, and is passed unpacked.
            The registered operator takes one more string, for kops.options.
        kernel: Computes the results, by the C module's shortcut where it has one.
        fake: Allocates them, with the same shapes, types and strides.
        save: As `setup_context` of an autograd function.
        backward: As that of an autograd function; it may leave out trailing Nones. It runs under
            the kops.options of the forward pass, on whichever thread.
    """

    def __init__(
        self,
        schema: str,
        kernel: Callable[..., Any],
        fake: Callable[..., Any],
        save: Callable[[Any, Arguments, Any], None] | None = None,
        backward: Callable[..., Gradients] | None = None,
    ) -> None:
        signature = schema.partition(") ->")[0]
        self._name, _, parameters = signature.partition("(")
        self._kernel, self._fake, self._save, self._backward = kernel, fake, save, backward
        schema = schema.replace(") ->", ", str options) ->")
        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self._registered = getattr(torch.ops.kops, self._name).default

        types, self._names = zip(*(each.split() for each in parameters.split(",")), strict=True)
        self._takes_list = types[0] == "Tensor[]"
        self._mutates = "!" in parameters
        self._layout_at = self._names.index("layout") if "layout" in self._names else None
        self._tensors_at = tuple(i for i, each in enumerate(types) if each.startswith("Tensor"))
        self._register()
        self._eager = self.autograd_function(kernel)
        self._transformable = self._transformable_function()

    def __call__(self, *args: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._dispatch(args)
        is_plain, requires_grad = True, False
        for index in self._tensor_positions(args):
            value = args[index]
            if value is None:
                continue
            if not isinstance(value, Tensor):
                value = as_tensor(self._name_at(index), value)
                args = (*args[:index], value, *args[index + 1 :])
            is_plain = is_plain and _is_plain(value)
            requires_grad = requires_grad or value.requires_grad
        if is_transformed():
            return self._transformable.apply(*args)
        if not is_plain or is_watched():
            return self._dispatch(args)
        if requires_grad and torch.is_grad_enabled():
            return self._eager.apply(*args)
        return self._kernel(*args)

    def autograd_function(self, kernel: Callable[..., Any]) -> Any:
        """An autograd function with this operator's gradient, for plain tensors."""

        # The form without setup_context, whose apply() does not inspect the signature each time.
        def forward(ctx: Any, *args: Any) -> Any:
            result = kernel(*args)
            self._prepare_backward(ctx, args, result)
            return result

        return self._function(forward=forward)

    def _transformable_function(self) -> Any:
        def forward(*args: Any) -> Any:
            return self._dispatch(args)

        def vmap(info: Any, axes: Arguments, *args: Any) -> Any:
            return self._each_entry(info.batch_size, axes, args)

        def jvp(ctx: Any, *tangents: Any) -> None:
            raise UnsupportedError(f"{self._name}: kops has no forward-mode derivatives")

        setup_context = self._prepare_backward
        return self._function(forward=forward, setup_context=setup_context, vmap=vmap, jvp=jvp)

    def _function(self, **methods: Callable[..., Any]) -> Any:
        name = "Kops" + self._name.title().replace("_", "")
        methods["backward"] = self._run_backward
        members = {key: staticmethod(method) for key, method in methods.items()}
        return type(name, (torch.autograd.Function,), members)

    def _prepare_backward(self, ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx.options, ctx.input_count = current_options(), len(inputs)
        if self._save is not None:
            self._save(ctx, inputs, output)

    def _run_backward(self, ctx: Any, *incoming: Tensor | None) -> Gradients:
        if self._backward is None:
            raise UnsupportedError(f"{self._name}: kops has no derivative of this gradient")
        options = _options.for_backward(ctx.options)
        gradients = _options.run_under(options, self._backward, ctx, *incoming)
        return (*gradients, *(None,) * (ctx.input_count - len(gradients)))

    def _each_entry(self, size: int, axes: Arguments, args: Arguments) -> tuple[Any, Any]:
        """The rule for vmap: one call for each entry of the mapped axis."""
        if size == 0:
            raise UnsupportedError(f"{self._name}: expected vmap over at least 1 entry, got 0")
        pairs = zip(args, axes, strict=True)
        columns = [[x] * size if axis is None else x.unbind(axis) for x, axis in pairs]
        results = [self(*entry) for entry in zip(*columns, strict=True)]
        if isinstance(results[0], Tensor):
            return torch.stack(results), 0
        stacked = tuple(torch.stack(parts) for parts in zip(*results, strict=True))
        return stacked, (0,) * len(stacked)

    def _tensor_positions(self, args: Arguments) -> Sequence[int]:
        return range(len(args)) if self._takes_list else self._tensors_at

    def _name_at(self, index: int) -> str:
        return str(self._names[0 if self._takes_list else index])

    def _dispatch(self, args: Arguments) -> Any:
        values = [list(args)] if self._takes_list else list(args)
        if self._layout_at is not None and values[self._layout_at] is not None:
            values[self._layout_at] = _layout_to_text(values[self._layout_at])
        return self._registered(*values, _options.in_force)

    def _unpacked(self, values: Arguments) -> Arguments:
        """The inverse of what _dispatch() does to the arguments, less the options."""
        args = list(values[0] if self._takes_list else values[:-1])
        if self._layout_at is not None and args[self._layout_at] is not None:
            args[self._layout_at] = _layout_from_text(args[self._layout_at])
        return args

    def _register(self) -> None:
        def kernel(*values: Any) -> Any:
            options = _options.from_text(values[-1])
            return _options.run_under(options, self._kernel, *self._unpacked(values))

        def fake(*values: Any) -> Any:
            args = self._unpacked(values)
            self._check_devices(args)
            return self._fake(*args)

        def setup_context(ctx: Any, inputs: Arguments, output: Any) -> None:
            self._prepare_backward(ctx, self._unpacked(inputs), output)
            ctx.options = _options.from_text(inputs[-1])

        def backward(ctx: Any, *incoming: Tensor | None) -> Any:
            gradients = self._run_backward(ctx, *incoming)
            return (list(gradients), None) if self._takes_list else (*gradients, None)

        def vmap(info: Any, axes: Arguments, *values: Any) -> Any:
            axes = axes[0] if self._takes_list else axes[:-1]
            return self._each_entry(info.batch_size, axes, self._unpacked(values))

        name = f"kops::{self._name}"
        _library.impl(self._name, kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(name, fake, lib=_library)
        if not self._mutates:
            torch.library.register_autograd(
                name, backward, setup_context=setup_context, lib=_library
            )
            torch.library.register_vmap(name, vmap, lib=_library)

    def _check_devices(self, args: Arguments) -> None:
        """One meta tensor selects the fake kernel, which would then return garbage for the rest."""
        for index in self._tensor_positions(args):
            if args[index] is not None and args[index].device != args[0].device:
                raise InvalidError(
                    f"{self._name_at(index)}: expected a tensor on {args[0].device} like"
                    f" {self._names[0]}, got one on {args[index].device}; move it with .to()"
                )


def runs_plainly(*tensors: Tensor) -> bool:
    """Whether nothing but autograd and autocast needs to see a call on these."""
    if torch.compiler.is_compiling() or is_transformed() or is_watched():
        return False
    return all(map(_is_plain, tensors))


def _is_plain(tensor: Tensor) -> bool:
    # A tensor that has outlived its torch.func transform looks plain, but has no storage.
    return type(tensor) in _PLAIN_TYPES and has_storage(tensor) and not tensor.is_meta


def _layout_to_text(layout: Any) -> str:
    if not hasattr(layout, "_text"):
        plan_of(layout)  # raises
    return str(layout._text)


@functools.lru_cache(maxsize=256)
def _layout_from_text(text: str) -> Any:
    """The text holds the whole grid, so a graph outlives its layout, and its process."""
    from kops.sparse._layout import from_text

    return from_text(text)
