"""What the commands share: the parser, the flags made from Config, and messages."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from gridids_flwr.config import KEYS
from gridids_flwr.errors import InputError, printable, unknown

type Commands = Any
type Options = argparse.Namespace


class Parser(argparse.ArgumentParser):
    """Errors are one line, and name the nearest valid word."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise unknown(
                action.option_strings[0] if action.option_strings else "word", value, action.choices
            )

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags = [
            word.partition("=")[0] for word in args or () if word.startswith("--") and word != "--"
        ]
        for flag in flags if self._subparsers is None else ():
            if flag not in self._option_string_actions:
                raise unknown("option", flag, self._option_string_actions)
        return super().parse_known_args(args, namespace)


def command(commands: Commands, name: str, function: Callable[[Options], int | None]) -> Parser:
    parser: Parser = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
    parser.set_defaults(command=function)
    return parser


def add_keys(parser: Parser, *, without: Sequence[str] = ()) -> None:
    group = parser.add_argument_group("keys")
    for key, rule in KEYS.items():
        choices = (
            f": {', '.join(rule.choices)}{', or module:name' * rule.plugin}" if rule.choices else ""
        )
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if key == "resume" else {}
        if key not in without:
            group.add_argument(
                f"--{key}", dest=f"key {key}", metavar="VALUE", help=rule.help + choices, **switch
            )


def given_keys(options: Options) -> dict[str, str]:
    given = {
        name[4:]: value
        for name, value in vars(options).items()
        if name.startswith("key ") and value is not None
    }
    return given | ({"preset": options.preset} if getattr(options, "preset", None) else {})


def between(low: float, high: float, kind: type = float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low < kind(text) < high:
            raise argparse.ArgumentTypeError(f"{text} is not above {low:g} and below {high:g}")
        return kind(text)

    return number


def say(message: str) -> None:
    print(f"gridids: {printable(message)}", file=sys.stderr, flush=True)
