"""The error that stands for bad input, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in what the user gave. The command line prints it and exits with status 2."""


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """Return a one-line error for a mistyped name, offering the nearest valid one."""
    choices = {str(choice).casefold(): str(choice) for choice in valid}
    nearest = get_close_matches(str(name).casefold(), choices, n=1, cutoff=0)
    hint = f" Did you mean {choices[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}")


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values, for a message."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
