"""`flash_attn.layers`."""

from kops.compat.flash_attn.layers import rotary

__all__ = ["rotary"]
