"""Drop-in replacements for the operators of other libraries, one module for each."""

__all__: list[str] = []
