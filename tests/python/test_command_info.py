import json
import os
import subprocess
from pathlib import Path

import pytest

import kops
from command_line import kops_command

FLOATS = ("f16", "bf16", "f32", "f64")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def check_table(device):
    assert len(device["operations"]) == 15
    for operation, cells in device["operations"].items():
        assert len(cells) == 7
        for dtype, cell in cells.items():
            works = operation == "matmul" or dtype in FLOATS
            assert cell["status"] in (("ok", "slow") if works else ("unsupported",)), cell
            assert bool(cell["kernel"]) == works
            assert cell["status"] == "ok" or (cell["gap"]["reason"] and cell["gap"]["remedy"])


def test_self_test_covers_the_table_and_passes_without_a_gpu(private_cache):
    found = json.loads(kops_command("info", "--check", "--json", **NO_GPU).stdout)
    assert found["version"] == kops.__version__
    assert found["cache"] == {"directory": str(private_cache), "gap": None}
    assert list(found["devices"]) == ["cpu"]
    check_table(found["devices"]["cpu"])
    assert (found["self_test"], found["passes"], found["failures"]) == (True, 15 * 4 + 3, 0)
    assert found["cuda"]["gap"]["reason"]
    assert found["cuda"]["gap"]["remedy"]


def test_text_explains_each_gap():
    text = kops_command("info", **NO_GPU).stdout
    assert "cuda      no GPU\n          Why: " in text
    assert "[1]  Why: expected type f16, bf16, f32 or f64, got int8\n     Fix: convert" in text
    assert "Self-test" not in text


def test_check_fails_on_a_device_that_cannot_work():
    text = kops_command("info", "--check", status=1, KOPS_CPU_ISA="mmx", **NO_GPU).stdout
    assert "Why: KOPS_CPU_ISA: expected one of" in text
    assert text.endswith("0 passed, 1 failed\n")


def test_json_survives_any_cache_path(tmp_path):
    blocker = tmp_path / os.fsdecode(b'a "b"\\\t\xc3\xa9\xff\xed\xa0\x80')
    blocker.touch()
    done = kops_command("info", "--json", KOPS_CACHE_DIR=str(blocker / "cache"), **NO_GPU)
    cache = json.loads(done.stdout)["cache"]
    assert cache["directory"] == os.fsencode(blocker / "cache").decode(errors="replace")
    assert cache["gap"]["reason"].endswith("is no directory")


def test_cache_dir_is_what_was_set(tmp_path, private_cache):
    path = str(tmp_path / os.fsdecode(b"\xff"))
    kops.set_cache_dir(path)
    try:
        assert kops.cache_dir() == path
    finally:
        kops.set_cache_dir(private_cache)


def test_native_program_prints_the_same():
    # In a build directory, and in an unpacked `make pack`.
    root = Path(kops.__file__).parents[2]
    if not (root / "bin/kops-info").exists():
        pytest.skip("the wheel does not hold kops-info")
    path = f"{root / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    same = NO_GPU | {"KOPS_CUBLASLT": "none"}  # Only Python would find pip's.
    environment = os.environ | same | {"LD_LIBRARY_PATH": path}

    def native(*arguments):
        command = [root / "bin/kops-info", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    for option in ("--check", "--json"):
        done = native(option)
        assert (done.returncode, done.stdout) == (0, kops_command("info", option, **same).stdout)
    refused = native("--jsno")
    assert refused.returncode == 2
    assert '"--jsno"' in refused.stderr


@pytest.mark.gpu
def test_self_test_passes_on_the_gpu():
    found = json.loads(kops_command("info", "--check", "--json").stdout)
    gpu = found["devices"]["cuda:0"]
    check_table(gpu)
    assert found["cuda"]["driver"]
    assert found["cuda"]["gap"] is None
    assert gpu["memory_bytes"] > 2**30
    assert gpu["operations"]["attention"]["bf16"]["status"] == "ok"
    assert "f16 and bf16" in gpu["operations"]["attention"]["f64"]["gap"]["reason"]
