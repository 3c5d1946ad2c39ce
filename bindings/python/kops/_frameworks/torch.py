"""PyTorch, whose tensors carry state that DLPack drops: a lazy sign, and autograd's."""

from typing import Any

import torch

from kops import _native
from kops._errors import InvalidError, UnsupportedError
from kops._frameworks.base import DLPACK_CUDA, Array, DType, Framework, Shape

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_WATCHERS = (
    torch._C._is_any_autocast_enabled,
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
)
# Where Inductor's generated code allocates: ordinary tensors, without the dispatcher's cost.
_ALLOCATORS = getattr(getattr(torch._C, "_dynamo", None), "guards", None)


def must_see(arrays: list[Array]) -> bool:
    """Whether a call on these has to go through PyTorch's dispatcher to mean what it should."""
    for is_watching in _WATCHERS:
        if is_watching():
            return True
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    records = torch.is_grad_enabled()
    for array in arrays:
        if isinstance(array, torch.Tensor) and (
            (records and array.requires_grad)
            or array.is_meta
            or type(array).__torch_dispatch__ is not _PLAIN_DISPATCH
        ):
            return True
    return False


class Torch(Framework):
    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.knows_stream = True
        if self.has_exchange_api:
            self._describe_to_native()
            _native.adopt_torch(self, example)

    def _describe_to_native(self) -> None:
        """Sets what native/torch.cpp reads, to ask the questions of must_see() and flags()."""
        self.plain_types = (torch.Tensor, torch.nn.Parameter)
        self.float_types = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
        self.modes = (*_WATCHERS, torch._C._get_deterministic_algorithms)
        self.forward_ad = torch.autograd.forward_ad
        self.is_grad_enabled = torch.is_grad_enabled
        self.is_neg = torch.Tensor.is_neg
        self.empty_on_cpu = getattr(_ALLOCATORS, "_empty_strided_cpu", None)
        self.empty_on_gpu = getattr(_ALLOCATORS, "_empty_strided_cuda", None)
        self.current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
        self.count_gpus = getattr(torch._C, "_cuda_getDeviceCount", torch.cuda.device_count)

    def namespace(self, like: Array) -> Any:
        return torch

    def empty(self, like: Array, shape: Shape, dtype: DType) -> Array:
        if shape and dtype is like.dtype:
            return like.new_empty(*shape)  # the form that torch parses fastest
        return like.new_empty(shape, dtype=dtype)

    def zeros(self, like: Array, shape: Shape, dtype: DType) -> Array:
        return like.new_zeros(shape, dtype=dtype)

    def to_numpy(self, array: Array) -> Array:
        return array.numpy(force=True)

    def as_index(self, like: Array, index: Array) -> Array:
        return torch.as_tensor(index, device=like.device)

    def draw_seed(self, like: Array) -> Array:
        # Drawn on the device, so nothing synchronises and each replay of a graph draws anew.
        return torch.randint(2**62, (1,), device=like.device)

    def flags(self) -> int:
        return _native.KOPS_DETERMINISTIC if torch.are_deterministic_algorithms_enabled() else 0

    def check_output(self, name: str, array: Array) -> None:
        if array.is_neg():
            raise InvalidError(
                f"{name}: expected a plain tensor, got a lazily negated view (is_neg);"
                " pass tensor.resolve_neg()"
            )

    def mark_written(self, array: Array) -> None:
        # Lets autograd notice when a tensor that it saved has been overwritten.
        torch.autograd.graph.increment_version(array)

    def stream(self, array: Array) -> int | None:
        if not array.is_cuda:
            return None
        if self.has_exchange_api:
            return _native.work_stream(array, DLPACK_CUDA, array.get_device())
        return int(torch.cuda.current_stream(array.device).cuda_stream)

    def resolve(self, array: Array) -> Array:
        # A lazy conjugate needs nothing: it changes only complex types, which the library refuses.
        return array.resolve_neg() if array.is_neg() else array

    def check_guest(self, array: Array) -> None:
        if array.requires_grad and torch.is_grad_enabled():
            raise UnsupportedError(
                "the tensor requires grad, but autograd follows only calls whose first array is a"
                " tensor; convert that one, or pass tensor.detach()"
            )

    def capsule(self, array: Array, stream: int | None) -> object:
        if not array.is_cuda:
            return super().capsule(array.detach(), None)
        with torch.cuda.device(array.device):  # __dlpack__ serves only the current device
            return super().capsule(array.detach(), stream)
