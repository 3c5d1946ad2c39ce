"""Checks the layers of docs/architecture.md, by reading the includes of each file under src/.

Usage: python scripts/check_layers.py SOURCE_DIRECTORY
"""

import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

# A back end is entered through these headers, which include nothing of a vendor's.
DOORS = ["cpu/device.hpp", "cuda/device.hpp", "cuda/survey.hpp"]

# What each folder may include besides its own files.
MAY_INCLUDE = {
    "core": [],
    "layout": ["core/*"],
    "tune": ["core/*"],
    "cpu": ["core/*"],
    "cuda": ["core/*"],
    "ops": ["core/*", "layout/*", "tune/*", *DOORS],
    "info": ["core/*", "layout/*", "tune/*", "ops/*", *DOORS],
    "api": ["core/*", "layout/*", "tune/*", "ops/*", "info/*", "cpu/thread_count.hpp"],
}

# The one folder that may include each vendor's headers.
VENDORS = {
    "cuda": re.compile(r"cu(?!chars?$)|nv|thrust/|mma\.h|cooperative_groups|(vector|driver)_types"),
    "cpu": re.compile(r"hwy/|\w*intrin\.h|arm_\w+\.h"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
OPERATION = re.compile(r"\w+Problem\b|\w+_problem\.hpp|\bkops_\w+_opts\b")


def include_fault(file: str, header: str, is_quoted: bool, root: Path) -> str | None:
    folder = file.partition("/")[0]
    if ".." in header or (is_quoted and not (root / header).is_file()):
        return "name a header by its path under src/"
    if not (root / header).is_file():
        for owner, pattern in VENDORS.items():
            if pattern.match(header) and (folder != owner or file in DOORS):
                return f"{header} belongs inside {owner}/, behind its doors"
        return None

    allowed = ["core/*", *DOORS] if file in DOORS else [f"{folder}/*", *MAY_INCLUDE[folder]]
    if any(fnmatch(header, pattern) for pattern in allowed):
        return None
    return f"{file} may include {', '.join(allowed)}, and not {header}"


def faults_in(file: str, root: Path) -> Iterator[str]:
    folder = file.partition("/")[0]
    if folder not in MAY_INCLUDE:
        yield f"{file}: it is in no layer; give its folder a row in MAY_INCLUDE"
        return
    if file.endswith((".cu", ".cuh")) and folder != "cuda":
        yield f"{file}: CUDA code belongs in cuda/"
    for number, line in enumerate((root / file).read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if include and (fault := include_fault(file, include[2], include[1] == '"', root)):
            yield f"{file}:{number}: {fault}"
        if folder == "tune" and (name := OPERATION.search(line)):
            yield f"{file}:{number}: tune/ knows no operation, but this names {name[0]}"


def main() -> None:
    root = Path(sys.argv[1])
    suffixes = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"}
    files = sorted(
        str(path.relative_to(root)) for path in root.rglob("*") if path.suffix in suffixes
    )
    if not files:
        sys.exit(f"{root} holds no source")
    if faults := [f"{root}/{fault}" for file in files for fault in faults_in(file, root)]:
        sys.exit("\n".join(faults))
    print(f"The layers hold in {len(files)} files")


if __name__ == "__main__":
    main()
