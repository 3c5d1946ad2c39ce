"""The attention example prints the same in each language. Julia's has its own target."""

import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = Path("examples/attention")
EXPECTED = (ROOT / EXAMPLE / "expected.txt").read_text()


@pytest.fixture(autouse=True)
def _copy_sources(tmp_path):
    for directory in (EXAMPLE, "bindings/rust"):
        ignore = shutil.ignore_patterns("target")
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=ignore)


def test_c(run_c):
    assert run_c(EXAMPLE / "attention.c") == EXPECTED


def test_python(run):
    assert run(sys.executable, EXAMPLE / "attention.py") == EXPECTED


def test_rust(run):
    assert run("cargo", "run", "--offline", "--manifest-path", EXAMPLE / "Cargo.toml") == EXPECTED


def test_rust_without_the_library_says_what_to_do(run):
    command = ("cargo", "check", "--offline", "--manifest-path", EXAMPLE / "Cargo.toml")
    with pytest.raises(AssertionError, match=r"add DIR/lib/pkgconfig to PKG_CONFIG_PATH"):
        run(*command, PKG_CONFIG_PATH="", PKG_CONFIG_LIBDIR="nowhere")
