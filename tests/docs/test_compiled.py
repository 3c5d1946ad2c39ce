"""The C and Rust samples build against the installation that KOPS_PREFIX names, and run."""

import functools
import os
import re
import shlex

import pytest

from cases import case
from samples import ROOT, runnable

C_PROGRAM = """
#include <kops/kops.h>
#include <stdio.h>
int main(void) {
BODY
}
"""
RUST_PROGRAM = """
fn main() -> kops::Result<()> {
BODY
Ok(())
}
"""
MANIFEST = f"""
[package]
name = "sample"
edition = "2024"

[dependencies]
kops = {{ path = "{ROOT}/bindings/rust/kops" }}

[workspace]
"""


@pytest.fixture
def run(run):
    libraries = f"{os.environ['KOPS_PREFIX']}/lib"
    return functools.partial(
        run, PKG_CONFIG_PATH=f"{libraries}/pkgconfig", LD_LIBRARY_PATH=libraries
    )


def program(sample, template):
    return sample.code if " main(" in sample.code else template.replace("BODY", sample.code)


@pytest.mark.parametrize("sample", [case(each, each) for each in runnable("c")])
def test_c(run, tmp_path, sample):
    (tmp_path / "sample.c").write_text(program(sample, C_PROGRAM))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "kops"))
    run("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "sample.c", *flags, "-o", "sample")
    printed = run("./sample").splitlines()
    expected = re.findall(r"\bprintf\(.*; /\* (.*) \*/", sample.code)
    assert [line for line in expected if line not in printed] == []


@pytest.mark.parametrize("sample", [case(each, each) for each in runnable("rust")])
def test_rust(run, tmp_path, tmp_path_factory, sample):
    (tmp_path / "Cargo.toml").write_text(MANIFEST)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(program(sample, RUST_PROGRAM))
    shared = tmp_path_factory.getbasetemp() / "cargo"
    run("cargo", "run", "--offline", CARGO_TARGET_DIR=str(shared))
