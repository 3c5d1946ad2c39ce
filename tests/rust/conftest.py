"""Builds programs outside the checkout, against the installation that KOPS_PREFIX names."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty directory, and returns what it printed."""
    libraries = Path(os.environ["KOPS_PREFIX"]) / "lib"
    found = {"PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries}

    def run_command(*command, **variables):
        environment = os.environ | found | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, text=True, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_command


@pytest.fixture
def run_c(run):
    """Compiles and runs a C99 program."""

    def run_source(source):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "kops"))
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        run("cc", *strict, source, *flags, "-o", "from_c")
        return run("./from_c")

    return run_source
