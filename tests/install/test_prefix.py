"""Uses an installed prefix that has been moved, from outside the checkout."""

import shlex
import shutil
from pathlib import Path

import pytest
from installed import (
    CMAKE,
    PRODUCT,
    ROOT,
    build_dir,
    build_setting,
    needed_libraries,
    refusal,
    run,
)

CONSUMER = Path(__file__).parent / "consumer"
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def pkg_config(prefix, *arguments):
    return run("pkg-config", *arguments, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")


def compile_consumer(prefix, program, *arguments):
    flags = shlex.split(pkg_config(prefix, "--cflags", "--libs", *arguments))
    run("cc", *STRICT_C, CONSUMER / "main.c", *flags, "-o", program)
    return program


def configure(prefix, build, *options):
    return CMAKE, "-S", CONSUMER, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *options


def without(prefix, pattern, directory):
    return shutil.copytree(prefix, directory / "part", ignore=shutil.ignore_patterns(pattern))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("install")
    for component in ("runtime", "development"):
        run(CMAKE, "--install", build_dir(), "--component", component, "--prefix", root / "first")
    return (root / "first").rename(root / "moved here")


@pytest.fixture
def without_toolkit(prefix, tmp_path):
    """The prefix on a machine whose only toolkit is of another major version."""
    if build_setting("KOPS_CUDA") != "ON":
        pytest.skip("this build has no CUDA")
    other = tmp_path / "cuda-11"
    (other / "lib").mkdir(parents=True)
    for name in ("libcudart_static.a", "libcudart.so.11"):
        (other / "lib" / name).touch()

    copy = shutil.copytree(prefix, tmp_path / "copy")
    config = copy / "lib/cmake/kops/kops-config.cmake"
    text = config.read_text()
    toolkit_libraries = pkg_config(prefix, "--variable=cudalibdir", "kops")
    for place in (toolkit_libraries, "$ENV{CUDA_HOME}", "$ENV{CUDA_PATH}", "/usr/local/cuda"):
        assert place in text
        text = text.replace(place, str(other))
    config.write_text(text)
    return copy


def test_c99_program_builds_through_pkg_config(prefix, tmp_path):
    program = compile_consumer(prefix, tmp_path / "consumer", "kops")
    assert "libkops" in needed_libraries(program)
    output = run(program, LD_LIBRARY_PATH=prefix / "lib")
    assert output == f"{pkg_config(prefix, '--modversion', 'kops')}: {PRODUCT}"


def test_kops_static_links_the_archive_beside_the_shared_library(prefix, tmp_path):
    program = compile_consumer(prefix, tmp_path / "consumer", "kops-static")
    assert "libkops" not in needed_libraries(program)
    assert run(program).endswith(PRODUCT)


def test_pkg_config_static_lists_all_that_the_archive_needs(prefix, tmp_path):
    prefix = without(prefix, "libkops.so*", tmp_path)
    program = compile_consumer(prefix, tmp_path / "consumer", "--static", "kops")
    assert run(program).endswith(PRODUCT)


@pytest.mark.parametrize("target", ["kops", "kops_static"])
def test_c_project_finds_the_cmake_package(prefix, tmp_path, target):
    run(*configure(prefix, tmp_path, f"-DTARGET={target}"))
    run(CMAKE, "--build", tmp_path)
    assert run(tmp_path / "consumer").endswith(PRODUCT)
    assert ("libkops" in needed_libraries(tmp_path / "consumer")) == (target == "kops")


def test_only_the_static_library_needs_the_toolkit(prefix, without_toolkit, tmp_path):
    build = tmp_path / "build"
    run(*configure(without_toolkit, build))
    run(CMAKE, "--build", build)
    assert run(build / "consumer").endswith(PRODUCT)

    static = configure(without_toolkit, build, "-DTARGET=kops_static", "-DCOMPONENT=static")
    assert "set CUDAToolkit_ROOT" in refusal(*static)
    toolkit = Path(pkg_config(prefix, "--variable=cudalibdir", "kops")).parent
    run(*static, f"-DCUDAToolkit_ROOT={toolkit}")
    run(CMAKE, "--build", build)
    assert run(build / "consumer").endswith(PRODUCT)


def test_a_missing_component_is_named(prefix, tmp_path):
    command = configure(without(prefix, "libkops.a", tmp_path), tmp_path / "build")
    run(*command)
    assert "libkops.a is not installed" in refusal(*command, "-DCOMPONENT=static")
    assert "shared and static, not statik" in refusal(*command, "-DCOMPONENT=statik")


def test_kops_info_finds_its_library(prefix):
    assert run(prefix / "bin/kops-info", "--check").endswith(" 0 failed")


def test_nothing_refers_to_the_checkout_or_the_build(prefix):
    files = [*prefix.glob("lib/cmake/kops/*"), *prefix.glob("lib/pkgconfig/*")]
    texts = [file.read_text() for file in files]
    texts += [run("readelf", "--dynamic", prefix / x) for x in ("lib/libkops.so", "bin/kops-info")]
    assert not [place for place in (ROOT, build_dir()) for text in texts if f"{place}/" in text]


def test_a_packagers_dlpack_is_not_overwritten(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["kops"]


def test_library_needs_only_the_c_and_cxx_runtimes(prefix):
    needed = needed_libraries(prefix / "lib/libkops.so")
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s"}
