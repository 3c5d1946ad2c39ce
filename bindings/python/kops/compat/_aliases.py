"""Makes a package of kops importable under another project's name."""

import importlib
import importlib.machinery
import importlib.util
import sys
import warnings
from types import ModuleType


def install_as(package: str, alias: str) -> None:
    """Makes `alias` and its submodules resolve to `package` and its loaded submodules.

    The packages above `alias` are the real ones where those can be imported, and empty otherwise.
    """
    # First, so that a real parent that imports the package on its way up gets this one.
    for name, module in list(sys.modules.items()):
        if name == package or name.startswith(f"{package}."):
            sys.modules[alias + name.removeprefix(package)] = module
    _attach(alias, sys.modules[package])


def is_importable(name: str) -> bool:
    # find_spec raises for a loaded module that has no spec.
    return sys.modules.get(name) is not None or importlib.util.find_spec(name) is not None


def _attach(name: str, module: ModuleType) -> None:
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(_real_or_empty(parent), child, module)


def _real_or_empty(name: str) -> ModuleType:
    if parent := name.rpartition(".")[0]:
        _real_or_empty(parent)
    if is_importable(name):
        try:
            return importlib.import_module(name)
        except Exception as error:  # an old release may fail in any way on a new PyTorch
            message = f"{name} cannot be imported, so only kops's part of it will exist: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    spec = importlib.machinery.ModuleSpec(name, loader=None, is_package=True)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _attach(name, module)
    return module
