"""Finds the arrays among a call's arguments, and makes arrays of its lists and scalars.

Dynamo traces this module, so it keeps to plain Python for PyTorch's tensors.
"""

import sys
from typing import Any, Literal

from kops._errors import InvalidError, blame
from kops._frameworks import Array, Shape, framework_of
from kops._results import spell_type

# An operand has the type of the other operands. A term is added to scores or sums, and so has the
# type that they are computed in.
Role = Literal["operand", "term", "scale", "mask", "index", "as given"]

_NAMES: dict[Role, str] = {
    "operand": "a b x y q k v dout out outs",
    "term": "bias key_bias alibi_slopes sinks lse lses dlse",
    "scale": "scale_a scale_b",
    "mask": "mask",
    "index": "q_starts q_lens k_starts k_lens page_table cache_lens starts lens",
    "as given": "dx k_cache v_cache seed",
}
ROLES: dict[str, Role] = {name: role for role, names in _NAMES.items() for name in names.split()}
_FIXED_TYPES = {"scale": "float32", "mask": "bool", "index": "int32"}
_LISTS_OF_PARTS = ("outs", "lses")
_PER_HEAD = ("alibi_slopes", "sinks")
_LITERALS = (list, tuple, range, int, float)


def read_arrays(operands: dict[str, Any], keywords: dict[str, Any]) -> list[Array]:
    """Returns what is given for arrays, the first operand first. Replaces lists and scalars."""
    # Loops, since before Python 3.12 each comprehension costs a call.
    arrays = []
    for name, value in operands.items():
        if name in ROLES:
            arrays.append(value)
    for name, value in keywords.items():
        if value is not None and name in ROLES:
            arrays.append(value)
    for array in arrays:
        if not hasattr(array, "__dlpack__"):
            _replace_literals(operands, keywords)
            return [value for _, _, value in _named_arrays(operands, keywords)]
    return arrays


def leading_array(operands: dict[str, Any], keywords: dict[str, Any]) -> Array | None:
    """The first true array, whose framework and device the lists and scalars take."""
    return _first_array([value for _, _, value in _named_arrays(operands, keywords)])


def _is_literal(role: Role, value: Any) -> bool:
    if role == "as given" or hasattr(value, "__dlpack__"):
        return False
    numpy = sys.modules.get("numpy")
    return isinstance(value, _LITERALS) or (numpy is not None and isinstance(value, numpy.generic))


def _named_arrays(
    operands: dict[str, Any], keywords: dict[str, Any]
) -> list[tuple[str, Role, Array]]:
    named: list[tuple[str, Role, Array]] = []
    for name, value in operands.items():
        if name in _LISTS_OF_PARTS:
            named += [(name, ROLES[name], part) for part in value]
        elif name in ROLES:
            named.append((name, ROLES[name], value))
    for name, value in keywords.items():
        if value is not None and name in ROLES:
            named.append((name, _keyword_role(name), value))
    return named


def _keyword_role(name: str) -> Role:
    # What is written to the copy of a list would be lost.
    return "as given" if name == "out" else ROLES[name]


def _replace_literals(operands: dict[str, Any], keywords: dict[str, Any]) -> None:
    named = _named_arrays(operands, keywords)
    if not [name for name, role, value in named if _is_literal(role, value)]:
        return
    like = leading_array(operands, keywords)
    operand_type = _operand_type(named, like)

    def converted(name: str, role: Role, value: Any) -> Array:
        if not _is_literal(role, value):
            return value
        type_name = _type_name(role, operand_type)
        values = _numbers(name, value, type_name)
        count = repetitions(name, operands)
        if count is not None and not isinstance(values, list):
            values = [values] * count
        return _to_array(name, values, type_name, like)

    for name in list(operands):
        if name in _LISTS_OF_PARTS:
            parts = [converted(name, ROLES[name], part) for part in operands[name]]
            operands[name] = tuple(parts)
        elif name in ROLES:
            operands[name] = converted(name, ROLES[name], operands[name])
    for name in list(keywords):
        if name in ROLES:
            keywords[name] = converted(name, _keyword_role(name), keywords[name])


def _first_array(values: list[Any]) -> Array | None:
    for value in values:
        if hasattr(value, "__dlpack__"):
            return value
    return None


def _operand_type(named: list[tuple[str, Role, Array]], like: Array | None) -> str:
    typed = [
        value
        for name, _, value in named
        if ROLES[name] == "operand" and hasattr(value, "dtype")  # NumPy's scalars have one too
    ]
    array = _first_array(typed)
    if typed:
        return spell_type((typed[0] if array is None else array).dtype)
    numpy = sys.modules.get("numpy")
    is_numpy = like is None or (numpy is not None and isinstance(like, numpy.ndarray))
    return "float64" if is_numpy else "float32"


def _type_name(role: Role, operand_type: str) -> str:
    if role == "operand":
        return operand_type
    if role == "term":
        return "float64" if operand_type == "float64" else "float32"
    return _FIXED_TYPES[role]


def _numbers(name: str, value: Any, type_name: str) -> Any:
    """Python's numbers, in nested lists. Refuses those that the type would silently change."""
    if isinstance(value, (list, tuple, range)):
        return [_numbers(name, item, type_name) for item in value]
    if not isinstance(value, (int, float)):
        if not hasattr(value, "__array_interface__"):
            raise InvalidError(
                f"{name}: expected a list of numbers, got a {type(value).__name__} in it;"
                " pass one array, as from stack()"
            )
        value = value.tolist()
        if not isinstance(value, (list, int, float)):
            raise InvalidError(f"{name}: expected real numbers, got {value!r}")
        return _numbers(name, value, type_name)
    is_lost = type_name == "bool" and value not in (0, 1)
    if is_lost or (isinstance(value, float) and "float" not in type_name):
        expected = "bools" if type_name == "bool" else "integers"
        advice = "; pass an additive mask as bias=" if name == "mask" else ""
        raise InvalidError(f"{name}: expected {expected}, got {value!r}{advice}")
    return value


def repetitions(name: str, operands: dict[str, Any]) -> int | None:
    """The heads or sequences that one number for the argument `name` stands for, if any."""
    rows: Shape = getattr(operands.get("q", operands.get("k")), "shape", ())  # 3 axes if packed
    if name in _PER_HEAD and len(rows) >= 3:
        return rows[-2]
    if ROLES.get(name) == "index" and name != "page_table":
        return rows[0] if len(rows) == 4 else 1
    return None


def _to_array(name: str, values: Any, type_name: str, like: Array | None) -> Array:
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(like, torch.Tensor):
            placed = {"dtype": getattr(torch, type_name), "device": like.device}
            if isinstance(values, list):
                return torch.tensor(values, **placed)
            return torch.full((), values, **placed)  # copies nothing, so a graph can capture it
        if like is None or not framework_of(name, like).can_allocate(like):
            import numpy as np

            like = np.empty(0)
        framework = framework_of(name, like)
        return framework.asarray(like, values, framework.find_dtype(like, type_name))
    except (ImportError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise blame(name, error) from error
