"""The version 2 interface of `flash_attn`, with its signatures and meanings, on CUDA and the CPU.

Import from here, or call install() and leave the imports as they are.
"""

from kops.compat._aliases import install_as
from kops.compat.flash_attn import bert_padding, flash_attn_interface, layers
from kops.compat.flash_attn.flash_attn_interface import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)

# Of the interface, not of kops: callers compare it to learn which arguments they may pass.
__version__ = "2.8.3"

__all__ = [
    "bert_padding",
    "flash_attn_func",
    "flash_attn_interface",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "install",
    "layers",
]


def install() -> None:
    """Makes `flash_attn` and its submodules resolve to this package, installed or not."""
    install_as(__name__, "flash_attn")
