"""Hugging Face Transformers on kops. Importing this adds `attn_implementation="kops"`.

    import kops.transformers

    model = AutoModelForCausalLM.from_pretrained(name, attn_implementation="kops")

It registers two functions: make_mask() runs once in a forward pass, and attention() in each layer.
"""

import inspect

import transformers

from kops.transformers._attention import attention
from kops.transformers._mask import make_mask

__all__ = ["NAME", "attention", "make_mask"]

NAME = "kops"

if "q_offset" not in inspect.signature(transformers.masking_utils.sdpa_mask).parameters:
    raise ImportError(
        f"kops.transformers needs the mask interface of a newer transformers than"
        f" {transformers.__version__}; install 5.17 or later"
    )

transformers.AttentionInterface.register(NAME, attention)
# Without this, transformers would hand attention() no mask at all, and padding would be lost.
transformers.AttentionMaskInterface.register(NAME, make_mask)
