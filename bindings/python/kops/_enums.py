"""The enums of kops.h under their Python names: KOPS_ACTIVATION_GELU_TANH is "gelu_tanh"."""

from kops import _native
from kops._errors import InvalidError


class Enum:
    """The constants that share a prefix."""

    def __init__(self, prefix: str) -> None:
        self._codes: dict[str, int] = {
            name.removeprefix(prefix).lower(): code
            for name, code in vars(_native).items()
            if name.startswith(prefix)
        }
        self._names = {code: name for name, code in self._codes.items()}

    def code(self, argument: str, name: str) -> int:
        try:
            return self._codes[name]
        except (KeyError, TypeError):
            names = ", ".join(map(repr, self._codes))
            raise InvalidError(f"{argument}: expected one of {names}, got {name!r}") from None

    def names(self) -> list[str]:
        return list(self._codes)

    def name(self, code: int) -> str:
        return self._names[code]


ACTIVATION = Enum("KOPS_ACTIVATION_")
ORIGIN = Enum("KOPS_ORIGIN_")
TUNE = Enum("KOPS_TUNE_")
