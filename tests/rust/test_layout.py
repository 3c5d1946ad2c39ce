"""rustc lays out each struct of kops-sys as the C compiler lays out the installed header's."""

import re
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "bindings/rust/kops-sys/src"
DECLARATIONS = (SOURCES / "generated.rs").read_text() + (SOURCES / "dlpack.rs").read_text()

C_PROGRAM = """
#include <kops/kops.h>
#include <stdio.h>
#define SHOW(label, value) printf("%s %zu\\n", label, (size_t)(value));
int main(void) { BODY }
"""
RUST_PROGRAM = """
use kops_sys::*;
use std::mem::{align_of, offset_of, size_of};
fn size_of_field<S, F>(_: fn(S) -> F) -> usize { size_of::<F>() }
fn main() { BODY }
"""


def facts():
    """Yields a label for each fact, with its expression in C and in Rust."""
    for name, body in re.findall(r"^pub struct (\w+) \{(.*?)^\}", DECLARATIONS, re.M | re.S):
        fields = re.findall(r"^ +pub (\w+):", body, re.M)
        if fields:  # else it is opaque
            yield f"size:{name}", f"sizeof({name})", f"size_of::<{name}>()"
            yield f"alignment:{name}", f"__alignof__({name})", f"align_of::<{name}>()"
        for field in fields:
            label, member = f"{name}.{field}", f"({name}, {field})"
            yield f"offset:{label}", f"offsetof{member}", f"offset_of!{member}"
            in_c, in_rust = f"(({name}*)0)->{field}", f"|it: {name}| it.{field}"
            yield f"size:{label}", f"sizeof({in_c})", f"size_of_field({in_rust})"
    for name in re.findall(r"^pub const (\w+):", DECLARATIONS, re.M):
        yield f"value:{name}", name, name


def test_structs_and_constants_match_c(run, run_c, tmp_path):
    c_body = "\n".join(f'SHOW("{label}", {value})' for label, value, _ in facts())
    rust_body = "\n".join(f'println!("{label} {{}}", {value});' for label, _, value in facts())
    (tmp_path / "facts.c").write_text(C_PROGRAM.replace("BODY", c_body))
    (tmp_path / "facts.rs").write_text(RUST_PROGRAM.replace("BODY", rust_body))

    run("rustc", "--edition=2021", "--crate-type=lib", "--crate-name=kops_sys", SOURCES / "lib.rs")
    run("rustc", "--edition=2021", "--extern=kops_sys=libkops_sys.rlib", "facts.rs")
    from_rust = run("./facts").splitlines()
    assert from_rust == run_c("facts.c").splitlines()
    assert {"size:DLTensor 48", "offset:kops_exec.flags 32"} <= set(from_rust)
