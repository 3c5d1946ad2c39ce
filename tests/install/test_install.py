"""Uses kops as installed, from outside the checkout.

KOPS_BUILD_DIR names a finished build, and KOPS_WHEEL_DIR a directory with one wheel.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"
CMAKE = os.environ.get("CMAKE", "cmake")
PRODUCT = "19 22 43 50"


def run(*command, cwd=None, **variables):
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, text=True, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def pkg_config(prefix, *options):
    return run("pkg-config", *options, "kops", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    root = tmp_path_factory.mktemp("install")
    build = os.environ["KOPS_BUILD_DIR"]
    for component in ("runtime", "development"):
        run(CMAKE, "--install", build, "--component", component, "--prefix", root / "first")
    return (root / "first").rename(root / "moved")


def test_c99_program_builds_through_pkg_config(prefix, tmp_path):
    flags = shlex.split(pkg_config(prefix, "--cflags", "--libs"))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run("cc", *strict, CONSUMER / "main.c", *flags, "-o", tmp_path / "consumer")
    output = run(tmp_path / "consumer", LD_LIBRARY_PATH=prefix / "lib")
    assert output == f"{pkg_config(prefix, '--modversion')}: {PRODUCT}"


def test_cmake_project_finds_the_package(prefix, tmp_path):
    run(CMAKE, "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path)
    assert run(tmp_path / "consumer").endswith(PRODUCT)


def test_kops_info_finds_its_library(prefix):
    assert run(prefix / "bin/kops-info", "--check").endswith(" 0 failed")


def test_nothing_refers_to_the_checkout_or_the_build(prefix):
    places = [Path(__file__).resolve().parents[2], Path(os.environ["KOPS_BUILD_DIR"]).resolve()]
    texts = [file.read_text() for file in prefix.glob("lib/cmake/kops/*")]
    texts.append((prefix / "lib/pkgconfig/kops.pc").read_text())
    texts.append(run("readelf", "--dynamic", prefix / "lib/libkops.so"))
    assert not [place for place in places for text in texts if f"{place}/" in text]


def test_a_packagers_dlpack_is_not_overwritten(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["kops"]


def test_library_needs_only_the_c_and_cxx_runtimes(prefix):
    lines = run("objdump", "--private-headers", prefix / "lib/libkops.so").splitlines()
    needed = {line.split()[1].partition(".so")[0] for line in lines if "NEEDED" in line}
    runtimes = {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s"}
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-linux")} <= runtimes


def test_wheel_works_in_a_fresh_environment(tmp_path):
    (wheel,) = Path(os.environ["KOPS_WHEEL_DIR"]).resolve().glob("kops-*.whl")
    assert "-abi3-" in wheel.name
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", wheel, "numpy")

    program = """
import kops, numpy
a = numpy.arange(1.0, 5.0).reshape(2, 2)
print(*kops.matmul(a, a + 4).astype(int).flat)
print(next(line.split()[-1] for line in open("/proc/self/maps") if "libkops" in line))
"""
    product, library = run(python, "-c", program, cwd=tmp_path).splitlines()
    assert product == PRODUCT
    assert Path(library).is_relative_to(tmp_path)
    assert run(python.with_name("kops"), "info", "--check", cwd=tmp_path).endswith(" 0 failed")
