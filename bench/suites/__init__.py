"""One module for each suite. It defines `cases(device, dtype)`, and `DTYPE`, its type on a GPU."""

import importlib
import pkgutil

import torch

from bench.case import Case


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def needs_cpu(name: str) -> bool:
    return name.startswith("cpu_")


def load(name: str, device: str, dtype: torch.dtype | None) -> list[Case]:
    """The suite's cases for `device`, in `dtype` or else the suite's usual type."""
    suite = importlib.import_module(f"{__name__}.{name}")
    # torch's 16-bit kernels are so slow on many CPUs that beating them would say nothing.
    usual_dtype = torch.float32 if device == "cpu" else suite.DTYPE
    return list(suite.cases(device, dtype or usual_dtype))
