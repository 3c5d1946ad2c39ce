"""Reads the declarations of kops.h, and those of dlpack.h that it needs, through SWIG's XML."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

INTERFACE = """
%module kops
#define KOPS_API
%include <dlpack/dlpack.h>
%include <kops/kops.h>
"""

# Named one by one, so that the output is the same for every version of DLPack from 1.2 on.
DLPACK_NAMES = {
    *("DLDeviceType", "kDLCPU", "kDLCUDA", "kDLCUDAHost", "kDLCUDAManaged"),
    *("kDLInt", "kDLUInt", "kDLFloat", "kDLBfloat", "kDLBool"),
    *("kDLFloat8_e4m3fn", "kDLFloat8_e5m2", "DLDevice", "DLDataType", "DLTensor"),
}


@dataclass(frozen=True)
class Variable:
    """A field or a parameter. Its type is in SWIG's notation, as in `p.q(const).DLTensor`."""

    name: str
    type: str
    doc: str = ""


@dataclass(frozen=True)
class Named:
    name: str
    doc: str


@dataclass(frozen=True)
class Constant(Named):
    value: int


@dataclass(frozen=True)
class Alias(Named):
    type: str


@dataclass(frozen=True)
class Opaque(Named):
    pass


@dataclass(frozen=True)
class Struct(Named):
    fields: list[Variable]


@dataclass(frozen=True)
class Function(Named):
    parameters: list[Variable]
    result: str


Declaration = Constant | Alias | Opaque | Struct | Function


def read_declarations(swig: str, include_dirs: Sequence[Path]) -> list[Declaration]:
    """In the headers' order, which defines each name before its use."""
    with tempfile.TemporaryDirectory() as directory:
        interface, tree = Path(directory, "kops.i"), Path(directory, "kops.xml")
        interface.write_text(INTERFACE)
        # Only a target language keeps the comments. Its wrapper, and the warnings, are of no use.
        command = [swig, "-python", "-doxygen", "-w451,560", "-xmlout", str(tree)]
        command += [f"-I{path}" for path in include_dirs]
        subprocess.run([*command, str(interface)], check=True)
        root = ElementTree.parse(tree).getroot()

    headers = {Path(_attribute(node, "name")).name: node for node in root.iter("include")}
    needed = [item for item in _declarations(headers["dlpack.h"]) if item.name in DLPACK_NAMES]
    return [*needed, *_declarations(headers["kops.h"])]


def _attribute(node: ElementTree.Element, name: str) -> str:
    found = node.find(f"attributelist/attribute[@name='{name}']")
    return "" if found is None else found.get("value", "")


def _doc(node: ElementTree.Element) -> str:
    text = _attribute(node, "doxygen")
    return "\n".join(re.sub(r"^\s*\* ?", "", line).strip() for line in text.splitlines()).strip()


def _variable(node: ElementTree.Element) -> Variable:
    type_name = _attribute(node, "decl") + _attribute(node, "type")
    return Variable(_attribute(node, "name"), type_name, _doc(node))


def _integer(text: str) -> int:
    return int(text.rstrip("UL"), 0)


def _function(node: ElementTree.Element) -> Function:
    parameters = [_variable(item) for item in node.findall("attributelist/parmlist/parm")]
    pointers = re.sub(r"^f\(.*?\)\.(?=(p\.|q\(const\)\.)*$)", "", _attribute(node, "decl"))
    return Function(
        _attribute(node, "name"),
        _doc(node),
        [parameter for parameter in parameters if parameter.type != "void"],
        pointers + _attribute(node, "type"),
    )


def _declarations(header: ElementTree.Element) -> Iterator[Declaration]:
    structs: set[str] = set()
    for node in header:
        name, kind = _attribute(node, "name"), _attribute(node, "kind")
        is_ours = name.lower().startswith("kops_")
        if node.tag == "constant" and is_ours:
            yield Constant(name, _doc(node), _integer(_attribute(node, "value")))
        elif node.tag == "enum":
            if not is_ours:  # kops.h has no fields of an enum's type, but DLDevice does.
                yield Alias(name, "", "int")
            for item in node.findall("enumitem"):
                value = _integer(_attribute(item, "enumvalue"))
                yield Constant(_attribute(item, "name"), _doc(item) if is_ours else "", value)
        elif node.tag == "class":
            structs.add(name)
            fields = [_variable(item) for item in node.findall("cdecl")]
            if is_ours:
                yield Struct(name, _doc(node), fields)
            else:
                yield Struct(name, "", [Variable(field.name, field.type) for field in fields])
        elif kind == "function":
            yield _function(node)
        elif kind == "typedef" and is_ours and name not in structs:
            target = _variable(node).type
            if target.startswith("struct "):
                yield Opaque(name, _doc(node))
            else:
                yield Alias(name, _doc(node), target)
