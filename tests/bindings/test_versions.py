"""The Rust crates and Kops.jl carry the version of kops.h."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADER = (ROOT / "include/kops/kops.h").read_text()
VERSION = ".".join(re.findall(r"#define KOPS_VERSION_\w+ (\d+)", HEADER))


def manifest(path):
    return (ROOT / "bindings" / path).read_text()


@pytest.mark.parametrize("path", ["rust/Cargo.toml", "julia/Project.toml"])
def test_a_package_has_the_version_of_the_header(path):
    assert re.findall(r'(?m)^version = "(.*)"', manifest(path)) == [VERSION]


def test_the_safe_crate_takes_no_later_minor_version_of_the_raw_one():
    """That may have more fields, and then the safe crate's struct literals do not compile."""
    wanted = re.findall(r'(?m)^kops-sys = .*version = "(.*)"', manifest("rust/kops/Cargo.toml"))
    assert wanted == [f"~{VERSION}"]
