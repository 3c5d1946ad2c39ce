"""Which cuBLASLt the library takes, among mocks that tell it their version. It needs no GPU."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from installed import ROOT, attempt, build_dir, build_setting, run

HEADER = ROOT / "src/cuda/matmul/cublaslt_library.hpp"
FUNCTIONS = re.findall(r"(?m)^  X\((\w+)\)", HEADER.read_text())
DESCRIBE = """
import ctypes, sys
sys.path.insert(0, sys.argv[1])
for library in sys.argv[2:]:
    ctypes.CDLL(library)
import kops
print(kops.describe_system().json)
"""
# Without a GPU in sight, no mock is asked to multiply.
BARE = {"CUDA_VISIBLE_DEVICES": "", "CUDA_HOME": "", "CUDA_PATH": "", "CONDA_PREFIX": ""}


def native(**variables):
    text = run(build_dir() / "bin/kops-info", "--json", **BARE | variables)
    return json.loads(text)


@pytest.fixture(scope="module", autouse=True)
def major():
    if build_setting("KOPS_CUDA") != "ON":
        pytest.skip("this build has no CUDA")
    return int(native(KOPS_CUBLASLT="none")["cuda"]["toolkit"].partition(".")[0])


@pytest.fixture
def mock(tmp_path, major):
    """mock(directory) writes a cuBLASLt there, and returns its path."""

    def write(directory, version=major, lacking=None):
        path = tmp_path / directory / f"libcublasLt.so.{major}"
        path.parent.mkdir(parents=True, exist_ok=True)
        number = version * 10000 + 7 * 100 + 42
        names = [name for name in FUNCTIONS if name != lacking]
        source = path.with_name("mock.c")
        source.write_text(
            "".join(f"long cublasLt{x}(void) {{ return {number}; }}\n" for x in names)
        )
        run("cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", source, "-o", path)
        return path

    return write


@pytest.fixture
def in_python(tmp_path):
    """in_python(*loaded) is the path that is found by a kops in the directory `site`."""
    shutil.copytree(build_dir() / "python/kops", tmp_path / "site/kops")

    def find(*loaded, **variables):
        command = (sys.executable, "-S", "-c", DESCRIBE, tmp_path / "site", *loaded)
        return Path(json.loads(run(*command, **BARE | variables))["cublaslt"]["path"])

    return find


def test_version_and_path_are_reported(mock, major):
    path = mock("lib")
    found = native(LD_LIBRARY_PATH=path.parent)["cublaslt"]
    assert found == {"version": f"{major}.7.42", "path": str(path), "gap": None}


def test_order_is_loaded_then_pip_then_toolkit(mock, in_python, major, tmp_path):
    loaded = mock("framework")
    module = tmp_path / "other/site-packages/framework/module.so"
    module.parent.mkdir(parents=True)
    run("cc", "-shared", "-x", "c", "/dev/null", "-o", module)
    order = [
        mock(f"site/nvidia/cu{major}/lib"),
        mock("site/nvidia/cublas/lib"),
        mock(f"target/nvidia/cu{major}/lib"),
        mock("other/site-packages/nvidia/cublas/lib"),
        mock("libraries"),
        mock("home/lib64"),
        mock("path/lib"),
        mock("conda/lib"),
    ]
    variables = {
        "PYTHONPATH": tmp_path / "target",
        "LD_LIBRARY_PATH": f"{tmp_path}/absent::{tmp_path}/libraries",
        "CUDA_HOME": tmp_path / "home",
        "CUDA_PATH": tmp_path / "path",
        "CONDA_PREFIX": tmp_path / "conda",
    }

    assert in_python(module, loaded, **variables) == loaded
    for path in order:
        assert in_python(module, **variables) == path
        path.unlink()


def test_bad_copies_do_not_hide_a_good_one(mock, in_python, major):
    loaded = mock("framework", lacking="Matmul")
    mock("site/nvidia/cublas/lib", version=major - 1)
    damaged = mock("damaged")
    damaged.write_text("no library")
    newer, good = mock("newer", version=major + 1), mock("good")
    path = ":".join(str(library.parent) for library in (damaged, newer, good))
    assert in_python(loaded, LD_LIBRARY_PATH=path) == good


def test_log_says_why_a_copy_was_passed_over(mock):
    path = mock("lib", lacking="MatmulAlgoInit")
    libraries = f"{path.parent}:{mock('good').parent}"
    done = attempt(build_dir() / "bin/kops-info", LD_LIBRARY_PATH=libraries, KOPS_LOG="1", **BARE)
    assert f"{path} lacks cublasLtMatmulAlgoInit" in done.stderr


def test_variable_overrides_the_search(mock, in_python):
    chosen = mock("chosen")
    assert in_python(mock("framework"), KOPS_CUBLASLT=chosen) == chosen


@pytest.mark.parametrize("fault", ["none", "absent", "older", "lacking"])
def test_variable_has_no_fallback(mock, major, fault):
    value, reason = {
        "none": ("none", 'KOPS_CUBLASLT is "none", so'),
        "absent": ("/absent/libcublasLt.so", "No such file"),
        "older": (mock("older", version=major - 1), f"is version {major - 1}, not {major}"),
        "lacking": (mock("lacking", lacking="GetVersion"), "lacks cublasLtGetVersion"),
    }[fault]
    found = native(KOPS_CUBLASLT=value, LD_LIBRARY_PATH=mock("good").parent)["cublaslt"]
    assert not found["path"]
    assert reason in found["gap"]["reason"]
    assert "unset it" in found["gap"]["remedy"]
