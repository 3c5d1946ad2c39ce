"""Writes the raw layer of Kops.jl from kops.h. `make bindings` runs it."""

import argparse
import difflib
import re
import sys
import textwrap
from pathlib import Path

from header import Alias, Constant, Declaration, Function, Opaque, Struct, read_declarations

PACKAGE = Path(__file__).resolve().parents[1]
OUTPUT = PACKAGE / "src" / "generated.jl"
INCLUDE_DIR = PACKAGE.parents[1] / "include"
WIDTH = 100

NUMBERS = {
    "char": "Cchar",
    "int": "Cint",
    "size_t": "Csize_t",
    "float": "Float32",
    "double": "Float64",
    **{f"int{bits}_t": f"Int{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": f"UInt{bits}" for bits in (8, 16, 32, 64)},
}


def julia_type(swig_type: str) -> str:
    bare = swig_type.replace("q(const).", "")
    if bare.startswith("p."):
        return f"Ptr{{{julia_type(bare.removeprefix('p.'))}}}"
    if bare == "void":
        return "Cvoid"
    if bare in NUMBERS:
        return NUMBERS[bare]
    if re.fullmatch(r"(kops_|DL)\w+", bare):
        return bare
    raise ValueError(f"no Julia type is known for SWIG's {swig_type!r}")


def parameter_type(swig_type: str) -> str:
    """Cstring refuses a string that a NUL would cut short."""
    return "Cstring" if swig_type == "p.q(const).char" else julia_type(swig_type)


def default_value(owner: str, field: str, field_type: str) -> str:
    """What the struct's KOPS_*_INIT macro gives."""
    if field == "struct_size":
        return f"sizeof({owner})"
    if field_type.startswith("Ptr{"):
        return "C_NULL"
    return "0" if field_type in (*NUMBERS.values(), "DLDeviceType") else f"{field_type}()"


def docstring(text: str, indent: str = "") -> str:
    if not text:
        return ""
    escaped = re.sub(r'([\\$"])', r"\\\1", text)
    line = f'{indent}"{escaped}"\n'
    if "\n" not in text and len(line) <= WIDTH:
        return line
    paragraphs = (textwrap.fill(part, WIDTH - len(indent)) for part in escaped.split("\n\n"))
    return textwrap.indent('"""\n' + "\n\n".join(paragraphs) + '\n"""\n', indent)


def call(opening: str, items: list[str], closing: str, indent: str = "") -> str:
    line = f"{indent}{opening}{', '.join(items)}{closing}\n"
    if len(line) <= WIDTH:
        return line
    inner = indent + "    "
    body = textwrap.fill(", ".join(items), WIDTH, initial_indent=inner, subsequent_indent=inner)
    return f"{indent}{opening}\n{body}\n{indent}{closing}\n"


def struct_source(struct: Struct) -> str:
    source = f"@kwdef struct {struct.name}\n"
    for field in struct.fields:
        field_type = julia_type(field.type)
        default = default_value(struct.name, field.name, field_type)
        source += docstring(field.doc, "    ") + f"    {field.name}::{field_type} = {default}\n"
    return source + "end\n"


def function_source(function: Function) -> str:
    names = [parameter.name for parameter in function.parameters]
    typed = [f"{item.name}::{parameter_type(item.type)}" for item in function.parameters]
    opening = f"return @ccall gc_safe=true $(address(:{function.name}))("
    return (
        call(f"function {function.name}(", names, ")")
        + call(opening, typed, f")::{julia_type(function.result)}", "    ")
        + "end\n"
    )


def source_of(item: Declaration) -> str:
    match item:
        case Constant():
            return f"const {item.name} = {item.value}\n"
        case Alias():
            return f"const {item.name} = {julia_type(item.type)}\n"
        case Opaque():
            return f"abstract type {item.name} end\n"
        case Struct():
            return struct_source(item)
        case Function():
            return function_source(item)


def module_source(declarations: list[Declaration]) -> str:
    source = "# Generated from kops.h by `make bindings`. Do not edit.\n"
    previous = None
    for item in declarations:
        if not (isinstance(item, Constant) and isinstance(previous, Constant)):
            source += "\n"
        source += docstring(item.doc) + source_of(item)
        previous = item
    return source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swig", default="swig", help="the SWIG program")
    parser.add_argument("--dlpack", type=Path, required=True, help="where dlpack/dlpack.h lies")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if stale")
    arguments = parser.parse_args()

    source = module_source(read_declarations(arguments.swig, [INCLUDE_DIR, arguments.dlpack]))
    committed = OUTPUT.read_text() if OUTPUT.exists() else ""
    if source == committed:
        return
    if arguments.check:
        lines = (text.splitlines(keepends=True) for text in (committed, source))
        sys.stderr.writelines(difflib.unified_diff(next(lines), next(lines), OUTPUT.name, "kops.h"))
        sys.exit(f"{OUTPUT} is stale: run `make bindings`")
    OUTPUT.write_text(source)


if __name__ == "__main__":
    main()
