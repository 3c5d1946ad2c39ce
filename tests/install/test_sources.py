"""Installs from the sources: the sdist, a git URL, and with no network."""

import os
import re
import shutil
import sys
import tarfile

import pytest
from installed import CMAKE, ROOT, build_setting, check_package, new_python, refusal, run

MAKE_SDIST = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
HEADER_OPTIONS = {
    "KOPS_DLPACK_INCLUDE_DIR": "kops_dlpack_DIRECTORY",
    "KOPS_HIGHWAY_INCLUDE_DIR": "kops_highway_DIRECTORY",
}


def given(*options):
    """Sets these options to the headers that the finished build used."""
    return [f"-D{option}={build_setting(HEADER_OPTIONS[option])}" for option in options]


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-c", MAKE_SDIST, directory, cwd=ROOT)
    (archive,) = directory.iterdir()
    return archive


@pytest.fixture
def git_url(sdist, tmp_path):
    """A repository of the sdist's files, so uncommitted changes count, and one build tests both."""
    repository = tmp_path / "repository"
    repository.mkdir()
    run("tar", "-xf", sdist, "--strip-components=1", "--exclude=PKG-INFO", cwd=repository)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message=Import")
    return f"git+{repository.as_uri()}"


def test_sdist_holds_what_git_does(sdist):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    expected = {name for name in listed.splitlines() if (ROOT / name).exists()}
    with tarfile.open(sdist) as archive:
        assert {name.partition("/")[2] for name in archive.getnames()} == expected | {"PKG-INFO"}


def test_changelog_and_easyconfig_are_of_this_version(sdist):
    version = re.fullmatch(r"kops-(.+)\.tar\.gz", sdist.name)[1]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    (easyconfig,) = ROOT.glob(f"packaging/kops-{version}-*.eb")
    assert f"\nversion = '{version}'\n" in easyconfig.read_text()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.release)])
def test_pip_installs_from_a_git_url(git_url, tmp_path, device):
    options = ["-DFETCHCONTENT_FULLY_DISCONNECTED=ON"]  # GitHub is out of reach.
    if device == "cpu":
        options.append("-DKOPS_CUDA=OFF")
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        options += given(*HEADER_OPTIONS)

    python = new_python(tmp_path)
    run(python, "-m", "pip", "install", git_url, CMAKE_ARGS=" ".join(options))
    found = check_package(python, tmp_path / "venv")
    assert bool(found["cuda"]["toolkit"]) == (device == "cuda")
    (record,) = tmp_path.glob("venv/lib/*/site-packages/kops-*.dist-info")
    assert "Tag: cp310-abi3-" in (record / "WHEEL").read_text()
    assert {file.name for file in (record / "licenses").iterdir()} == {"LICENSE", "NOTICE"}


@pytest.mark.release
def test_sdist_installs_with_no_network(sdist, tmp_path):
    python = new_python(tmp_path)
    wheels = tmp_path / "wheels"
    packages = ("scikit-build-core", "swig", "cmake", "ninja", "numpy")
    run(python, "-m", "pip", "download", "--dest", wheels, *packages)

    options = ["-DKOPS_CUDA=OFF", "-DKOPS_OFFLINE=ON", *given(*HEADER_OPTIONS)]
    no_network = ("unshare", "--net", "--map-root-user")
    install = (python, "-m", "pip", "install", "--no-index", "--find-links", wheels, sdist)
    run(*no_network, *install, CMAKE_ARGS=" ".join(options))
    check_package(python, tmp_path / "venv")


def test_offline_build_names_what_is_missing_and_downloads_nothing(tmp_path):
    conda = tmp_path / "bin/micromamba"
    conda.parent.mkdir()
    conda.write_text(f"#!/bin/sh\ntouch {tmp_path}/called\n")
    conda.chmod(0o755)
    path = f"{conda.parent}:{os.environ['PATH']}"

    configure = [
        CMAKE,
        "-S",
        ROOT,
        "-B",
        tmp_path / "build",
        "-DKOPS_CUDA=OFF",
        "-DKOPS_OFFLINE=ON",
    ]
    # Hides the headers that are installed here.
    configure += [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    for option in HEADER_OPTIONS:
        assert f"KOPS_OFFLINE is ON. Set {option}" in refusal(*configure, PATH=path)
        configure += given(option)
    run(*configure, PATH=path)
    assert not (tmp_path / "called").exists()
