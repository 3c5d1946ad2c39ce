"""Describes the ABI that a kops.h declares, and compares two descriptions with abidiff.

libabigail reads debug information, and only that of types which an exported symbol leads to. No
function of kops takes an enum, so the library itself would not show them. A probe is compiled
instead, which has one variable for each function and each enum of the header.
"""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

OPAQUE_DLPACK = Path(__file__).parent / "opaque"


class NoDebugInformationError(Exception):
    """abidiff would see no types, and so would pass any change."""


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def functions_of(header):
    return re.findall(r"^KOPS_API [^(]*?(kops_\w+)\(", header, re.MULTILINE)


def macros_of(header):
    """Each public macro's name, with its value if that is a number."""
    found = re.findall(r"^#define (KOPS_\w+)(?: (\d+)$)?", header, re.MULTILINE)
    return {name: int(value) if value else None for name, value in found}


def describe(header, scratch, debug_flag="-g"):
    """The ABI of a header's text, as libabigail's XML."""
    lines = [header]
    lines += [f"__typeof__({name})* function_{name};" for name in functions_of(header)]
    lines += [f"enum {name} enum_{name};" for name in re.findall(r"^enum (\w+)", header, re.M)]
    (scratch / "probe.c").write_text("\n".join(lines))
    # Freestanding, the integer types are the compiler's, whichever C library is installed.
    flags = [debug_flag, "-ffreestanding", "-shared", "-nostdlib", f"-I{OPAQUE_DLPACK}"]
    run("gcc", "-std=c99", *flags, "probe.c", "-o", "probe.so", cwd=scratch)
    portable = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-architecture"]
    return run("abidw", *portable, "probe.so", cwd=scratch).stdout


def differences(old, new, scratch, allow_additions=True):
    """abidiff's report of what a program built for `old` would miss in `new`. Empty if nothing."""
    trees = {"old.xml": _parse(old), "new.xml": _parse(new)}
    # Renames count as harmless to abidiff, but they break a program's source.
    options = ["--harmless", "--no-default-suppression"]
    if allow_additions:
        _drop_additions(*trees.values())
        options.append("--no-added-syms")
    for name, tree in trees.items():
        ElementTree.ElementTree(tree).write(scratch / name)
    done = subprocess.run(
        ["abidiff", *options, *trees], cwd=scratch, text=True, capture_output=True, check=False
    )
    return "" if done.returncode == 0 else f"{done.stdout}{done.stderr}status {done.returncode}"


def _parse(description):
    tree = ElementTree.fromstring(description)
    if tree.find(".//data-member") is None or tree.find(".//enumerator") is None:
        raise NoDebugInformationError("the description of the ABI has no structs or no enums")
    return tree


def _drop_additions(old, new):
    """Removes new constants, and the new last fields of structs that begin with their size.

    A suppression rule would not do: it hides every other change to a struct that has also grown.
    """
    constants = {constant.get("name") for constant in old.iter("enumerator")}
    for enum in new.iter("enum-decl"):
        for constant in enum.findall("enumerator"):
            if constant.get("name") not in constants:
                enum.remove(constant)

    for before in old.iterfind(".//var-decl[@name='struct_size']/../.."):
        size = before.get("size-in-bits")
        for after in new.iterfind(f".//class-decl[@name='{before.get('name')}']"):
            for field in after.findall("data-member"):
                if int(field.get("layout-offset-in-bits")) >= int(size):
                    after.remove(field)
                    after.set("size-in-bits", size)
