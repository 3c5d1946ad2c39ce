"""The wheel of `make wheel-manylinux`.

KOPS_WHEEL is the file, KOPS_WHEEL_CUDA its toolkit's version, if any, and KOPS_WHEEL_TOOLS the
conda environment that built it, which has Python 3.10 and glibc 2.28.
"""

import os
import platform
import re
import zipfile
from pathlib import Path

import pytest
from installed import check_package, needed_libraries, new_python, run

pytestmark = pytest.mark.release

BINARIES = ["kops/_native.abi3.so", "kops/libkops.so.1"]
POLICY = f"manylinux_2_28_{platform.machine()}"


@pytest.fixture(scope="module")
def wheel():
    return Path(os.environ["KOPS_WHEEL"]).resolve()


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory)
    return directory


def test_tags(wheel):
    assert wheel.name.endswith(f"-cp310-abi3-{POLICY}.whl")


def test_holds_two_binaries(unpacked):
    assert sorted(str(path.relative_to(unpacked)) for path in unpacked.rglob("*.so*")) == BINARIES


@pytest.mark.parametrize("binary", BINARIES)
def test_needs_only_an_old_c_library(unpacked, binary):
    allowed = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libkops"}
    assert needed_libraries(unpacked / binary) <= allowed
    headers = run("objdump", "--private-headers", unpacked / binary)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    assert set(re.findall(r"R(?:UN)?PATH +(\S+)", headers)) <= {"$ORIGIN"}


@pytest.mark.parametrize("binary", BINARIES)
def test_is_stripped_and_hides_its_cxx_library(unpacked, binary):
    assert ".symtab" not in run("readelf", "--sections", unpacked / binary)
    exports = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", unpacked / binary)
    assert exports
    assert not [x for x in exports.split() if not x.startswith(("kops_", "KOPS_", "PyInit_"))]


def test_carries_the_licenses_of_what_is_linked_in(unpacked):
    expected = {"LICENSE", "NOTICE", "GCC-RUNTIME-LIBRARY-EXCEPTION"}
    if os.environ["KOPS_WHEEL_CUDA"]:
        expected.add("NVIDIA-CUDA-EULA")
    assert {path.name for path in unpacked.glob("kops-*.dist-info/licenses/*")} == expected


def test_works_in_a_fresh_environment(wheel, tmp_path):
    python = new_python(tmp_path)
    run(python, "-m", "pip", "install", wheel)
    found = check_package(python, tmp_path)
    assert (found["cuda"]["toolkit"] or "") == os.environ["KOPS_WHEEL_CUDA"]


def test_works_on_glibc_2_28(wheel, tmp_path):
    tools = Path(os.environ["KOPS_WHEEL_TOOLS"])
    python = new_python(tmp_path, base=tools / "bin/python")
    run(python, "-m", "pip", "install", wheel)

    (loader,) = tools.glob("*/sysroot/lib64/ld-2.28.so")
    launcher = (loader, "--inhibit-cache", "--library-path", f"{loader.parent}:{tools / 'lib'}")
    version = run(*launcher, python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))")
    assert version == "glibc 2.28"
    check_package(python, tmp_path, launcher)
