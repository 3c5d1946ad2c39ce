"""The layer check of `make lint` must catch each kind of violation."""

import shutil
import subprocess
import sys

from release import ROOT

# A file, a line to add to it, and what the check must say.
VIOLATIONS = [
    ("core/error.hpp", '#include "tune/store.hpp"', "and not tune/store.hpp"),
    ("core/error.hpp", "#include <tune/store.hpp>", "and not tune/store.hpp"),
    ("core/error.hpp", '#include "core/../tune/store.hpp"', "by its path under src/"),
    ("cpu/device.cpp", '#include "ops/call.hpp"', "and not ops/call.hpp"),
    ("ops/call.cpp", '#include "cuda/kernels.hpp"', "and not cuda/kernels.hpp"),
    ("ops/call.cpp", "#include <cuda_runtime_api.h>", "belongs inside cuda/"),
    ("ops/call.cpp", "#include <hwy/highway.h>", "belongs inside cpu/"),
    ("ops/fused.cu", "", "CUDA code belongs in cuda/"),
    ("cuda/device.hpp", "#include <cuda.h>", "behind its doors"),
    ("cuda/device.hpp", '#include "cuda/kernels.hpp"', "and not cuda/kernels.hpp"),
    ("tune/policy.cpp", '#include "core/matmul_problem.hpp"', "knows no operation"),
    ("tune/policy.cpp", "void tune(const MatmulProblem&);", "knows no operation"),
    ("stray.cpp", "", "in no layer"),
]


def check(sources):
    command = [sys.executable, ROOT / "scripts/check_layers.py", sources]
    return subprocess.run(command, text=True, capture_output=True, check=False)


def test_every_violation_is_reported_and_nothing_else(tmp_path):
    sources = shutil.copytree(ROOT / "src", tmp_path / "src")
    assert check(sources).returncode == 0
    for file, line, _ in VIOLATIONS:
        with (sources / file).open("a") as source:
            print(line, file=source)

    done = check(sources)
    assert done.returncode == 1
    reports = done.stderr.splitlines()
    expected = sorted(VIOLATIONS, key=lambda violation: violation[0])
    for report, (file, _, words) in zip(reports, expected, strict=True):
        assert report.startswith(f"{sources / file}:")
        assert words in report
