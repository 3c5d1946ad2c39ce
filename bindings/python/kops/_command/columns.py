"""The columns of a table of shapes, and the spellings of their names and values."""

import difflib
import re
from collections.abc import Callable, Collection
from functools import partial

from kops._command.work import OPERATIONS
from kops._enums import ACTIVATION

_MAX_SIZE = 2**62


def _spellings(**names: str) -> dict[str, str]:
    return {each: name for name, others in names.items() for each in (name, *others.split())}


_COLUMN_NAMES = _spellings(
    op="operation",
    dtype="type data_type",
    out_dtype="out_type",
    batch="batch_size",
    columns="cols",
    heads="num_heads",
    kv_heads="num_kv_heads",
    q_len="seq_len seqlen",
    k_len="kv_len",
    head_size="head_dim",
    note="notes comment comments remarks description name label model",
)
_OPERATION_NAMES = _spellings(matmul="gemm", attention_backward="attention_bwd")
_TYPES = _spellings(
    float16="f16 fp16 half",
    bfloat16="bf16",
    float32="f32 fp32 float single",
    float64="f64 fp64 double",
    int8="i8",
    int32="i32",
    float8_e4m3fn="e4m3fn e4m3 fp8_e4m3 fp8_e4m3fn",
    float8_e5m2="e5m2 fp8_e5m2",
)
_TRUTHS = _spellings(yes="y true t 1 on", no="n false f 0 off")


def _word(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


def column_named(text: str) -> str:
    return _COLUMN_NAMES.get(_word(text), _word(text))


def operation_named(text: str) -> str:
    return _OPERATION_NAMES.get(_word(text), _word(text))


def suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.75)
    return f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"


def _choice(spellings: dict[str, str], text: str) -> str:
    word = _word(text)
    if word not in spellings:
        raise ValueError(
            f"{text!r} is unknown; {suggestion(word, dict.fromkeys(spellings.values()))}"
        )
    return spellings[word]


def _one_of(*words: str) -> Callable[[str], str]:
    return partial(_choice, {word: word for word in words})


def _operation(text: str) -> str:
    return _choice({name: name for name in OPERATIONS} | _OPERATION_NAMES, text)


def _dtype(text: str) -> str:
    return _choice(_TYPES, re.sub(r"(?i)^(torch|numpy|np|jnp)\.", "", text))


def _truth(text: str) -> bool:
    return _choice(_TRUTHS, text) == "yes"


def _size(text: str, least: int = 1) -> int:
    """Spreadsheets write 4096 as 4096.0, 4,096 or 4 096 too."""
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,]000", text):
        whole = text[:-4]
        raise ValueError(f"{text!r} may mean {whole} or {whole}000; write one of those")
    digits = text
    if re.fullmatch(r"[1-9][0-9]{0,2}([.,_'\s])[0-9]{3}(\1[0-9]{3})*", text):
        digits = re.sub("[^0-9]", "", text)
    number = re.fullmatch(r"\+?([0-9]{1,19})([.,]0+)?", digits)
    if number is None or not least <= int(number[1]) <= _MAX_SIZE:
        raise ValueError(f"expected a whole number from {least} to 2^62, got {text!r}")
    return int(number[1])


_SIZES = "batch m n k rows columns size heads kv_heads q_len k_len head_size"

COLUMNS: dict[str, Callable[[str], object]] = {
    "op": _operation,
    "dtype": _dtype,
    **dict.fromkeys(_SIZES.split(), _size),
    "window": partial(_size, least=0),
    "layout": _one_of("nn", "nt", "tn", "tt"),
    "activation": _one_of(*ACTIVATION.names()),
    "out_dtype": _dtype,
    **dict.fromkeys(("bias", "tf32", "causal"), _truth),
}
"""What reads each column's cells. It raises ValueError with a message for the user."""
