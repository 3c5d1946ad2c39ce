"""Hugging Face Transformers on kops. Importing this adds `attn_implementation="kops"`.

    import kops.transformers

    model = AutoModelForCausalLM.from_pretrained(name, attn_implementation="kops")

It registers two functions: make_mask() runs once in a forward pass, and attention() in each layer.
"""

import inspect

import transformers

# Ahead of the imports below, which would fail obscurely on an old version.
_sdpa_mask = getattr(getattr(transformers, "masking_utils", None), "sdpa_mask", None)
if _sdpa_mask is None or "q_offset" not in inspect.signature(_sdpa_mask).parameters:
    raise ImportError(
        f"kops.transformers needs the mask interface of a newer transformers than"
        f" {transformers.__version__}; install 5.17 or later"
    )

from kops.transformers import _attention, _mask  # noqa: E402

# The two functions follow the interfaces of transformers, so kops cannot promise their signatures.
__all__: list[str] = []

transformers.AttentionInterface.register("kops", _attention.attention)
# Without this, transformers would hand attention() no mask at all, and padding would be lost.
transformers.AttentionMaskInterface.register("kops", _mask.make_mask)
