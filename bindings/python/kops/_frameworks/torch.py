"""PyTorch, whose tensors carry state that DLPack drops: a lazy sign, and autograd's."""

from typing import Any

import torch

from kops import _dlpack, _native
from kops._errors import InvalidError, UnsupportedError
from kops._frameworks import torch_state
from kops._frameworks.base import Array, DType, Framework, Shape

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def must_see(arrays: list[Array]) -> bool:
    """Whether a call on these has to go through PyTorch's dispatcher to mean what it should."""
    if torch_state.is_autocast_on() or torch_state.is_watched() or torch_state.is_transformed():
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


def draw_seed(like: Array) -> Array:
    """By the device's generator, which checkpointing restores and each replay of a graph advances.

    Nothing synchronises.
    """
    return torch.randint(2**62, (1,), device=like.device)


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
        self.modes = (
            torch_state.is_autocast_on,
            torch_state.has_dispatch_mode,
            torch_state.has_func_transform,
            torch_state.is_jit_tracing,
            torch_state.is_deterministic,
        )
        self.forward_ad = torch_state.forward_ad
        self.is_grad_enabled = torch.is_grad_enabled
        self.is_neg = torch.Tensor.is_neg
        self.empty_on_cpu, self.empty_on_gpu = torch_state.empty_on_cpu, torch_state.empty_on_gpu
        self.current_gpu, self.count_gpus = torch_state.current_gpu, torch_state.count_gpus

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
        return draw_seed(like)

    def flags(self) -> int:
        return _native.KOPS_DETERMINISTIC if torch_state.is_deterministic() else 0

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
            return _native.work_stream(array, _dlpack.CUDA, array.get_device())
        return int(torch.cuda.current_stream(array.device).cuda_stream)

    def resolve(self, array: Array) -> Array:
        # A lazy conjugate needs nothing: it changes only complex types, which the library refuses.
        if array.requires_grad:  # which __dlpack__ refuses
            array = array.detach()
        return array.resolve_neg() if array.is_neg() else array

    def check_guest(self, array: Array) -> None:
        if array.requires_grad and torch.is_grad_enabled():
            raise UnsupportedError(
                "the tensor requires grad, but autograd follows only calls whose first array is a"
                " tensor; convert that one, or pass tensor.detach()"
            )

    def capsule(self, array: Array, stream: int | None) -> object:
        if not array.is_cuda:
            return super().capsule(array, None)
        # __dlpack__ refuses the per-thread stream, which always waits for the legacy one.
        if stream == _dlpack.PER_THREAD_STREAM:
            stream = _dlpack.LEGACY_STREAM
        with torch.cuda.device(array.device):  # __dlpack__ serves only the current device
            return super().capsule(array, stream)
