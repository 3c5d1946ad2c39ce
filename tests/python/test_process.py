"""What only a fresh interpreter can show."""

import re
import subprocess
import sys
import textwrap

import pytest

import kops


def run(script):
    command = [sys.executable, "-W", "error:::kops", "-c", textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", kops.__version__)


def test_import_loads_only_the_standard_library():
    loaded = run("""
        import sys
        before = set(sys.modules)
        import kops
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
    """)
    swig_runtime = {name for name in loaded if name.startswith("swig_runtime_data")}
    assert set(loaded) - sys.stdlib_module_names - swig_runtime == {"kops"}


def test_sparse_is_imported_on_first_use_and_loads_no_framework_but_numpy():
    assert run("""
        import sys, kops
        print(kops.sparse.fixed(64, 16).num_blocks, hasattr(kops, "dense"))
        print(*{"torch", "jax", "cupy"} & set(sys.modules))
    """) == ["16", "False"]


def test_numpy_call_loads_no_other_framework():
    assert not run("""
        import sys, numpy, kops
        kops.softmax(numpy.ones(3))
        print(*{"torch", "jax", "cupy"} & set(sys.modules))
    """)


def test_gil_is_released_during_a_call():
    # With no forced switches, the main thread runs again only when the worker lets go of the GIL.
    assert run("""
        import sys, threading, numpy, kops
        a = numpy.ones((256, 256))
        out = kops.matmul(a, a)
        sys.setswitchinterval(1000)
        state = "working"

        def work():
            global state
            for _ in range(2000):
                if state == "working":
                    kops.matmul(a, a, out=out)
            state = "finished"

        threading.Thread(target=work).start()
        seen, state = state, "interrupted"
        print(seen)
    """) == ["working"]


def test_exit_while_a_daemon_thread_is_in_a_call():
    # The worker holds borrowed tensors and waits for the GIL, which it gets only during the exit.
    assert run("""
        import os, sys, threading, time, numpy, kops
        a = numpy.ones((64, 64)).view(type("Unclaimed", (numpy.ndarray,), {}))
        kops.matmul(a, a)
        sys.setswitchinterval(1000)

        class SlowExit:
            def __del__(self, sleep=time.sleep, write=os.write):
                sleep(0.2)
                write(1, b"ended")

        def work():
            while True:
                kops.matmul(a, a)

        sys.slow_exit = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            pass
    """) == ["ended"]


@pytest.mark.check
@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("order", ["kops, torch", "torch, kops"])
def test_import_before_or_after_torch(order):
    assert run(f"""
        import {order}
        a = torch.arange(4.0).reshape(2, 2)
        print(torch.equal(kops.matmul(a, a), a @ a))
    """) == ["True"]


@pytest.mark.check
@pytest.mark.usefixtures("torch")
def test_compiler_finds_the_operators_on_the_first_use_of_kops():
    assert run("""
        import kops, numpy, torch

        @torch.compile(fullgraph=True, backend="eager")
        def weights(x):
            return kops.softmax(kops.add(kops.matmul(x, x), 1), mask=[True, False, True, True])

        torch._dynamo.config.error_on_recompile = True
        weights(torch.ones(4, 4))
        print(*weights(torch.ones(4, 4))[0].mul(3).round().int().tolist())

        torch._dynamo.config.error_on_recompile = False
        outside = numpy.ones(3)
        mixed = torch.compile(lambda x: x + float(kops.matmul(outside, outside)), backend="eager")
        print(mixed(torch.ones(())).item())
    """) == ["1", "0", "1", "1", "4.0"]


@pytest.mark.check
@pytest.mark.usefixtures("jax")
def test_jax_result_stays_on_the_device_of_its_input():
    assert run("""
        import jax, kops
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        x = jax.device_put(jax.numpy.ones(3), jax.devices()[1])
        out = kops.add(x, x)
        print(out.device.id, out.committed, out.sum())
    """) == ["1", "True", "6.0"]


@pytest.mark.check
@pytest.mark.gpu
@pytest.mark.usefixtures("torch")
def test_import_before_torch_shares_the_gpu():
    assert run("""
        import kops, torch
        a = torch.eye(64, dtype=torch.float16, device="cuda") * 3
        print(torch.equal(kops.matmul(a, a), a @ a))
    """) == ["True"]
