"""Lists what the Python package and the `kops` command promise. Run it for a release's listing."""

import argparse
import ast
import importlib
import inspect
from pathlib import Path

import kops
from kops._command import make_parser

COMMAND = "the kops command"
OPERATORS = "torch.ops.kops"


def module_names():
    """By their files, which imports no framework."""
    root = Path(kops.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return sorted(name for name in names if "._" not in name)


def lines_of(section):
    if section == COMMAND:
        return list(_command_lines("kops", make_parser()))
    if section == OPERATORS:
        return list(_operator_lines())
    module = importlib.import_module(section)
    return [line for name in module.__all__ for line in _lines(name, getattr(module, name))]


def read_listing(path):
    sections = {}
    for line in filter(None, path.read_text().splitlines()):
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        else:
            lines.append(line)
    return sections


def is_kept(old, lines):
    """Whether one of `lines` is `old`, or takes every call that it does with the same meaning."""
    name, is_callable, _ = old.partition("(")
    if not is_callable:
        return old in lines
    return any(line.startswith(f"{name}(") and _extends(line, old) for line in lines)


def _parameters(line):
    """Each one's name, place if it has one, whether it can be named, and default if it has one."""
    given = ast.parse(f"def f({line.partition('(')[2]}: ...").body[0].args
    placed = given.posonlyargs + given.args
    defaults = [None] * (len(placed) - len(given.defaults)) + given.defaults + given.kw_defaults
    found = {
        (each.arg, place if each in placed else None, each not in given.posonlyargs, _text(default))
        for place, (each, default) in enumerate(
            zip(placed + given.kwonlyargs, defaults, strict=True)
        )
    }
    stars = {"*": given.vararg, "**": given.kwarg}
    return found | {(star, None, False, "nothing") for star in stars if stars[star]}


def _text(default):
    return None if default is None else ast.unparse(default)


def _extends(new, old):
    now, before = _parameters(new), _parameters(old)
    return before <= now and all(default is not None for *_, default in now - before)


class _Opaque:
    def __repr__(self):
        return "..."


def _signature(function):
    """Without annotations. A default that is no literal stands as `...`."""

    def bare(parameter):
        default = parameter.default
        is_literal = isinstance(default, bool | int | float | str | tuple | list | None)
        shown = default if is_literal or default is parameter.empty else _Opaque()
        return parameter.replace(annotation=parameter.empty, default=shown)

    return str(inspect.Signature(map(bare, inspect.signature(function).parameters.values())))


def _lines(name, value):
    if inspect.isclass(value):
        return list(_class_lines(name, value))
    return [name + _signature(value) if inspect.isfunction(value) else name]


def _class_lines(name, kind):
    yield name
    members = set()
    for base in kind.__mro__:
        is_ours = base.__module__.partition(".")[0] == "kops"
        if is_ours:
            members |= vars(base).keys() | inspect.get_annotations(base).keys()
        is_public = "._" not in base.__module__ if is_ours else issubclass(base, Exception)
        if is_public and base is not kind:
            yield f"{name} derives from {base.__name__}"
    if issubclass(kind, tuple):
        yield f"{name} is a tuple of {', '.join(kind._fields)}"
    for member in sorted(members):
        if member in ("__init__", "__call__") or not member.startswith("_"):
            yield from _lines(f"{name}.{member}", getattr(kind, member, None))


def _command_lines(words, parser):
    yield words
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _command_lines(f"{words} {name}", inner)
        elif not action.option_strings:
            yield f"{words} {action.metavar}"
        elif action.dest != "help":
            values = [""] if action.nargs == 0 else action.choices or ["VALUE"]
            for flag in action.option_strings:
                yield from (f"{words} {flag} {value}".rstrip() for value in values)


def _operator_lines():
    """A saved export names these."""
    import torch

    importlib.import_module("kops.torch")
    for full_name in sorted(torch._C._dispatch_get_all_op_names()):
        namespace, _, name = full_name.partition("::")
        if namespace == "kops":
            arguments = (
                f"{each.name}={each.default_value!r}" if each.has_default_value() else each.name
                for each in getattr(torch.ops.kops, name).default._schema.arguments
            )
            yield f"{name}({', '.join(arguments)})"


if __name__ == "__main__":
    sections = [*module_names(), OPERATORS, COMMAND]
    print(*("\n".join([f"[{each}]", *lines_of(each)]) for each in sections), sep="\n\n")
