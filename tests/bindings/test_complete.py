"""Python, Rust and Julia each have every function and option field of kops.h.

This reads the sources, and so needs no compiler. It reads the header apart from the generators, so
that a declaration which they skip is noticed too.
"""

import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@cache
def code(pattern):
    """The files' text, less comments and docstrings, in which a name counts for nothing."""
    paths = sorted(ROOT.glob(pattern))
    assert paths, pattern
    texts = []
    for path in paths:
        if path.suffix in (".py", ".jl"):
            comments = r'(?s:""".*?""")|(?m:(^|\s)#.*$)'
        else:
            comments = r"(?s:/\*.*?\*/)|//.*"
        texts.append(re.sub(comments, "", path.read_text()))
    return "\n".join(texts)


HEADER = code("include/kops/kops.h")
FUNCTIONS = re.findall(r"(?m)^KOPS_API [^(]*\b(kops_\w+)\(", HEADER)
STRUCTS = {
    name: [field for field in re.findall(r"(\w+);", body) if field != "struct_size"]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", HEADER, re.DOTALL)
}
OPTIONS = [name for name in STRUCTS if name.endswith("_opts") or name == "kops_exec"]
ENUM_VALUES = re.findall(r"(?m)^ +(KOPS_\w+) = ", HEADER)

PYTHON = "bindings/python/kops/**/*.py"
PYTHON_GLUE = "bindings/python/native/*"
RUST = "bindings/rust/kops/src/**/*.rs"
RUST_RAW = "bindings/rust/kops-sys/src/generated.rs"
JULIA = "bindings/julia/src/*.jl"
JULIA_RAW = "bindings/julia/src/generated.jl"

# What Python does in another way.
NOT_IN_PYTHON = {
    "kops_layout_describe",  # A Layout keeps its grid, which says all the same.
    "workspace",  # Python always uses the library's pool.
    "workspace_size",
}


def missing(names, pattern, text):
    return [name for name in names if not re.search(pattern.format(name), text)]


def enclosed(text, opening):
    """What stands between each match of `opening`, which ends in a bracket, and its partner."""
    bodies = []
    for match in re.finditer(opening, text):
        depth, end = 1, match.end()
        while depth:
            depth += (text[end] in "({") - (text[end] in ")}")
            end += 1
        bodies.append(text[match.end() - 1 : end])
    return "\n".join(bodies)


def test_the_header_is_read_in_full():
    assert len(FUNCTIONS) == len(re.findall(r"(?m)^KOPS_API", HEADER)) > 0
    assert len(STRUCTS) == len(re.findall(r"struct \w+ \{", HEADER)) > 0
    assert "layout" in STRUCTS["kops_attention_opts"]
    assert "KOPS_DRY_RUN" in ENUM_VALUES


@pytest.mark.parametrize(
    ("sources", "pattern"),
    [
        pytest.param(RUST_RAW, r"pub fn {}\(", id="rust-raw"),
        pytest.param(RUST, r"sys::{}\b", id="rust"),
        pytest.param(JULIA_RAW, r"function {}\(", id="julia-raw"),
        pytest.param(JULIA, r"Raw\.{}\b", id="julia"),
    ],
)
def test_functions(sources, pattern):
    assert missing(FUNCTIONS, pattern, code(sources)) == []


def test_python_functions():
    """SWIG wraps all that it is not told to ignore, and the rest must be called from C++."""
    glue = code(PYTHON_GLUE)
    ignored = re.findall(r"%ignore (\w+);", glue)
    wanted = [name for name in FUNCTIONS if name not in NOT_IN_PYTHON]
    assert missing([name for name in wanted if name in ignored], r"\b{}\(", glue) == []
    wrapped = [name for name in wanted if name not in ignored]
    assert missing(wrapped, r"_native(\.| import ){}\b", code(PYTHON)) == []


@pytest.mark.parametrize("struct", OPTIONS)
def test_python_fields(struct):
    glue = code(PYTHON_GLUE)
    if struct == "kops_exec":
        wanted = [field for field in STRUCTS[struct] if field not in NOT_IN_PYTHON]
        assert missing(wanted, r"\bexec_\.{}\b", glue) == []
    else:
        reader = enclosed(glue, rf"{struct}& opts\) \{{")
        assert missing(STRUCTS[struct], r"\bopts\.{}\b", reader) == []


@pytest.mark.parametrize("struct", OPTIONS)
def test_rust_fields(struct):
    declared = enclosed(code(RUST_RAW), rf"pub struct {struct} \{{")
    assert missing(STRUCTS[struct], r"pub {}:", declared) == []
    filled = enclosed(code(RUST), rf"(?<!-> )sys::{struct} \{{")
    assert missing(STRUCTS[struct], r"[{{,]\s*{}\s*[:,}}]", filled) == []


@pytest.mark.parametrize("struct", OPTIONS)
def test_julia_fields(struct):
    declared = re.search(rf"struct {struct}\n.*?\nend", code(JULIA_RAW), re.DOTALL)
    assert missing(STRUCTS[struct], r"\b{}::", declared[0]) == []
    filled = enclosed(code(JULIA), rf"Raw\.{struct}\(")
    assert missing(STRUCTS[struct], r"[;,]\s*(\w+\.)?{}\s*[=,)]", filled) == []


@pytest.mark.parametrize(
    ("sources", "pattern"),
    [pytest.param(RUST, r"sys::{}\b", id="rust"), pytest.param(JULIA, r"Raw\.{}\b", id="julia")],
)
def test_enum_values(sources, pattern):
    """An unknown status already counts as INTERNAL."""
    wanted = [name for name in ENUM_VALUES if name != "KOPS_ERR_INTERNAL"]
    assert missing(wanted, pattern, code(sources)) == []
