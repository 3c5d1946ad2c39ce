"""What the tests of installations share. KOPS_BUILD_DIR names a finished build."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CMAKE = os.environ.get("CMAKE", "cmake")
PRODUCT = "19 22 43 50"

PYTHON_PROGRAM = """
import kops, numpy
a = numpy.arange(1.0, 5.0).reshape(2, 2)
print(*kops.matmul(a, a + 4).astype(int).flat)
try:
    kops.matmul(a, numpy.ones((3, 3)))
except kops.InvalidError:  # The library threw and caught a C++ exception.
    print(next(line.split()[-1] for line in open("/proc/self/maps") if "libkops" in line))
"""


def attempt(*command, cwd=None, **variables):
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "KOPS_CUBLASLT", "CMAKE_ARGS")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return subprocess.run(
        command, cwd=cwd, env=environment | variables, text=True, capture_output=True, check=False
    )


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def refusal(*command, **options):
    """The error of a command that must fail, with CMake's line breaks undone."""
    done = attempt(*command, **options)
    assert done.returncode != 0, done.stdout
    return " ".join(done.stderr.split())


def build_dir():
    return Path(os.environ["KOPS_BUILD_DIR"]).resolve()


def build_setting(name):
    return re.search(rf"(?m)^{name}:\w+=(.*)", (build_dir() / "CMakeCache.txt").read_text())[1]


def needed_libraries(binary):
    """Their names without a version, but for the loader."""
    names = re.findall(r"NEEDED +(\S+?)\.so", run("objdump", "--private-headers", binary))
    return {name for name in names if not name.startswith("ld-linux")}


def new_python(directory, base=sys.executable):
    run(base, "-m", "venv", directory / "venv")
    return directory / "venv/bin/python"


def check_package(python, directory, launcher=()):
    """Uses the kops that was installed under `directory`, and returns its `kops info`."""
    product, library = run(*launcher, python, "-c", PYTHON_PROGRAM, cwd=directory).splitlines()
    assert product == PRODUCT
    assert Path(library).is_relative_to(directory)
    script = python.with_name("kops")
    command = (*launcher, python, script) if launcher else (script,)
    assert run(*command, "info", "--check", cwd=directory).endswith(" 0 failed")
    return json.loads(run(*command, "info", "--json", cwd=directory))
