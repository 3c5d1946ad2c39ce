import re
import subprocess
import sys

import pytest

from command_line import kops_command

QUICK = ("bench", "--quick")
NUMBER = r" +\d+\.\d"


def rows_timed(out, sides):
    return re.findall(rf"^(\w+) [\dx]+{NUMBER * sides} +(?:[\d.]+x|-)$", out, re.MULTILINE)


def bench_after(preparation, *arguments):
    program = f"import sys, kops, kops._command\n{preparation}\nsys.exit(kops._command.main())"
    command = [sys.executable, "-c", program, *QUICK, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


NO_FRAMEWORK = "sys.modules.update(torch=None, jax=None, cupy=None, matplotlib=None)"


@pytest.mark.parametrize(
    ("device", "sides"), [("cpu", 2), pytest.param("cuda", 1, marks=pytest.mark.gpu)]
)
def test_needs_only_the_wheel(device, sides):
    done = bench_after(NO_FRAMEWORK, "--device", device)
    assert done.returncode == 0, done.stdout + done.stderr
    assert rows_timed(done.stdout, sides) == ["matmul", "softmax", "add", "attention"]
    assert "torch is not installed" in done.stdout
    assert done.stdout.count(f"{'#' * 40} 100%") >= 4


def test_a_wrong_result_is_not_timed():
    fault = "kops.add = lambda x, y: x + 1.001 * y"
    done = bench_after(fault, "add", "--device", "cpu", "--peer", "numpy")
    assert done.returncode == 1
    assert re.search(rf"add 64x512 +FAILED{NUMBER} +-", done.stdout)
    assert "kops, add 64x512: wrong result" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["conv"], "expected one of matmul"),
        (["--plot", "results.csv"], "ends in .svg"),
        (["--plot", "results.svg"], "pip install matplotlib"),
        (["--peer", "torch", "--device", "cpu"], "torch is not installed"),
    ],
)
def test_refuses_before_it_times(arguments, cause):
    done = bench_after(NO_FRAMEWORK, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.check
def test_compares_with_the_frameworks_and_plots(tmp_path):
    pytest.importorskip("matplotlib")
    picture = tmp_path / "bench.svg"
    out = kops_command(*QUICK, "--device", "cpu", "--plot", picture, JAX_PLATFORMS="cpu").stdout
    assert re.search("microseconds +kops +numpy +torch +jax ", out)
    assert len(rows_timed(out, 4)) == 4
    assert "attention 1x64x2x64" in picture.read_text()


@pytest.mark.check
@pytest.mark.gpu
def test_compares_with_the_frameworks_on_the_gpu():
    out = kops_command(*QUICK, "matmul", "attention", "--device", "cuda").stdout
    assert re.search("microseconds +kops +torch +cupy +jax ", out), out
    assert "matmul" in rows_timed(out, 4), out
    # JAX's attention needs a cuDNN that suits it, which is no matter of kops.
    assert re.search(rf"^attention [\dx]+{NUMBER * 3} ", out, re.MULTILINE), out
