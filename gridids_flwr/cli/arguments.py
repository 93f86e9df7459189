"""What the commands share: the flags made from the keys, ranges, and messages."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click
import typer
from typer.core import TyperCommand

from gridids_flwr.config import KEYS
from gridids_flwr.errors import printable


def group(**settings: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False, rich_markup_mode="rich", suggest_commands=False, **settings
    )


def taking_keys(keys: Iterable[str]) -> type[TyperCommand]:
    """A kind of command with a flag for each key. `given_keys` has those that the user set."""

    class WithKeys(TyperCommand):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self.params += map(_flag, keys)

    return WithKeys


def _flag(key: str) -> click.Option:
    def note(context: click.Context, _: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.meta.setdefault(__name__, {})[key] = value

    rule = KEYS[key]
    choices = ", ".join(rule.choices) + ", or module:name" * rule.plugin
    bare: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if key == "resume" else {}
    return click.Option(
        [f"--{key}", f"key_{key.replace('-', '_')}"],
        metavar="VALUE",
        help=f"{rule.help}: {choices}" if choices else rule.help,
        expose_value=False,
        callback=note,
        **bare,
    )


def given_keys(preset: str | None = None) -> dict[str, str]:
    given: dict[str, str] = click.get_current_context().meta.get(__name__, {})
    return given | ({"preset": preset} if preset else {})


def between(low: float, high: float, kind: type = float) -> Callable[[str], Any]:
    """Unlike Click's ranges, it refuses NaN."""

    def number(text: str) -> Any:
        if not low < kind(text) < high:
            raise typer.BadParameter(f"{text} is not above {low:g} and below {high:g}")
        return kind(text)

    return number


def close_output() -> None:
    """After a broken pipe, so that the last flush does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str) -> None:
    print(f"gridids: {printable(message)}", file=sys.stderr, flush=True)
