"""The sides of a comparison: each framework with its own best functions, and kops."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import kops
from kops._command.bench.cases import Unfused
from kops._command.tensors import Memory, Tensor
from kops._frameworks import Array, Shape


@dataclass(frozen=True)
class Side:
    name: str
    version: str
    functions: Any
    """Has matmul, softmax, add and attention."""
    put: Callable[[Array], Array]
    get: Callable[[Array], Array]
    wait: Callable[[Array], object] = lambda result: None
    make_output: Callable[[Shape, str], Array] | None = None
    """For tensors that have no pool, whose allocation would take longer than the work."""


def _same(array: Array) -> Array:
    return array


def _numpy(numpy: Any, gpu: int | None) -> Side:
    if gpu is not None:
        raise RuntimeError("it runs only on the CPU")
    return Side("numpy", numpy.__version__, Unfused(numpy), _same, _same)


def _cupy(cupy: Any, gpu: int | None) -> Side:
    if gpu is None:
        raise RuntimeError("it runs only on a GPU")
    device = cupy.cuda.Device(gpu)
    device.use()
    functions, version = Unfused(cupy), cupy.__version__
    return Side(
        "cupy", version, functions, cupy.asarray, cupy.asnumpy, lambda _: device.synchronize()
    )


def _torch(torch: Any, gpu: int | None) -> Side:
    def attention(*inputs: Array) -> Array:
        heads_first = (each.transpose(1, 2) for each in inputs)
        return torch.nn.functional.scaled_dot_product_attention(*heads_first).transpose(1, 2)

    def wait(_: Array) -> None:
        if gpu is not None:
            torch.cuda.synchronize(gpu)

    put = partial(torch.tensor, device="cpu" if gpu is None else f"cuda:{gpu}")
    put([0.0])
    softmax = partial(torch.softmax, dim=-1)
    functions = SimpleNamespace(
        matmul=torch.matmul, softmax=softmax, add=torch.add, attention=attention
    )
    return Side("torch", torch.__version__, functions, put, lambda x: x.cpu().numpy(), wait)


def _jax(jax: Any, gpu: int | None) -> Side:
    put = partial(jax.device_put, device=jax.devices("cpu" if gpu is None else "gpu")[gpu or 0])
    method = "xla" if gpu is None else "cudnn"
    functions = SimpleNamespace(
        matmul=jax.jit(jax.numpy.matmul),
        softmax=jax.jit(jax.nn.softmax),
        add=jax.jit(jax.numpy.add),
        attention=jax.jit(partial(jax.nn.dot_product_attention, implementation=method)),
    )
    return Side("jax", jax.__version__, functions, put, jax.device_get, jax.block_until_ready)


_STARTERS = {"numpy": _numpy, "torch": _torch, "cupy": _cupy, "jax": _jax}


def summary(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def import_installed(names: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The modules, and why the other names have none."""
    modules, absent = {}, {}
    for name in _STARTERS:
        if name not in names:
            continue
        if importlib.util.find_spec(name) is None:
            absent[name] = "is not installed"
            continue
        try:
            modules[name] = importlib.import_module(name)
        except Exception as error:  # A broken install can raise anything.
            absent[name] = f"cannot be imported: {summary(error)}"
    return modules, absent


def start(modules: dict[str, Any], gpu: int | None, absent: dict[str, str]) -> list[Side]:
    """The peers that work on the device. The others are added to `absent`."""
    sides = []
    for name, module in modules.items():
        try:
            sides.append(_STARTERS[name](module, gpu))
        except Exception as error:
            absent[name] = f"cannot use this device: {summary(error)}"
    return sides


def kops_beside(peers: Sequence[Side], gpu: int | None) -> Side:
    """kops on the first peer's arrays, as its users call it, or else on tensors of our own."""
    lenders = [peer for peer in peers if peer.name != "jax"]  # There kops belongs inside jax.jit.
    if gpu is None and not lenders:
        lenders = [_numpy(importlib.import_module("numpy"), gpu)]
    if lenders:
        version = f"{kops.__version__} on {lenders[0].name} arrays"
        return replace(lenders[0], name="kops", version=version, functions=kops)

    memory = Memory(gpu)

    def put(values: Array) -> Tensor:
        tensor = memory.empty(values.shape, values.dtype.name)
        tensor.fill(values.ravel())
        return tensor

    version = f"{kops.__version__}, waiting after each call"
    return Side("kops", version, kops, put, Tensor.to_numpy, make_output=memory.empty)
