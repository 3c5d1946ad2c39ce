import json
import os
import subprocess

import pytest

import kops


@pytest.fixture(autouse=True)
def _skip_without_gpu(request):
    wants_gpu = request.node.get_closest_marker("gpu")
    if wants_gpu and "cuda:0" not in json.loads(kops.describe_system().json)["devices"]:
        is_required = os.environ.get("KOPS_TEST_REQUIRE_GPU") == "1"
        (pytest.fail if is_required else pytest.skip)("no CUDA device")


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty directory, with a cache of its own, and returns its output."""
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(":") if path]
    private = {"KOPS_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ":".join(paths)}

    def run_command(*command, **variables):
        environment = os.environ | private | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, text=True, capture_output=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_command
