"""The two failures that a user sees as one line."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY = (
    "out of memory; free some, or use fewer sites or rows, or --engine local, which needs about "
    "half. A run goes on from its last round with --resume"
)


class RunError(Exception):
    """The work could not be finished."""

    exit_status = 1


class InputError(RunError):
    """A file or option is wrong; the message says which, and how to mend it."""

    exit_status = 2


class NoAnswerError(RunError):
    """Nobody gave a usable answer. Where sites may come back, it is worth asking again."""


def unknown(what: str, given: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones, with the nearest that is."""
    nearest = get_close_matches(given.lower(), list(valid), n=1, cutoff=0.0)
    hint = f"; the nearest valid one is {nearest[0]!r}" if nearest else ""
    return InputError(f"unknown {what} {given!r}{hint}")


def printable(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )
