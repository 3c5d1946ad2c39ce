"""The time to load the library, whether that reaches for CUDA, and its stripped size."""

import argparse
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LIMIT_MS = 10
LIMIT_MB = 30
RUNS = 21

# Python has not loaded the C++ runtime, so that counts too.
LOAD = """
import ctypes, sys, time
start = time.perf_counter()
ctypes.CDLL(sys.argv[1])
print(time.perf_counter() - start)
"""


def load(library: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-S", "-c", LOAD, str(library)]
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def cuda_libraries_sought(library: Path) -> set[str]:
    """Any CUDA call asks the loader for the driver, whether or not there is one."""
    return set(re.findall(r"find library=(libcu\S+)", load(library, LD_DEBUG="libs").stderr))


def stripped_bytes(library: Path) -> int:
    with tempfile.NamedTemporaryFile() as copy:
        subprocess.run(["strip", "-o", copy.name, library], check=True)
        return Path(copy.name).stat().st_size


def library_of_package() -> Path | None:
    """In a wheel, or in the build directory that holds the package."""
    package = importlib.util.find_spec("kops")
    if package is None or package.origin is None:
        return None
    directory = Path(package.origin).parent
    places = (directory / "libkops.so.1", directory / "../../lib/libkops.so.1")
    return next((path for path in places if path.exists()), None)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", type=Path, help="by default the Python package's")
    return parser


def main() -> int:
    parser = make_parser()
    library = parser.parse_args().library or library_of_package()
    if library is None or not library.is_file():
        parser.error(f"expected the path of a libkops.so, got {library or 'none'}")
    library = library.resolve()

    sought = cuda_libraries_sought(library)  # This also brings the file into the page cache.
    milliseconds = 1e3 * statistics.median(float(load(library).stdout) for _ in range(RUNS))
    megabytes = stripped_bytes(library) / 1e6
    results = {
        f"loading        {milliseconds:.1f} ms, limit {LIMIT_MS}": milliseconds < LIMIT_MS,
        f"stripped size  {megabytes:.1f} MB, limit {LIMIT_MB}": megabytes < LIMIT_MB,
        f"CUDA at load   {', '.join(sorted(sought)) or 'none'}": not sought,
    }
    for line, passed in results.items():
        print(line if passed else f"{line}  FAILED")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
