"""Every private name of PyTorch that kops uses, each with a stand-in for a version that lacks it.

A stand-in is the public form, which is slower. Where there is none, it gives the answer that sends
a call through PyTorch's dispatcher, which is always right. So a missing name costs only host time.
"""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad as _forward_ad


def _private(path: str, stand_in: Any) -> Any:
    try:
        return operator.attrgetter(path)(torch._C)
    except AttributeError:
        return stand_in


def _maybe() -> bool:
    return True


def _is_autocast_enabled() -> bool:
    return bool(torch.is_autocast_enabled() or torch.is_autocast_enabled("cpu"))


Question = Callable[[], Any]

is_autocast_on: Question = _private("_is_any_autocast_enabled", _is_autocast_enabled)
is_jit_tracing: Question = _private("_is_tracing", torch.jit.is_tracing)
has_dispatch_mode: Question = _private("_len_torch_dispatch_stack", _maybe)
has_func_transform: Question = _private("_are_functorch_transforms_active", _maybe)
is_deterministic: Question = _private(
    "_get_deterministic_algorithms", torch.are_deterministic_algorithms_enabled
)
has_storage: Callable[[Tensor], bool] = _private("_has_storage", lambda tensor: False)

current_gpu: Question = _private("_cuda_getDevice", torch.cuda.current_device)
count_gpus: Question = _private("_cuda_getDeviceCount", torch.cuda.device_count)
# Where Inductor's generated code allocates: ordinary tensors, without the dispatcher's cost.
empty_on_cpu = _private("_dynamo.guards._empty_strided_cpu", None)
empty_on_gpu = _private("_dynamo.guards._empty_strided_cuda", None)

# An object, since the C module reads the level from it on each call.
forward_ad: Any = (
    _forward_ad if hasattr(_forward_ad, "_current_level") else SimpleNamespace(_current_level=0)
)


def is_transformed() -> bool:
    """By torch.func. Forward-mode AD counts, so that a tangent is refused and never dropped."""
    return bool(forward_ad._current_level >= 0 or has_func_transform())


def is_watched() -> bool:
    """By something that has to see each operator."""
    return bool(has_dispatch_mode() or is_jit_tracing())
