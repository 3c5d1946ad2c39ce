"""What a release promises to keep. Run this file to store the baseline of the present one.

KOPS_BUILD_DIR names a finished build.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import abi
from abi import run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HEADER = ROOT / "include/kops/kops.h"
BASELINES = sorted(path for path in HERE.glob("[0-9]*.[0-9]*") if path.is_dir())
KERNEL_DEFINITION = re.compile(r'const Kernel<(\w+)>\s+(k\w+)\s*[{=][^";]*"(\w+)"')


def build_directory():
    return Path(os.environ["KOPS_BUILD_DIR"]).resolve()


def exports():
    """The library's SONAME, and each symbol that it defines, with its version."""
    library = build_directory() / "lib/libkops.so"
    soname = re.search(r"SONAME +(\S+)", run("objdump", "--private-headers", library).stdout)[1]
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).stdout
    return [soname, *sorted(symbols.split())]


def kernels():
    """Each row of the kernel tables, as "device problem name". The sources serve without a GPU."""
    rows = []
    for device in ("cpu", "cuda"):
        sources = [path.read_text() for path in ROOT.glob(f"src/{device}/**/*.c*")]
        listed = set(
            re.findall(r"Problem, (k\w+)\);", (ROOT / f"src/{device}/kernels.cpp").read_text())
        )
        for source in sources:
            aliases = dict(re.findall(r"using (\w+) = (\w+);", source))
            for problem, row, name in KERNEL_DEFINITION.findall(source):
                if row in listed:
                    rows.append(f"{device} {aliases.get(problem, problem)} {name}")
    return sorted(rows)


class Client:
    """A baseline's client.c, compiled against the given kops.h and linked with today's library."""

    def __init__(self, baseline, include, scratch):
        build = build_directory()
        settings = (build / "CMakeCache.txt").read_text()
        dlpack = re.search(r"^kops_dlpack_DIRECTORY:\w+=(.*)", settings, re.MULTILINE)[1]
        self.program = scratch / "client"
        self.machine = scratch / "reference_machine.so"
        flags = ["-Wall", "-Werror", f"-I{include}", "-isystem", dlpack]
        libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lkops", "-lm"]
        run("cc", *flags, baseline / "client.c", *libraries, "-o", self.program)
        run("cc", "-shared", "-fPIC", HERE / "reference_machine.c", "-ldl", "-o", self.machine)

    def use_everything(self, cache):
        run(self.program, "everything", env={"KOPS_CACHE_DIR": cache})

    def on_reference_machine(self, cache, policy):
        """Where each call's kernel came from, and the exact keys of the calls."""
        done = run(
            self.program,
            env={
                "LD_PRELOAD": self.machine,
                "REFERENCE_CPUINFO": HERE / "reference_cpuinfo.txt",
                "KOPS_CPU_ISA": "baseline",
                "KOPS_CACHE_DIR": cache,
                "KOPS_TUNE": policy,
                "KOPS_LOG": "1",
            },
        )
        keys = re.findall(r"^kops: (?!tuned )(.* on .*) -> ", done.stderr, re.MULTILINE)
        return done.stdout.splitlines(), sorted(set(keys))


def store(baseline, scratch):
    """Writes all of a baseline but its client, which is source code."""
    for folder in ("cache", "include"):
        shutil.rmtree(baseline / folder, ignore_errors=True)
    shutil.copytree(HEADER.parent, baseline / "include/kops")
    (baseline / "abi.xml").write_text(abi.describe(HEADER.read_text(), scratch))

    client = Client(baseline, baseline / "include", scratch)
    client.on_reference_machine(baseline / "cache", "on")
    choices, keys = client.on_reference_machine(baseline / "cache", "cached")
    lists = {"exports": exports(), "kernels": kernels(), "keys": keys, "choices": choices}
    for name, lines in lists.items():
        (baseline / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))


def main():
    macros = abi.macros_of(HEADER.read_text())
    baseline = HERE / f"{macros['KOPS_VERSION_MAJOR']}.{macros['KOPS_VERSION_MINOR']}"
    if not (baseline / "client.c").exists():
        sys.exit(f"Write {baseline / 'client.c'} first, with calls of all that this release adds.")
    if (baseline / "abi.xml").exists() and "--replace" not in sys.argv:
        sys.exit(f"{baseline} is stored. If it was never released, pass REPLACE=1 to make.")
    with tempfile.TemporaryDirectory() as scratch:
        store(baseline, Path(scratch))
    print(f"Stored {baseline}")


if __name__ == "__main__":
    main()
