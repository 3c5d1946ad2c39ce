"""Recognises the mask functions of transformers that kops can run without a mask.

Whatever is not recognised gets a dense mask, so a change upstream costs speed and nothing else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import masking_utils

MaskFunction = Callable[..., Tensor]


class Pattern(NamedTuple):
    """Bounds that hold for every visible key. They say it all if `is_complete`."""

    causal: bool = False
    window: tuple[int | None, int | None] = (None, None)
    sequence_ids: Tensor | None = None
    """[B, S]: for packed rows, the sequence that each token belongs to."""
    is_complete: bool = True


def pattern_of(function: MaskFunction, hints: dict[str, Any]) -> Pattern:
    """`hints` are the other keywords that came with the function."""
    if function is masking_utils.causal_mask_function:
        return Pattern(causal=True)
    if function is masking_utils.bidirectional_mask_function:
        return Pattern()
    if torch.compiler.is_dynamo_compiling():
        return _from_hints(hints)
    return _narrowed(Pattern(), function)


def _from_hints(hints: dict[str, Any]) -> Pattern:
    """Dynamo cannot look into a closure, but leave to skip a mask means that it has no overlay."""
    size, config = hints.get("local_size"), hints.get("config")
    is_window = size == getattr(config, "sliding_window", None)
    may_be_chunk = size == getattr(config, "attention_chunk_size", None)
    if size is not None and is_window and not may_be_chunk:
        if hints.get("allow_is_causal_skip"):
            return Pattern(causal=True, window=(size - 1, None))
        if hints.get("allow_is_bidirectional_skip"):
            return Pattern(window=(size, size))
    return Pattern(is_complete=False)


def _narrowed(pattern: Pattern, function: MaskFunction) -> Pattern:
    """The keys that both `pattern` and `function` show."""
    has_window = pattern.window != (None, None)
    match _origin(function):
        case "causal_mask_function", _:
            return pattern._replace(causal=True)
        case "bidirectional_mask_function", _:
            return pattern
        case "sliding_window_overlay", {"sliding_window": int(size)} if not has_window:
            return pattern._replace(window=(size - 1, None))
        case "sliding_window_bidirectional_overlay", {"sliding_window": int(size)} if (
            not has_window
        ):
            return pattern._replace(window=(size, size))
        case "packed_sequence_mask_function", {"packed_sequence_mask": ids} if (
            pattern.sequence_ids is None
        ):
            return pattern._replace(sequence_ids=ids)
        case "and_masks", {"mask_functions": terms}:
            # Last first: packing is added last, and the next case depends on it.
            for term in reversed(terms):
                pattern = _narrowed(pattern, term)
            return pattern
        # Within a sequence, positions are as far apart as rows, so bounds carry over.
        case "remap_positions_for_packed_sequence", {"mask_function": inner} if (
            pattern.sequence_ids is not None
        ):
            return _narrowed(pattern, inner)
    return pattern._replace(is_complete=False)


def _origin(function: MaskFunction) -> tuple[str | None, dict[str, Any]]:
    """The function of masking_utils that is or that made `function`, and what it captured."""
    if getattr(function, "__globals__", None) is not vars(masking_utils):
        return None, {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    maker = function.__qualname__.partition(".")[0]
    return maker, {name: cell.cell_contents for name, cell in cells}
